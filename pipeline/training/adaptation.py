"""Adapting and calibrating a model on a few speakers who were recorded like the case: what `ivkit adapt` does."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from ...errors import InputError
from ...evaluation import cllr
from ..corpora import Step, among, assign_roles, derive, read_corpus, sources
from ..formats.quoting import describe_faults
from ..model.calibration import GuardedCalibration
from ..model.embedded import Embedded
from ..model.files import OTHER_DETECTOR, bare_network
from ..model.hub import names_network
from ..model.own_code import UNCHECKED
from ..model.reference import Reference
from ..model.score_map import BLEND, FAMILIAR
from ..model.verifier import Verifier
from .fitting import Earlier, fit_calibration
from .folds import bounded_rows, has_cross_session_targets
from .held_out import Blind, held_out_trials
from .networks import lowest_rate
from .population import sort_out

MIN_SPEAKERS, ENOUGH_SPEAKERS = 8, 20
MANY_SPEAKERS = 120
"""With fewer, the speakers are dealt into folds several times."""

MAX_DEALS = 6
COPIES = 1800
MAX_CLLR = 0.97
"""Speaker labels that mean nothing come out just under 1 by chance."""

FEW = "The model was adapted to only {} speakers with two recordings, so its LLRs are rough. Use 20 or more."
UNUSABLE = "{} unusable reference recordings were left out."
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
    elif names_network(model):  # A network may be calibrated for a narrower band than it was made for.
        verifier = Verifier(**bare_network(model, lowest_rate(table))._asdict())
    else:
        verifier = Verifier.load(model)

    notes: list[str] = []
    table, embedded = _embed(verifier, table, skip_missing, notes)
    table, places, sorted_out = sort_out(verifier, table, embedded)
    notes += sorted_out
    table, embedded = assign_roles(table, "enroll", "test"), embedded[places]
    speakers = _count_speakers(table, reference, notes)
    cross_session = has_cross_session_targets(table) and 2 * _repeaters(table, "session") >= speakers
    if known or questioned:
        sides = {"known": (known, "enroll"), "questioned": (questioned, "test")}
        copies = [derive(table, tag, *steps, seed=seed, roles=[role]) for tag, (steps, role) in sides.items()]
        table, embedded = _embed(verifier, pl.concat(copies), skip_missing, notes)

    population = _Population(verifier, table, embedded)
    trials = held_out_trials(
        table,
        population.blind,
        deals=min(MAX_DEALS, -(-MANY_SPEAKERS // table["speaker"].n_unique())),
        copies=COPIES,
        cross_session=cross_session,
        sample_rate=verifier.sample_rate,
        seed=seed,
    )
    adapted, usual = population.adapted(np.ones(table.height, bool))
    basis = _basis(table, reference, known, questioned)
    calibration = trials and fit_calibration(trials, usual, basis, adapted=True, earlier=population.earlier_map())
    if calibration is None or cllr(calibration.validation, calibration.labels) > MAX_CLLR:
        raise InputError(
            f"{reference}: the model tells these speakers apart too badly to support any likelihood ratio. "
            "Check the speaker labels, or add speakers."
        )
    cautions = [each for each in verifier.cautions if each in (UNCHECKED, OTHER_DETECTOR)]  # The extractor stays.
    if speakers < ENOUGH_SPEAKERS:
        cautions.append(FEW.format(speakers))
    cautions += [*calibration.cautions, *notes]
    if not (corpus.has_sessions and cross_session):
        cautions.append(ONE_SESSION)
    if not table["sex"].count():
        cautions.append(NO_SEXES)
    return replace(adapted, calibration=calibration, cautions=cautions)


@dataclass(frozen=True, eq=False)
class _Population:
    """A model, and the reference rows with what it made of them."""

    model: Verifier
    table: pl.DataFrame
    embedded: Embedded

    @property
    def earlier(self) -> GuardedCalibration | None:
        """What the model knew, if it is worth keeping."""
        calibration = self.model.guarded
        return calibration if calibration and calibration.simulated else None

    def earlier_map(self) -> Earlier | None:
        if not self.earlier:
            return None
        distances = self.earlier.reference.describe(self.embedded.measures).unusual
        return Earlier(self.earlier.mapping, self.earlier.scale, bool(np.median(distances) < FAMILIAR + BLEND / 2))

    def adapted(self, rows: np.ndarray) -> tuple[Verifier, Reference]:
        """The uncalibrated model, and the usual measures, after hearing the rows in a mask."""
        heard, speakers = self.embedded[np.flatnonzero(rows)], self.table["speaker"].to_numpy()[rows]
        model = replace(self.model, scorer=self.model.scorer.adapted(heard.vectors, speakers), calibration=None)
        if self.earlier:
            return model, self.earlier.reference.adapted(heard.measures, speakers)
        every = np.ones(len(heard), bool)
        return model, Reference.fit(heard.measures, every, every)

    def blind(self, held: pl.Series, tests: pl.DataFrame) -> Blind:
        own = self.table.select(among("speaker", held)).to_series().to_numpy()
        parts, rows = [self.embedded[np.flatnonzero(own)]], tests.filter(simulation=0)
        if (copies := tests.filter(pl.col("simulation") > 0)).height:
            embedded, faults = self.model.embed_usable(sources(copies))
            if embedded is not None:
                parts.append(embedded)
                rows = pl.concat([rows, copies[np.delete(np.arange(copies.height), list(faults))]])
        return Blind(*self.adapted(~own), rows, Embedded.concat(parts))


def _embed(model: Verifier, table: pl.DataFrame, skip: bool, notes: list[str]) -> tuple[pl.DataFrame, Embedded]:
    """The usable rows, and what the model makes of them."""
    embedded, faults = model.embed_usable(sources(table))
    if embedded is None or (faults and not skip):
        raise InputError(describe_faults(list(faults.values()), table.height))
    if faults:
        notes.append(UNUSABLE.format(len(faults)))
    return table[np.delete(np.arange(table.height), list(faults))], embedded


def _repeaters(table: pl.DataFrame, column: str) -> int:
    return table.filter(pl.col(column).n_unique().over("speaker") > 1)["speaker"].n_unique()


def _count_speakers(table: pl.DataFrame, reference: str | Path, notes: Sequence[str] = ()) -> int:
    if (count := _repeaters(table, "id")) < MIN_SPEAKERS:
        raise InputError(
            f"{reference} has {count} speakers with two different usable recordings, and adapting needs at least "
            + " ".join([f"{MIN_SPEAKERS}. Give {ENOUGH_SPEAKERS} or more, as speaker/[session/]file.", *notes])
        )
    return count


def _basis(table: pl.DataFrame, reference: str | Path, known: Sequence[Step], questioned: Sequence[Step]) -> str:
    sentences = [f"The {table['speaker'].n_unique()} speakers in '{Path(reference).resolve().name}'."]
    for name, steps in (("known", known), ("questioned", questioned)):
        if steps:
            sentences.append(f"Simulated on the {name} side: {'; '.join(map(_in_words, steps))}.")
    if table["sex"].count():
        sentences.append("Different speakers are of the same sex.")
    return " ".join(sentences)


def _in_words(step: Step) -> str:
    fields = step.model_dump(exclude={"seed", "per", "step"}, exclude_defaults=True)
    fields |= {"files": [Path(file).name for file in fields["files"]]} if "files" in fields else {}
    return f"{type(step).__name__} ({', '.join(f'{name} {value}' for name, value in fields.items())})"
