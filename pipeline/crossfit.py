"""Trials among the training speakers, in folds, so that a back end can be trained without the speakers it scores."""

from collections.abc import Iterator

import polars as pl

from .corpora import Protocol, assign_roles, make_trials
from .corpora.table import among, item_seed

FOLDS = 5
ENROLL_COUNTS = (1, 2, 5)
MAX_SPEAKERS = 500
MAX_UTTERANCES_PER_SPEAKER = 60
MAX_MODELS_PER_SPEAKER = 6
MAX_NONTARGETS = 30_000


def has_cross_session_targets(table: pl.DataFrame) -> bool:
    """Whether two speakers or more each have two sessions."""
    return table.filter(pl.col("session").n_unique().over("speaker") > 1)["speaker"].n_unique() >= 2


def folds(table: pl.DataFrame, seed: int) -> Iterator[tuple[pl.Series, Protocol]]:
    """Groups of speakers, each with trials among its own utterances. Nothing if there are under four speakers."""
    speakers = table.group_by("speaker").agg(pl.col("sex").first(), repeats=pl.col("session").n_unique() > 1)
    lots = pl.Series([item_seed(seed, "fold", speaker) for speaker in speakers["speaker"]], dtype=pl.Int64)
    speakers = speakers.with_columns(lot=lots).sort(~pl.col("repeats"), "lot").head(MAX_SPEAKERS)
    speakers = speakers.sort("sex", "repeats", "lot")["speaker"]  # Dealt in this order, every fold gets each kind.
    count, cross_session = min(FOLDS, len(speakers) // 2), has_cross_session_targets(table)
    for fold in range(count if count > 1 else 0):
        held_out = speakers.gather_every(count, fold)
        rows = assign_roles(table.filter(among("speaker", held_out)), "test")
        turn = pl.int_range(pl.len())
        rows = (
            rows.sort(turn.over("session"), "id").filter(turn.over("speaker") < MAX_UTTERANCES_PER_SPEAKER).sort("id")
        )
        enroll = _models(rows)
        for same_sex in (True, False):
            trials = make_trials(
                rows, enroll, same_sex=same_sex, cross_session=cross_session, max_nontargets=MAX_NONTARGETS, seed=seed
            )
            if not trials["target"].all():
                break
        if trials.height:
            yield held_out, Protocol(enroll, trials)


def _models(table: pl.DataFrame) -> dict[str, list[str]]:
    """Models of each count. One starts in each session in turn, and runs into the next only if that is too short."""
    enroll = {}
    for (speaker,), rows in table.sort("session", "id").group_by("speaker", maintain_order=True):
        names = rows["id"].to_list()
        turns = rows.with_row_index().with_columns(turn=pl.int_range(pl.len()).over("session"))
        for count in (count for count in ENROLL_COUNTS if count < len(names)):
            for start in turns.filter(pl.col("turn") % count == 0).sort("turn", "index")["index"][
                :MAX_MODELS_PER_SPEAKER
            ]:
                enroll[f"{speaker}/{count}/{start}"] = names[min(start, len(names) - count) :][:count]
    return enroll
