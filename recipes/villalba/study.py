"""The results of Villalba et al.'s (2013) systems for both sexes together, and the subsets of trials in its tables."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl

from ivkit.evaluation import ScoredTrials
from ivkit.pipeline import Experiment, System
from ivkit.pipeline.corpora import with_role
from ivkit.ubm.threads import thread_map

from .calibration import Scheme
from .conditions import DETS
from .protocol import Data
from .scoring import MAX_EVALUATION_NONTARGETS, Scoring, Variant, train_classifiers

Cell = ScoredTrials | None
"""Trials, or None where the corpus lacks the targets or the non-targets."""


@dataclass(frozen=True)
class Results:
    """One system's `llrs` for the `trials`, which have the columns of `Scoring.trials`."""

    trials: pl.DataFrame
    llrs: np.ndarray

    def where(self, *, targets: str = "old", known: bool | None = None, **columns: object) -> Cell:
        """The trials with these values in the columns. `known` picks one kind of non-target."""
        kind = pl.lit(True) if known is None else pl.col("target") | (pl.col("known") == known)
        rows = self.trials.with_columns(llr=self.llrs).filter(kind, targets=targets, **columns)
        if rows["target"].n_unique() < 2:
            return None
        llrs, *rest = (column.to_numpy() for column in rows["llr", "target", "model_speaker", "test_speaker", "known"])
        return ScoredTrials(llrs.astype(np.float64), *rest)

    def dets(self, *names: str, targets: str = "old", known: bool | None = None, **columns: object) -> list[Cell]:
        """A cell for each of the common conditions named; by default for all five."""
        return [self.where(det=det, targets=targets, known=known, **columns) for det in names or DETS]


class Study:
    """Every variant of the `systems`, scored when it is first asked for."""

    def __init__(self, experiment: Experiment, data: Data, systems: Iterable[System], prior: float) -> None:
        self._experiment, self.source, self.durations_s = experiment, data.source, data.durations_s
        backends = {system: train_classifiers(system) for system in systems}  # All first, for `--until plda`.
        self.scorings = [Scoring(system, trained, data, prior) for system, trained in backends.items()]
        experiment.announce("scores", "scoring and calibration are not cached")
        self.trials = pl.concat(scoring.trials for scoring in self.scorings).rechunk()
        self._llrs = cache(self._compute)
        for scoring in self.scorings:
            system = f"{'Male' if scoring.models['sex'][0] == 'm' else 'Female'} system: " * (len(self.scorings) > 1)
            for note in scoring.backends["SPLDA"].notes_:
                experiment.note(system + note)
            if scoring.sampled:
                experiment.note(
                    f"Each system is judged on a sample of {MAX_EVALUATION_NONTARGETS:,} non-target trials."
                )
        if self.trials.filter(~pl.col("target"), targets="old")["known"].n_unique() < 2:
            experiment.note("There are no unknown non-targets, so the primary cost counts the known ones alone.")

    def results(self, *variants: Variant, calibration: Scheme = "Channel noise dur.", p_known: float = 0.5) -> Results:
        """One variant (by default `Variant()`), or the fusion of several, as compound LLRs at `p_known`."""
        return Results(self.trials, self._llrs(variants or (Variant(),), calibration, p_known))

    def _compute(self, variants: tuple[Variant, ...], calibration: Scheme, p_known: float) -> np.ndarray:
        with self._experiment.stage("scores"):
            # A thread for each system: the regressions are thousands of small products, which BLAS threads only slow.
            jobs = self._experiment.workers.jobs
            parts = thread_map(lambda scoring: scoring.llrs(variants, calibration, p_known), self.scorings, jobs)
            return np.concatenate(list(parts), dtype=np.float32)

    def count(self, *, targets: object = "old", **columns: object) -> int:
        """The number of trials with these values in the columns."""
        return self.trials.filter(targets=targets, **columns).height

    def utterances(self, role: str) -> pl.DataFrame:
        """The usable rows with a role."""
        return pl.concat(with_role(scoring.system.utterances, role) for scoring in self.scorings)

    def detection_accuracy(self, role: str, channel_type: str, *, without: Iterable[str] = ()) -> float | None:
        """The share of the "calibration" or "test" rows whose noise level is detected, `without` some noises."""
        parts = (scoring.evaluation if role == "test" else scoring.calibration for scoring in self.scorings)
        rows = pl.concat(tests.rows.with_columns(detected=tests.channels(oracle=False)) for tests in parts)
        rows = rows.filter(~pl.col("noise").is_in(list(without)), channel_type=channel_type)
        return float(np.mean(rows["detected"].to_numpy() == rows["channel"].to_numpy())) if rows.height else None
