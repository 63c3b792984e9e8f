"""Adapting and calibrating a model on a few speakers who were recorded like the case: what `ivkit adapt` does."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations_with_replacement
from pathlib import Path

import numpy as np
import polars as pl

from ... import features
from ...errors import InputError
from ...evaluation import cllr
from ...ubm.threads import thread_map
from ..corpora import Step, among, derive, read_corpus, sources
from ..formats.quoting import describe_faults
from ..model.embedder import Embedded
from ..model.files import bare_network
from ..model.hub import names_network
from ..model.listed import Listed
from ..model.reference import Reference
from ..model.scorers import BackendScorer, Scorer
from ..model.verifier import Verifier
from .fitting import HeldOut, fit_calibration
from .held_out import Pairing, bounded_rows, folds, has_cross_session_targets, models_of
from .networks import lowest_rate

GROUPS = 6
MIN_SPEAKERS, ENOUGH_SPEAKERS = 8, 20
MAX_TRIALS = 4000
MAX_CLLR = 0.97
"""Speaker labels that mean nothing come out just under 1 by chance."""

FEW = "The model was adapted to only {} speakers with two recordings, so its LLRs are rough. Use 20 or more."
ONE_SESSION = (
    "The reference speakers' recordings may each come from one session. If so, LLRs across sessions lean too far "
    "towards different speakers. Record each speaker on two occasions, as speaker/session/file."
)
NO_SEXES = (
    "The reference speakers' sexes were not given. If they are of both, LLRs between people of one sex lean too far "
    "towards the same speaker. Use speakers of the questioned voice's sex, or a manifest with a sex column."
)


def adapt(
    model: Verifier | str | Path,
    reference: str | Path,
    *,
    known: Sequence[Step] = (),
    questioned: Sequence[Step] = (),
    side: int | None = None,
    skip_missing: bool = False,
    allow_commands: bool = False,
    seed: int = 0,
) -> Verifier:
    """A model for recordings like those of the corpus `reference`, which has some 20 speakers with two each.

    `model` is a `Verifier`, or what `Verifier.load` takes.
    `known` and `questioned` are steps, such as `Codec(name="gsm")`, that make the reference recordings like each side
    of the case. `side` picks a channel, from 0.
    """
    corpus = read_corpus(reference, allow_commands=allow_commands)
    table = bounded_rows(corpus.utterances.with_columns(pl.col("side").fill_null(pl.lit(side, pl.Int64))), seed)
    _count_speakers(table, reference)
    if isinstance(model, Verifier):
        verifier = model
    else:  # A network may be calibrated for a narrower band than it was made for.
        verifier = Verifier(*bare_network(model, lowest_rate(table))) if names_network(model) else Verifier.load(model)
    distinct = _distinct(table, verifier.sample_rate)
    usable, sides = _embed(verifier, distinct, known, questioned, skip_missing, seed)
    counts = {"repeated": table.height - distinct.height, "unusable": distinct.height - usable.height}
    skipped = [f"{count} {cause} reference recordings were left out." for cause, count in counts.items() if count]
    table = usable
    speakers = _count_speakers(table, reference)
    cross_session = has_cross_session_targets(table) and 2 * _repeaters(table, "session") >= speakers
    groups = folds(table, GROUPS, seed)

    trials = _held_out(verifier, table, sides, groups, cross_session)
    everyone = np.ones(table.height, bool)
    basis = f"The {table['speaker'].n_unique()} speakers in '{Path(reference).resolve().name}'."
    for name, steps in (("known", known), ("questioned", questioned)):
        basis += f" Simulated on the {name} side: {'; '.join(map(_in_words, steps))}." if steps else ""
    basis += " Different speakers are of the same sex." * bool(table["sex"].count())
    calibration = fit_calibration(trials, _reference(sides, everyone), basis, adapted=True)
    if calibration is None or cllr(calibration.validation, calibration.labels) > MAX_CLLR:
        raise InputError(
            f"{reference}: the model tells these speakers apart too badly to support any likelihood ratio. "
            "Check the speaker labels, or add speakers."
        )
    cautions = [FEW.format(speakers)] * (speakers < ENOUGH_SPEAKERS) + calibration.cautions + skipped
    cautions += [ONE_SESSION] * (not (corpus.has_sessions and cross_session)) + [NO_SEXES] * (not table["sex"].count())
    scorer = _adapted(verifier.scorer, table, sides, everyone)
    return replace(verifier, scorer=scorer, calibration=calibration, cautions=cautions)


def _repeaters(table: pl.DataFrame, column: str) -> int:
    return table.filter(pl.col(column).n_unique().over("speaker") > 1)["speaker"].n_unique()


def _count_speakers(table: pl.DataFrame, reference: str | Path) -> int:
    if (count := _repeaters(table, "id")) < MIN_SPEAKERS:
        raise InputError(
            f"{reference} has {count} speakers with two different usable recordings, and adapting needs at least "
            f"{MIN_SPEAKERS}. Give {ENOUGH_SPEAKERS} or more, as speaker/[session/]file."
        )
    return count


def _distinct(table: pl.DataFrame, sample_rate: int) -> pl.DataFrame:
    """The rows without a speaker's repeats of one recording, which would make perfect same-speaker trials."""

    def repeats(rows: pl.DataFrame) -> set[str]:
        contours = {}
        for source in sources(rows):
            with suppress(InputError):  # Embedding names all the unusable recordings.
                contours[source.id] = Listed(source, speech_only=True).contour(sample_rate)
        names = list(contours)
        return set(names) - {names[place] for place in features.distinct_recordings(list(contours.values()))}

    # A copy that names its source is meant, and is never paired with it.
    speakers = table.filter(pl.col("source").is_null()).partition_by("speaker")
    return table.filter(~among("id", set().union(*thread_map(repeats, speakers))))


