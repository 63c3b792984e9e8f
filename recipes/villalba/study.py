"""The results of Villalba et al.'s (2013) systems for both sexes together, and the cells of trials in its tables."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from itertools import product

import numpy as np
import polars as pl

from ivkit.evaluation import ScoredTrials
from ivkit.pipeline import Experiment, System
from ivkit.pipeline.corpora import with_role

from .calibration import ITERATIVE, Scheme
from .classifiers import GRID, Classifiers, Variant
from .conditions import DETS
from .protocol import Data
from .scoring import Scoring
from .trials import Selection

Cell = Callable[[], ScoredTrials] | None
"""What gives a cell's trials, or None where the corpus lacks its targets or non-targets.

SRE12 has up to some 20 million trials in a cell, so cells are made from the cached scores whenever they are needed.
"""


@dataclass(frozen=True)
class Results:
    """The cells of one calibrated system."""

    cell: Callable[[Selection], Cell]

    def where(self, det: str | None = None, *, old: bool = True, known: bool | None = None, **columns: object) -> Cell:
        """The trials whose tests have these values of `channel_type`, `noise`, `snr_db` or `duration_s`.

        `det` is a common condition, `old` picks the old or the new targets, and `known` one kind of non-target.
        """
        return self.cell(Selection(det, old, known, tuple(columns.items())))

    def dets(self, *names: str, old: bool = True, known: bool | None = None, **columns: object) -> list[Cell]:
        """A cell for each of the common conditions named; by default for all five."""
        return [self.where(det, old=old, known=known, **columns) for det in names or DETS]


class Study:
    """Every variant of the `systems`, scored when it is first asked for."""

    def __init__(self, experiment: Experiment, data: Data, systems: Iterable[System], prior: float) -> None:
        self.durations_s, self.simulated = data.durations_s, data.simulated
        classifiers = {system: Classifiers(system) for system in systems}  # All first, for `--until plda`.
        self.scorings = [Scoring(system, trained, data, prior) for system, trained in classifiers.items()]
        for scoring, row in product(self.scorings, GRID):  # Most of that stage's work, for `--until calibration`.
            scoring.calibrate((Variant(*row),), ITERATIVE)
        self.knows_levels = not self.utterances("test")["snr_db"].null_count()
        self._llrs = lru_cache(2)(lambda *system: [scoring.llrs(*system) for scoring in self.scorings])
        self._has_both = cache(lambda selection: 0 < (labels := self.trials(selection).labels).sum() < len(labels))
        for scoring in self.scorings:
            sex = "Male" if scoring.models["sex"][0] == "m" else "Female"
            for note in scoring.classifiers.whole["SPLDA"].notes_:
                experiment.note(f"{sex} system: {note}" if len(self.scorings) > 1 else note)
        if not self._has_both(Selection(known=False)):
            experiment.note("There are no unknown non-targets, so the primary cost counts the known ones alone.")

    def results(self, *variants: Variant, calibration: Scheme = ITERATIVE, p_known: float = 0.5) -> Results:
        """One variant (by default `Variant()`), or the fusion of several, as compound LLRs at `p_known`."""

        def scored(selection: Selection) -> ScoredTrials:
            return self.trials(selection, self._llrs(variants or (Variant(),), calibration, p_known))

        return Results(lambda selection: partial(scored, selection) if self._has_both(selection) else None)

    def trials(self, selection: Selection, llrs: list[np.ndarray] | None = None) -> ScoredTrials:
        """The selected trials of all systems, with scores if each system's matrix `llrs` is given."""
        pairs = zip(self.scorings, llrs or [None] * len(self.scorings), strict=True)
        return ScoredTrials.concatenate([scoring.trials.select(selection, matrix) for scoring, matrix in pairs])

    def utterances(self, role: str) -> pl.DataFrame:
        """The usable rows with a role."""
        return pl.concat(with_role(scoring.system.utterances, role) for scoring in self.scorings)

    def detection_accuracy(self, role: str, channel_type: str, *, without: Iterable[str] = ()) -> float | None:
        """The share of the "calibration" or "test" rows whose noise level is detected, `without` some noises."""
        rows = pl.concat(
            scoring.rows[role].with_columns(detected=scoring.tests[role].weights.argmax(axis=1))
            for scoring in self.scorings
        )
        rows = rows.drop_nulls("snr_db").filter(~pl.col("noise").is_in(list(without)), channel_type=channel_type)
        return float(np.mean(rows["detected"].to_numpy() == rows["channel"].to_numpy())) if rows.height else None
