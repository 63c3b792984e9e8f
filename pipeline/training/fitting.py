"""Fitting a calibration to held-out trials, and finding by cross-validation how far it can be trusted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import polars as pl

from ...evaluation import QualityCalibration, eer, elub_bounds
from ...ubm.threads import thread_map
from ..corpora import item_seed
from ..model.calibration import Calibration, doubts, within
from ..model.embedder import Embedded
from ..model.reference import Reference, Sides
from ..model.score_map import FAMILIAR, Scored, ScoreMap
from ..model.scorers import Enrolled, Pairs, Scorer

CLEAN, SHARED, DIFFERENT = range(3)
"""The kinds of trial: both sides as they were recorded, both in one simulated condition, or in different ones."""

SHARES = (0.5, 0.4, 0.1)
HARMLESS = 0.2
"""A condition weighs this much, plus the cost in bits of its strangers."""

MIN_BOUND = 0.1
"""With a bound nearer to 0, every LLR on that side would be a silent zero."""

PENALTY = 1.0
SCALES = np.linspace(0.2, 1, 17).tolist()


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Trials whose speakers did not train the system that scored them. Every field has a row for each trial.

    `known` and `questioned` hold the columns of `Sides`. `speakers` has a code for each side's speaker, and `groups`
    the number of their group for cross-validation. Trials that share a simulated condition share `conditions`.
    """

    scores: np.ndarray
    doubts: np.ndarray
    known: np.ndarray
    questioned: np.ndarray
    speakers: np.ndarray
    groups: np.ndarray
    kinds: np.ndarray
    conditions: np.ndarray

    @classmethod
    def of(
        cls,
        scorer: Scorer,
        enrolled: Enrolled,
        tests: Embedded,
        pairs: Pairs,
        reference: Reference,
        *,
        speakers: tuple[pl.Series, pl.Series],
        group_of: Mapping[str, int],
        kinds: np.ndarray | int = CLEAN,
        conditions: np.ndarray | int = 0,
    ) -> Self:
        """`speakers` names those of the models and those of the tests."""
        sides = reference.describe(enrolled.members.measures, enrolled.sizes), reference.describe(tests.measures)
        known, questioned = (np.column_stack(side)[rows] for side, rows in zip(sides, pairs, strict=True))
        people = [np.array([(item_seed(name), group_of[name]) for name in names]) for names in speakers]
        codes, groups = np.stack([side[rows] for side, rows in zip(people, pairs, strict=True)]).T
        scores, every = scorer.score(enrolled, tests, pairs), np.zeros(len(codes), int)
        return cls(
            scores,
            doubts(scorer, scores, enrolled, tests, pairs),
            known,
            questioned,
            codes,
            groups,
            every + kinds,
            every + conditions,
        )

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self | None:
        columns = (np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls))
        return cls(*columns) if parts else None

    @property
    def labels(self) -> np.ndarray:
        return self.speakers[:, 0] == self.speakers[:, 1]


def fit_calibration(trials: HeldOut, reference: Reference, basis: str, *, adapted: bool = False) -> Calibration | None:
    """None if the trials lack a class, or support no ratio in favour of one of the two answers."""
    scores, labels, weights = trials.scores, trials.labels, _weights(trials, np.ones(len(trials.scores)))
    clean = trials.kinds == CLEAN
    if len(np.unique(labels[clean])) < 2 or eer(scores[clean], labels[clean]) >= 0.5:
        return None
    scored = Scored(scores, Sides(*trials.known.T), Sides(*trials.questioned.T), trials.doubts)
    # The more speakers and conditions there are, the more the measures may say.
    penalty = PENALTY / len(np.unique(trials.speakers[labels, 0] ^ trials.conditions[labels]))

    def fit(rows: np.ndarray) -> ScoreMap:
        return ScoreMap.fit(scored.take(rows), labels[rows], clean[rows], weights[rows], penalty)

    # The measures cannot tell every harmful condition from a harmless one, so the map leans towards the harmful.
    strangers = (trials.kinds == SHARED) & ~labels
    if strangers.any():
        measures = scored.qualities()
        first = QualityCalibration(penalty=penalty).fit(scores, labels, measures, weights)
        costs = np.logaddexp(0, first.transform(scores, measures)) / np.log(2)
        total, count = (np.bincount(trials.conditions, values * strangers) for values in (costs, np.ones(len(costs))))
        harm = HARMLESS + total / np.maximum(count, 1)
        weights = _weights(trials, np.where(trials.kinds == SHARED, harm[trials.conditions], 1))
    mapping = fit(np.arange(len(scores)))

    llrs, judged = np.zeros(len(scores)), np.zeros(len(scores), bool)
    groups = np.sort(trials.groups, axis=1)

    def judge(pair: np.ndarray) -> None:
        rest, own = np.isin(groups, pair).sum(axis=1) == 0, (groups == pair).all(axis=1)
        if len(np.unique(labels[rest & clean])) == 2:
            llrs[own], judged[own] = fit(rest).transform(scored.take(own)), True

    list(thread_map(judge, np.unique(groups, axis=0)))
    shown = judged & clean
    if len(np.unique(labels[shown])) < 2:
        return None
    signs = np.where(labels, -1, 1)
    scale = min(SCALES, key=lambda scale: np.logaddexp(0, signs * scale * llrs) @ (weights * shown))
    low, high = elub_bounds(scale * llrs[shown], labels[shown])
    # Trials of the same two people are not independent, so a ratio cannot be larger than the number of such pairs.
    high = min(high, float(np.log1p(len(np.unique(np.sort(trials.speakers[~labels], axis=1), axis=0)))))
    if min(-low, high) < MIN_BOUND:
        return None
    sides = Sides(*np.vstack([trials.known, trials.questioned]).T)
    reach = max(float(np.quantile(sides.unseen, 0.99)), 2 * FAMILIAR), float(np.quantile(sides.seconds, 0.01)) + 1e-3
    validation = within(scale * llrs[shown], low, high).astype(np.float32)
    blind = QualityCalibration(penalty=penalty).fit(scores, labels, 1 / scored.known.recordings, weights)
    return Calibration(reference, mapping, blind, scale, (low, high), reach, validation, labels[shown], basis, adapted)


def _weights(trials: HeldOut, weights: np.ndarray) -> np.ndarray:
    """`weights`, scaled so that each kind of trial has its share of each class."""
    cells = 2 * trials.kinds + trials.labels
    return weights / np.bincount(cells, weights)[cells] * np.array(SHARES)[trials.kinds]