def _embed(
    verifier: Verifier, table: pl.DataFrame, known: Sequence[Step], questioned: Sequence[Step], skip: bool, seed: int
) -> tuple[pl.DataFrame, list[Embedded]]:
    """The usable rows, and what they give as known and as questioned recordings."""
    chains, found, faults = {"known": known} | ({"questioned": questioned} if known or questioned else {}), [], {}
    for tag, steps in chains.items():
        copies = derive(table.with_row_index("row"), tag, *steps, seed=seed).sort("row").with_columns(id=table["id"])
        embedded, failed = verifier.embed_usable(Listed(source, speech_only=True) for source in sources(copies))
        found.append((embedded, np.delete(np.arange(table.height), list(failed))))
        faults |= failed
    if faults and (not skip or len(faults) == table.height):
        raise InputError(describe_faults(list(faults.values()), table.height))
    usable = np.delete(np.arange(table.height), list(faults))
    sides = [embedded[np.searchsorted(rows, usable)] for embedded, rows in found]
    return table[usable], sides


def _reference(sides: Sequence[Embedded], rows: np.ndarray) -> Reference:
    mask = np.tile(rows, len(sides))
    return Reference.fit(Embedded.concat(sides).measures, mask, mask)


def _adapted(scorer: Scorer, table: pl.DataFrame, sides: Sequence[Embedded], rows: np.ndarray) -> Scorer:
    if not isinstance(scorer, BackendScorer):
        return scorer
    vectors, speakers = np.vstack([side.vectors[rows] for side in sides]), table["speaker"].to_numpy()[rows]
    return replace(scorer, backend=scorer.backend.recenter(vectors, np.tile(speakers, len(sides))))


def _held_out(
    verifier: Verifier,
    table: pl.DataFrame,
    sides: Sequence[Embedded],
    groups: Sequence[pl.Series],
    cross_session: bool,
) -> HeldOut:
    """The trials between each two groups of speakers, from a model that is adapted to neither."""
    group_of = {name: number for number, group in enumerate(groups) for name in group}
    group, models = table["speaker"].replace_strict(group_of).to_numpy(), models_of(table)
    pairing, first = Pairing.of(table, models, cross_session=cross_session), [model[0] for model in models]
    enrolled = verifier.enroll(sides[0][np.concatenate(models)], [len(model) for model in models])
    speakers, parts = (table["speaker"].gather(first), table["speaker"]), []
    for one, other in combinations_with_replacement(range(len(groups)), 2):
        wanted = (np.minimum.outer(group[first], group) == one) & (np.maximum.outer(group[first], group) == other)
        if len((pairs := pairing.sample([wanted], MAX_TRIALS, 0))[0]):
            # As many speakers stay out for the trials within a group, or those would be scored by a better model.
            rest = ~np.isin(group, (one, other if other != one else (one + 1) % len(groups)))
            scorer = _adapted(verifier.scorer, table, sides, rest)
            reference = _reference(sides, rest)
            parts.append(
                HeldOut.of(scorer, enrolled, sides[-1], pairs, reference, speakers=speakers, group_of=group_of)
            )
    trials = HeldOut.concat(parts)
    if trials is None or len(np.unique(trials.labels)) < 2:
        raise InputError("The reference speakers give no trials of both kinds. Check their speaker and session labels.")
    return trials


def _in_words(step: Step) -> str:
    fields = step.model_dump(exclude={"seed", "per", "step"}, exclude_defaults=True)
    fields |= {"files": [Path(file).name for file in fields["files"]]} if "files" in fields else {}
    return f"{type(step).__name__} ({', '.join(f'{name} {value}' for name, value in fields.items())})"
