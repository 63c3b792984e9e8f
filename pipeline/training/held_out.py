"""Trials among speakers whom the scoring model has not heard, in simulated conditions: what a calibration learns from.

A run and `adapt` both get theirs here. They differ only in how they make a model that is blind to some speakers.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from ..corpora import among, assign_roles, is_frames
from ..model.embedded import Embedded
from ..model.reference import Reference, Sides
from ..model.score_map import Scored
from ..model.verifier import Verifier
from .conditions import in_conditions
from .folds import Pairing, folds, models_of

FOLDS = 3
MAX_TRIALS = 4000
"""Of each class and kind in each fold."""

CLEAN, SHARED, DIFFERENT = range(3)
"""The kinds of trial: both sides as they were recorded, both in one simulated condition, or in different ones."""


class Blind(NamedTuple):
    """A `model` and its `reference` that know nothing of some speakers; their usable `rows`; and those, `embedded`."""

    model: Verifier
    reference: Reference
    rows: pl.DataFrame
    embedded: Embedded


Blinder = Callable[[pl.Series, pl.DataFrame], Blind | None]
"""From some speakers and their rows, copies included; None if too little is left without them."""


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Every field has a row for each trial.

    `known` and `questioned` hold the columns of `Sides`, and `speakers` a code for each side's speaker. `folds` numbers
    the group of speakers that was left out. Trials that share a simulated condition share `conditions`.
    """

    scores: np.ndarray
    hints: np.ndarray
    known: np.ndarray
    questioned: np.ndarray
    speakers: np.ndarray
    folds: np.ndarray
    kinds: np.ndarray
    conditions: np.ndarray

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def labels(self) -> np.ndarray:
        return self.speakers[:, 0] == self.speakers[:, 1]

    @property
    def scored(self) -> Scored:
        return Scored(self.scores, Sides(*self.known.T), Sides(*self.questioned.T), self.hints)


def held_out_trials(
    rows: pl.DataFrame, blinder: Blinder, *, deals: int, copies: int, cross_session: bool, sample_rate: int, seed: int
) -> HeldOut | None:
    """The trials of each fold of speakers; None if there are none.

    The speakers are dealt into folds `deals` times, so that more pairs of them meet. About `copies` recordings are
    simulated in all. Rows with the role `enroll` make models, and those with the role `test` are tried against them.
    """
    rows = rows.with_columns(code=pl.col("speaker").rank("dense"))
    groups, parts = [held for deal in range(deals) for held in folds(rows, FOLDS, seed + deal)], []
    for number, held in enumerate(groups):
        own = rows.filter(among("speaker", held))
        changeable = own.filter(pl.col("reference").is_null(), pl.Series([not is_frames(path) for path in own["path"]]))
        simulated = in_conditions(changeable, copies // len(groups), sample_rate, seed + number)
        tables = [own, *(assign_roles(table, "enroll", "test") for table in simulated)]
        tests = pl.concat(table.with_columns(simulation=pl.lit(place)) for place, table in enumerate(tables))
        if blind := blinder(held, tests):
            parts.append(_trials(blind, number, len(groups), cross_session, seed))
    return HeldOut.concat(parts) if parts else None


def _trials(blind: Blind, fold: int, fold_count: int, cross_session: bool, seed: int) -> HeldOut:
    model, reference, rows, embedded = blind
    simulation, speakers = rows["simulation"].to_numpy(), rows["code"].to_numpy()
    models = models_of(rows) + [[row] for row in np.flatnonzero(simulation).tolist()]
    first = np.array([each[0] for each in models], np.intp)
    known = simulation[first, None]
    kinds = np.where(known != simulation, DIFFERENT, np.where(known > 0, SHARED, CLEAN))
    pairing = Pairing.of(rows, models, cross_session=cross_session)
    pairs = pairing.sample([kinds == kind for kind in (CLEAN, SHARED, DIFFERENT)], MAX_TRIALS, seed)
    enrolled = model.enroll(embedded[np.concatenate(models)], [len(each) for each in models])
    scores = model.scorer.score(enrolled, embedded, pairs)
    sides = reference.describe(enrolled.members.measures, enrolled.sizes), reference.describe(embedded.measures)
    return HeldOut(
        scores,
        model.scorer.hints(scores, enrolled, embedded, pairs),
        *(np.column_stack(side)[index] for side, index in zip(sides, pairs, strict=True)),
        speakers=np.column_stack([speakers[first[pairs[0]]], speakers[pairs[1]]]),
        folds=np.full(len(scores), fold),
        kinds=kinds[pairs],
        conditions=simulation[pairs[1]] * fold_count + fold,
    )
