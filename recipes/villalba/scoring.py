"""Enrolment lists, classifiers and calibrated scores for one system of Villalba et al. (2013)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from ivkit.evaluation import compound_llr
from ivkit.pipeline import System
from ivkit.pipeline.corpora import durations, with_role
from ivkit.pipeline.corpora.table import among
from ivkit.plda import Backend, ConditionDetector, Rule
from ivkit.plda.channels import NOISE_LEVELS

from .calibration import Scheme, ScoreMap, Trials
from .protocol import Data

LISTS: tuple[str, ...] = ("AllLDCID", "1LDCID", "PHN")
CLASSIFIERS: tuple[str, ...] = ("SPLDA", "MCSPLDA simple", "MCSPLDA prog.")
CLEAN_SPLDA = "SPLDA clean"
SCORINGS: dict[str, Rule] = {
    "std.": "multi-session",
    "iv-scal": "stats-scaling",
    "iv-avg": "ivector-average",
    "s-avg": "score-average",
}
# These bound the time and memory at the size of SRE12. Every target trial is kept.
MAX_CALIBRATION_NONTARGETS = 500_000
MAX_EVALUATION_NONTARGETS = 2_000_000
_ONE_CALL = "one call"


@dataclass(frozen=True)
class Variant:
    """A row of the paper's Table 1; by default the one that its later tables use. `oracle` knows the tests' noise."""

    enrollment: str = "1LDCID"
    classifier: str = "SPLDA"
    scoring: str = "iv-avg"
    oracle: bool = False


@dataclass(frozen=True)
class Tests:
    """Rows of the table with their vectors, detected (tests, channels) weights, and classes of duration."""

    rows: pl.DataFrame
    vectors: np.ndarray
    weights: np.ndarray
    durations: np.ndarray

    def channels(self, oracle: bool) -> np.ndarray:
        return self.rows["channel"].to_numpy() if oracle else self.weights.argmax(axis=1)

    def conditions(self, oracle: bool) -> np.ndarray:
        return np.column_stack([*np.divmod(self.channels(oracle), NOISE_LEVELS), self.durations])


class Scoring:
    """Scores of one system's evaluation `trials`, calibrated on the old targets' trials with the calibration rows.

    `trials` has a row for each trial: `target`, `known`, both speakers' codes, `targets` ("old" or "new"), and the
    test's `det`, `channel_type`, `noise`, `snr_db` and nominal `duration_s`.
    """

    def __init__(self, system: System, backends: dict[str, Backend], data: Data, prior: float) -> None:
        self.system, self.backends, self._prior, self._maps = system, backends, prior, {}
        table = system.utterances.with_columns(
            pl.col("sex").fill_null(""), code=system.speaker_codes(system.utterances)
        )
        training = with_role(table, "plda")
        with system.experiment.stage("scores"):
            self._lists = _enrollment_lists(with_role(table, "enroll"))
            self.models = self._lists["1LDCID"].group_by("speaker", "sex", "code", maintain_order=True).len()
            self.models = self.models.with_columns(old=among("speaker", training["speaker"]), single=pl.col("len") == 1)
            # The UBM fits its own training speech better than any test, so the detector learns from other rows.
            development = with_role(table, "calibration")
            detector = ConditionDetector().fit(system.quality(development), development["channel"].to_numpy())
            self.calibration, self.evaluation = (
                _tests(system, rows, detector, data.speech_edges_s) for rows in (development, with_role(table, "test"))
            )
            seed, old = system.settings.seed, self.models.filter("old")
            self._development = Trials.sample(*_pairs(old, development), MAX_CALIBRATION_NONTARGETS, seed)
            self._places, self.trials, self.sampled = self._evaluation_trials(data.durations_s, seed)

    def llrs(self, variants: Sequence[Variant], scheme: Scheme, p_known: float) -> np.ndarray:
        """(trials,) compound LLRs of one variant, or of the fusion of several."""
        matrix = np.empty((self.models.height, self.evaluation.rows.height))
        for single in self.models["single"].unique():
            members = (self.models["single"] == single).to_numpy()
            matrix[members] = self._fused(variants, scheme, single)
        for sex in self.models["sex"].unique():
            block = np.ix_(*((side["sex"] == sex).to_numpy() for side in (self.models, self.evaluation.rows)))
            matrix[block] = compound_llr(matrix[block], p_known)
        return matrix[self._places.models, self._places.tests]

    def _fused(self, variants: Sequence[Variant], scheme: Scheme, single: bool) -> np.ndarray:
        """LLRs of the models with one enrolment segment, or of those with several."""
        models, tests = self.models.filter(single=single), self.evaluation
        # In development, one call of each old target stands in for the targets who have no more.
        stand_ins = [replace(variant, enrollment=_ONE_CALL) if single else variant for variant in variants]
        scores = [
            self._calibrate(self._scores(variant, models, tests), tests, stand_in, scheme)
            for variant, stand_in in zip(variants, stand_ins, strict=True)
        ]
        if len(variants) == 1:
            return scores[0]
        seen = [self._calibrate(self._development_scores(each), self.calibration, each, scheme) for each in stand_ins]
        fusion = ScoreMap("Channel", self._prior, seen, self._development, self.calibration.conditions(oracle=False))
        return fusion(scores, tests.conditions(oracle=False))

    def _calibrate(self, scores: np.ndarray, tests: Tests, variant: Variant, scheme: Scheme) -> np.ndarray:
        if scheme == "No cal.":
            return scores
        if (variant, scheme) not in self._maps:
            seen, conditions = self._development_scores(variant), self.calibration.conditions(variant.oracle)
            self._maps[variant, scheme] = ScoreMap(scheme, self._prior, [seen], self._development, conditions)
        return self._maps[variant, scheme]([scores], tests.conditions(variant.oracle))

    def _development_scores(self, variant: Variant) -> np.ndarray:
        return self._scores(variant, self.models.filter("old"), self.calibration)

    def _scores(self, variant: Variant, models: pl.DataFrame, tests: Tests) -> np.ndarray:
        rows = self._lists[variant.enrollment].filter(among("speaker", models["speaker"]))
        starts = np.flatnonzero(rows["speaker"].is_first_distinct())[1:]
        return self.backends[variant.classifier].score_matrix(
            np.split(self.system.vectors(rows), starts),
            tests.vectors,
            rule=SCORINGS[variant.scoring],
            enroll_channels=np.split(rows["channel"].to_numpy(), starts),
            test_channels=tests.channels(oracle=True) if variant.oracle else tests.weights,
        )

    def _evaluation_trials(self, durations_s: Sequence[float], seed: int) -> tuple[Trials, pl.DataFrame, bool]:
        models, tests = self.models, self.evaluation.rows
        allowed, targets = _pairs(models, tests)
        # As in SRE12, the common conditions leave the new targets out.
        by_new_target = tests["speaker"].is_in(models.filter(~pl.col("old"))["speaker"].implode())
        allowed &= ~np.outer(models["old"].to_numpy(), by_new_target.to_numpy())
        places = Trials.sample(allowed, targets, MAX_EVALUATION_NONTARGETS, seed)
        nearest = np.abs(np.log(durations(tests)[:, None] / durations_s)).argmin(axis=1)
        test_side = tests.select(
            pl.col("det", "channel_type", "noise").cast(pl.Categorical),
            "snr_db",
            duration_s=np.take(durations_s, nearest),
            known=among("speaker", models["speaker"]),
            test_speaker=pl.col("code").cast(pl.Int32),
        )
        age = pl.when("old").then(pl.lit("old")).otherwise(pl.lit("new"))
        model_side = models.select(targets=age.cast(pl.Categorical), model_speaker=pl.col("code").cast(pl.Int32))
        trials = model_side[places.models].hstack(test_side[places.tests]).with_columns(target=places.labels)
        return places, trials, trials.height < int(allowed.sum())


def train_classifiers(system: System) -> dict[str, Backend]:
    """The paper's three back ends, and plain PLDA without the noisy copies."""
    training = with_role(system.utterances, "plda")
    channels = np.eye(2 * NOISE_LEVELS)[training["channel"].to_numpy()]
    choices: list[dict[str, Any]] = [{}, {"channels": channels}, {"channels": channels, "progressive": True}]
    backends = {name: system.backend(training, **choice) for name, choice in zip(CLASSIFIERS, choices, strict=True)}
    return backends | {CLEAN_SPLDA: system.backend(training.filter(snr_db=0))}


