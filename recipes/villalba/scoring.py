"""Calibrated scores of one system of Villalba et al. (2013), for every pair of model and test."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl
import xxhash

from ivkit.evaluation import compound_llr
from ivkit.pipeline import System
from ivkit.pipeline.corpora import among, with_role
from ivkit.plda import Backend, ConditionDetector

from .calibration import Conditions, Scheme, fit_maps, sample_trials
from .classifiers import ONE_CALL, SCORINGS, Classifiers, Variant
from .conditions import NOISE_LEVELS
from .protocol import Data
from .trials import Trials, same_sex

# These bound the time and memory at the size of SRE12.
MAX_CALIBRATION_NONTARGETS = 2_000_000
TESTS_AT_ONCE = 8192


class Tests(NamedTuple):
    """Arrays with a row for each test: `channels` as labelled, `weights` as detected, and `durations` in classes."""

    vectors: np.ndarray
    channels: np.ndarray
    weights: np.ndarray
    durations: np.ndarray
    measures: np.ndarray

    def part(self, rows: slice) -> Tests:
        return Tests(*(array[rows] for array in self))

    def conditions(self, oracle: bool) -> Conditions:
        channels = self.channels if oracle else self.weights.argmax(axis=1)
        return Conditions(np.column_stack([*np.divmod(channels, NOISE_LEVELS), self.durations]), self.measures)


class Scoring:
    """`rows` and `tests` have the sets "calibration" and "test". Calibration learns from the old targets' trials."""

    def __init__(self, system: System, classifiers: Classifiers, data: Data, prior: float) -> None:
        self.system, self.classifiers, self.models, self._prior = system, classifiers, classifiers.models, prior
        table = system.utterances.with_columns(code=system.speaker_codes(system.utterances))
        self.rows = {role: with_role(table, role) for role in ("calibration", "test")}
        # The UBM fits its own training speech better than any test, so the detector learns from other rows.
        development, old = self.rows["calibration"], self.models.filter("old")
        detector = ConditionDetector().fit(system.quality(development), development["channel"].to_numpy())
        self.tests = {role: _tests(system, rows, detector, data.speech_edges_s) for role, rows in self.rows.items()}
        self.trials = Trials(self.models, self.rows["test"], data)

        targets = np.equal.outer(old["code"].to_numpy(), development["code"].to_numpy())
        seed = system.settings.seed
        self._development = sample_trials(same_sex(old, development), targets, MAX_CALIBRATION_NONTARGETS, seed)
        self._labels = targets[self._development]
        self._inputs, self._maps = self._digests(), cache(self._fit)

    def calibrate(self, variants: tuple[Variant, ...], scheme: Scheme) -> dict[bool, np.ndarray]:
        """Each test's offset and weights, for the models with a single enrolment recording (True) and the others."""
        return {
            single: self._maps(variants, scheme, single)["test"] for single in self.models["single"].unique().sort()
        }

    def llrs(self, variants: tuple[Variant, ...], scheme: Scheme, p_known: float) -> np.ndarray:
        """(models, tests) compound LLRs of one variant, or of the fusion of several."""
        maps = self.calibrate(variants, scheme)

        def compute() -> dict[str, np.ndarray]:
            llrs = np.empty((self.models.height, self.rows["test"].height), np.float32)
            for start in range(0, llrs.shape[1], TESTS_AT_ONCE):
                part = slice(start, start + TESTS_AT_ONCE)
                block = self._calibrated(variants, maps, part)
                for _, rivals in self.models.with_row_index().group_by("sex"):
                    rows = rivals["index"].to_numpy()
                    llrs[rows, part] = compound_llr(block[rows], p_known)
            return {"llrs": llrs}

        inputs = {
            "variants": list(map(asdict, variants)),
            "calibration": _digest(*maps.values()),
            "p_known": float(p_known),
        }
        return self.system.experiment.cached("scores", self._inputs | inputs, compute)["llrs"]

    def _calibrated(self, variants: Sequence[Variant], maps: Mapping[bool, np.ndarray], part: slice) -> np.ndarray:
        tests = self.tests["test"].part(part)
        llrs = np.empty((self.models.height, len(tests.vectors)))
        for single, (offsets, *weights) in maps.items():
            speakers = self.models.filter(single=single)["speaker"]
            scores = (self._scores(variant, self.classifiers.whole, speakers, tests) for variant in variants)
            terms = (weight[part] * matrix for weight, matrix in zip(weights, scores, strict=True))
            llrs[(self.models["single"] == single).to_numpy()] = offsets[part] + sum(terms)
        return llrs

    def _fit(self, variants: tuple[Variant, ...], scheme: Scheme, single: bool) -> dict[str, np.ndarray]:
        """What `fit_maps` gives, for the models with a `single` enrolment recording or for those with several."""
        if scheme == "No cal.":
            return {role: np.repeat([[0.0], [1.0]], rows.height, axis=1) for role, rows in self.rows.items()}
        variants = tuple(replace(variant, enrollment=ONE_CALL) if single else variant for variant in variants)
        parts = [self._maps((variant,), scheme, single) for variant in variants] if len(variants) > 1 else []

        def fit(scheme: Scheme, scores: np.ndarray, oracle: bool) -> dict[str, np.ndarray]:
            sets = {role: tests.conditions(oracle) for role, tests in self.tests.items()}
            seen = sets["calibration"].take(self._development[1])
            return fit_maps(scheme, self._prior, scores, self._labels, seen, sets)

        def compute() -> dict[str, np.ndarray]:
            scores = np.column_stack([self._development_scores(variant) for variant in variants])
            if not parts:
                return fit(scheme, scores, all(variant.oracle for variant in variants))
            # Fusion takes the calibrated systems, and the two affine steps are joined into one.
            first = {role: np.stack([part[role] for part in parts], axis=1) for role in self.tests}
            offsets, weights = first["calibration"][:, :, self._development[1]]
            second = fit("Channel", offsets.T + weights.T * scores, oracle=False)
            return {
                role: np.vstack([fusion[0] + (fusion[1:] * first[role][0]).sum(axis=0), fusion[1:] * first[role][1]])
                for role, fusion in second.items()
            }

        inputs = {"variants": list(map(asdict, variants)), "scheme": scheme, "villalba.calibration_prior": self._prior}
        return self.system.experiment.cached("calibration", self._inputs | inputs, compute)

    def _development_scores(self, variant: Variant) -> np.ndarray:
        """(trials,). PLDA has not seen a new target, so it must not have seen the old ones who stand in for them."""
        old, tests = self.models.filter("old")["speaker"], self.tests["calibration"]
        scores = np.empty((len(old), len(tests.vectors)))
        folds = self.classifiers.folds if variant.enrollment == ONE_CALL else [(old, self.classifiers.whole)]
        for speakers, backends in folds:
            scores[old.is_in(speakers.implode()).to_numpy()] = self._scores(variant, backends, speakers, tests)
        return scores[self._development]

    def _scores(self, variant: Variant, backends: dict[str, Backend], speakers: pl.Series, tests: Tests) -> np.ndarray:
        rows = self.classifiers.lists[variant.enrollment].filter(among("speaker", speakers))
        starts = np.flatnonzero(rows["speaker"].is_first_distinct())[1:]
        return backends[variant.classifier].score_matrix(
            np.split(self.system.vectors(rows), starts),
            tests.vectors,
            rule=SCORINGS[variant.scoring],
            enroll_channels=np.split(rows["channel"].to_numpy(), starts),
            test_channels=tests.channels if variant.oracle else tests.weights,
        )

    def _digests(self) -> dict[str, object]:
        """Everything that scores depend on, for their cache keys."""
        lists, sets = self.classifiers.lists, [self.classifiers.whole, *(fold for _, fold in self.classifiers.folds)]
        states = (backend.state() for backends in sets for backend in backends.values())
        return {
            "back ends": _digest(*(state[name] for state in states for name in sorted(state))),
            "models": _digest(self.models["speaker", "sex", "old", "single"].write_csv()),
            "enrolment lists": _digest(*(rows["speaker", "channel"].write_csv() for rows in lists.values())),
            "enrolment vectors": _digest(*map(self.system.vectors, lists.values())),
            "tests": _digest(*(array for tests in self.tests.values() for array in tests)),
            "calibration trials": _digest(*self._development, self._labels),
        }


def _digest(*parts: np.ndarray | str) -> str:
    return xxhash.xxh3_128_hexdigest(b"".join(xxhash.xxh3_128_digest(np.asarray(part).tobytes()) for part in parts))


def _tests(system: System, rows: pl.DataFrame, detector: ConditionDetector, edges_s: Sequence[float]) -> Tests:
    quality, channels = system.quality(rows), rows["channel"].to_numpy()
    speech_s = system.measures(rows)["0/frames"][:, 0].round() * system.settings.features.shift_ms / 1000
    types = channels // NOISE_LEVELS
    weights, measures = detector.predict_proba(quality, types), np.column_stack([quality, np.log(speech_s), types])
    return Tests(system.vectors(rows), channels, weights, np.digitize(speech_s, edges_s), measures)
