"""Scores from frames and i-vectors, wherever those come from: the cache of a run, or audio given to a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ..plda import Backend, Rule
from ..ubm import UBM, AdaptedModels, Statistics

MODELS_AT_A_TIME = 256
TESTS_AT_A_TIME = 512

Groups = Sequence[Sequence[Any]]


class Utterances(Protocol):
    """Gives what a scorer needs about utterances that it knows by name."""

    @property
    def ubm(self) -> UBM: ...

    def frames(self, names: Sequence[Any]) -> list[np.ndarray]: ...

    def vectors(self, names: Sequence[Any]) -> np.ndarray: ...

    def pooled_vectors(self, groups: Groups) -> np.ndarray: ...


def pooled_statistics(utterances: Utterances, groups: Groups) -> Statistics:
    """One row for each group of utterances."""
    return utterances.ubm.statistics(np.concatenate(utterances.frames(group)) for group in groups)


@dataclass(frozen=True)
class Scorer:
    """A back end with its enrolment rule or, without a back end, GMM-UBM scoring with a relevance factor."""

    backend: Backend | None
    rule: Rule = "ivector-average"
    relevance: float = 16.0

    def score(
        self,
        utterances: Utterances,
        models: Groups,
        tests: Sequence[Any],
        model_index: np.ndarray,
        test_index: np.ndarray,
    ) -> np.ndarray:
        """The score of `models[model_index[t]]` against `tests[test_index[t]]` for each trial t."""
        if self.backend is None:
            return self._score_frames(utterances, models, tests, model_index, test_index)
        if self.rule == "pooled-session":
            enrollments = utterances.pooled_vectors(models)
        else:
            vectors = utterances.vectors([name for model in models for name in model])
            enrollments = np.split(vectors, np.cumsum([len(model) for model in models])[:-1])
        return self.backend.score_pairs(enrollments, utterances.vectors(tests), model_index, test_index, rule=self.rule)

    def _score_frames(
        self,
        utterances: Utterances,
        models: Groups,
        tests: Sequence[Any],
        model_index: np.ndarray,
        test_index: np.ndarray,
    ) -> np.ndarray:
        ubm, scores = utterances.ubm, np.empty(len(model_index))
        for first in range(0, len(models), MODELS_AT_A_TIME):
            statistics = pooled_statistics(utterances, models[first : first + MODELS_AT_A_TIME])
            adapted = AdaptedModels(ubm.mixture_, statistics, relevance=self.relevance)
            trials = np.flatnonzero(model_index // MODELS_AT_A_TIME == first // MODELS_AT_A_TIME)
            wanted, columns = np.unique(test_index[trials], return_inverse=True)
            matrix = np.empty((len(statistics), len(wanted)))
            for start in range(0, len(wanted), TESTS_AT_A_TIME):
                part = slice(start, start + TESTS_AT_A_TIME)
                matrix[:, part] = adapted.score(
                    utterances.frames([tests[test] for test in wanted[part]]), jobs=ubm.jobs
                )
            scores[trials] = matrix[model_index[trials] - first, columns]
        return scores