def _enrollment_lists(rows: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """Each list's rows, by speaker. A speaker without any call keeps the interviews in the telephone lists."""
    call = pl.col("channel_type") == "telephone"
    rows = rows.sort("speaker", ~call, "id")
    recordings = rows.filter(call | pl.coalesce("recording", "id").is_first_distinct().over("speaker"))
    calls = recordings.filter(call | ~call.any().over("speaker"))
    lists = dict(zip(LISTS, (rows, recordings, calls), strict=True))
    return lists | {_ONE_CALL: calls.filter(pl.col("speaker").is_first_distinct())}


def _tests(system: System, rows: pl.DataFrame, detector: ConditionDetector, edges_s: Sequence[float]) -> Tests:
    weights = detector.predict_proba(system.quality(rows), rows["channel"].to_numpy() // NOISE_LEVELS)
    speech_s = system.frame_counts(rows) * system.settings.features.shift_ms / 1000
    return Tests(rows, system.vectors(rows), weights, np.digitize(speech_s, edges_s))


def _pairs(models: pl.DataFrame, tests: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """(models, tests) masks of the same sex and of the same speaker."""
    sexes = (side["sex"].replace_strict({"m": 1, "f": 2}, default=0).to_numpy() for side in (models, tests))
    return np.equal.outer(*sexes), np.equal.outer(models["code"].to_numpy(), tests["code"].to_numpy())
