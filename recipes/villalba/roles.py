"""Who trains, enrols, calibrates and is tested when SRE12 is simulated from a corpus with sessions."""

import polars as pl

from ivkit.errors import InputError
from ivkit.pipeline.corpora import durations, item_seed

ENROLLED_RECORDINGS = (2, 40)
"""The range of an old target's number of enrolment recordings, which is spread evenly on a log scale."""

# Where nearly everyone has three sessions, as in VoxCeleb, these shares of each sex give some of theirs up.
MIN_OUTSIDERS, MIN_NEW_TARGETS = 0.2, 0.1


def divide(table: pl.DataFrame, seed: int) -> pl.DataFrame:
    """Give each session its roles, by the number of sessions that its speaker has.

    Three or more make an old target, whose longest session trains and enrols, as do any beyond the next two. Two make
    a new target. The others are outsiders: half train, and the rest are unknown non-targets in calibration or test.
    """
    sessions = table.with_columns(seconds=durations(table)).group_by("speaker", "session")
    sessions = sessions.agg(pl.first("sex"), pl.sum("seconds")).sort("speaker", -pl.col("seconds").round(3), "session")
    speakers = _with_lots(sessions.group_by("speaker").agg(pl.first("sex"), count=pl.len()), "count", seed)
    share = (pl.int_range(pl.len()).over("sex") + 1) / pl.len().over("sex")
    outsider = (pl.col("count") == 1) | (share <= MIN_OUTSIDERS)
    new = (pl.col("count") == 2) | (share <= MIN_OUTSIDERS + MIN_NEW_TARGETS)
    dealt = (pl.int_range(pl.len()).over("sex") % 4).replace_strict({0: "plda", 1: "test", 2: "calibration", 3: "plda"})
    speakers = speakers.with_columns(
        kind=pl.when(outsider).then(dealt).when(new).then(pl.lit("new")).otherwise(pl.lit("old"))
    )
    if (old := speakers.filter(kind="old").height) < 2:
        raise InputError(
            f"{old} of the {speakers.height:,} speakers can be old targets, who have three or more sessions: one "
            "enrols, one calibrates and one is tested. This recipe needs at least 2. Add speakers or sessions."
        )
    kind, rank = pl.col("kind"), pl.int_range(pl.len()).over("speaker")
    roles = (
        pl.when(kind == "new")
        .then(rank.replace_strict({0: "enroll", 1: "test"}, default=None))
        .when((kind == "old") & rank.is_between(1, 2))
        .then(pl.when((rank + pl.col("lot")) % 2 == 0).then(pl.lit("calibration")).otherwise(pl.lit("test")))
        .when(kind == "old")
        .then(pl.lit("plda enroll"))
        .when((kind == "plda") | (rank == 0))
        .then(kind)
    )
    given = sessions.join(speakers, on="speaker", maintain_order="left").select("session", roles=roles.str.split(" "))
    return table.drop("roles").join(given.drop_nulls(), on="session", maintain_order="left")


def enrollment_counts(segments: pl.DataFrame, seed: int) -> pl.DataFrame:
    """Each `speaker` of `segments` with the number that are `enrolled`. Those with more speech get higher counts."""
    fewest, most = ENROLLED_RECORDINGS
    speakers = _with_lots(segments.group_by("speaker").agg(pl.first("sex"), count=pl.len()), "count", seed)
    quantile = (pl.int_range(pl.len()).over("sex") + 0.5) / pl.len().over("sex")
    drawn = (fewest * (most / fewest) ** quantile).round().cast(int)
    return speakers.select("speaker", enrolled=pl.min_horizontal(drawn, "count"))


def _with_lots(speakers: pl.DataFrame, column: str, seed: int) -> pl.DataFrame:
    """Sorted by `column`, with ties in a seeded order."""
    lots = pl.Series([item_seed(seed, speaker) for speaker in speakers["speaker"]], dtype=pl.Int64)
    return speakers.with_columns(lot=lots).sort(column, "lot", "speaker")
