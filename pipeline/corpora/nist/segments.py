"""One table of every labelled side that has audio, with one name for each person across the keys."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import polars as pl

from ...formats.sheets import read_sheet
from . import keys
from .keys import INTERVIEW, MICROPHONE_CALL, OTHER, TELEPHONE, Label, Side, Trial
from .releases import Releases

EARLY = ("sre04", "sre05", "sre06")
_COLUMNS = ("id", "corpus", "path", "side", "speaker", "sex", "kind")


def merge(sources: Iterable[Iterable[Label]]) -> dict[Side, Label]:
    """Every side's label. Earlier sources prevail, and name a later one's speaker if the two share a side."""
    labels: dict[Side, Label] = {}
    sexes: dict[str, str] = {}
    for source in sources:
        found = [label for label in source if label.sex[:1].lower() in ("m", "f")]
        names: dict[str, Counter[str]] = defaultdict(Counter)
        for label in found:
            if label.side in labels:
                names[label.speaker][labels[label.side].speaker] += 1
        for side, speaker, sex, kind in found:
            speaker = names[speaker].most_common(1)[0][0] if speaker in names else speaker
            first = labels.get(side) or Label(side, speaker, sexes.setdefault(speaker, sex[0].lower()))
            labels[side] = first._replace(kind=first.kind or kind)
    return labels


def labels_of_tests(trials: Sequence[Trial], sexes: dict[str, str]) -> Iterable[Label]:
    """SRE12's tests. The key names only the speakers of target trials, so any other test is a speaker of its own."""
    speakers = {trial.test: trial.model for trial in trials if trial.target}
    tried = {trial.test: sexes[trial.model] for trial in trials if trial.model in sexes}
    return (Label(test, speakers.get(test, f"unknown-{test.id}"), sex) for test, sex in tried.items())


def segment_table(
    releases: Releases, labels: dict[Side, Label], details: Path | None
) -> tuple[pl.DataFrame, list[str]]:
    """The usable sides, with the columns of a manifest, `corpus` and `kind`; and notes on what was left out."""
    sre08, rows, absent = keys.sre08_kinds(releases), [], Counter[str]()
    for side, label in labels.items():
        if path := releases.audio.get(side[:2]):
            kind = keys.folder_kind(path) or label.kind or sre08.get(side[:2])
            rows.append((side.id, side.corpus, str(path), side.side, label.speaker, label.sex, kind))
        else:
            absent[side.corpus or "other corpora"] += 1
    table = pl.DataFrame(rows, dict.fromkeys(_COLUMNS, pl.String), orient="row")
    table = table.join(_details(details), on="id", how="left")
    notes = [
        f"{count:,} sides of {corpus} are in a key, but their audio was not found." for corpus, count in absent.items()
    ]
    for corpus in sorted({corpus for corpus, _ in releases.audio} - set(table["corpus"])):
        notes.append(f"The audio of {corpus} is not used, because no key names its speakers.")

    kind, early = pl.col("kind"), pl.col("corpus").is_in(EARLY)
    if guessed := table.filter(kind.is_null(), early).height:
        notes.append(
            f"{guessed:,} sides of SRE04 to SRE06 are taken for telephone speech, though some are from microphones. "
            "Hyperion's master key tells them apart."
        )
    table = table.with_columns(kind=pl.when(early).then(kind.fill_null(TELEPHONE)).otherwise(kind))
    left_out = {
        "are summed, short or faulty": kind == OTHER,
        "are not known to be calls or interviews. SRE08's segment keys say which": kind.is_null(),
        "are calls heard by a microphone, which may repeat a telephone side. --details can pair them": (
            (kind == MICROPHONE_CALL) & pl.col("recording").is_null() & ~early
        ),
    }
    for reason, unwanted in left_out.items():
        if count := table.filter(unwanted).height:
            notes.append(f"{count:,} sides are left out because they {reason}.")
            table = table.filter(~unwanted.fill_null(False))

    # Two microphones of one interview must never be enrolled and tested against each other.
    unplaced = (kind == INTERVIEW) & pl.col("recording").is_null() & (pl.col("corpus") != "sre12")
    if count := table.filter(unplaced).height:
        notes.append(
            f"The keys do not say which of {count:,} interview sides were recorded together, so a speaker's "
            "interviews in one evaluation count as one recording. --details can tell them apart."
        )
    recording = pl.when(unplaced).then(pl.format("{}-interviews", "corpus")).otherwise(pl.coalesce("recording", "id"))
    return table.with_columns(
        recording=pl.format("{}/{}", "speaker", recording),
        channel_type=pl.when(kind == TELEPHONE).then(pl.lit("telephone")).otherwise(pl.lit("microphone")),
    ).sort("id"), notes


def _details(path: Path | None) -> pl.DataFrame:
    """The owner's `recording` and `condition` for any `id`."""
    sheet = read_sheet(path, ["id"]) if path else pl.DataFrame(schema={"id": pl.String})
    given = (
        pl.col(name) if name in sheet else pl.lit(None, pl.String).alias(name) for name in ("recording", "condition")
    )
    return sheet.select("id", *given).unique("id", keep="last")
