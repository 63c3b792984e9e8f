"""Telling an utterance's channel and noise level from its quality measures."""

from collections.abc import Mapping
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin

from ..errors import InputError
from .channels import NOISE_LEVELS, channel_weights, gaussian_posteriors
from .validation import as_vectors, damaged, stored_array, stored_covariances

# Clean, 15 dB and 6 dB (Villalba et al., 2013, section 3.1).
NOISE_PRIORS = (0.5, 0.25, 0.25)


class ConditionDetector(ClassifierMixin, BaseEstimator):
    """One full-covariance Gaussian per channel over the quality measures, with the paper's priors.

    A channel with no training example gets probability 0. `score(measures, channels)` is the accuracy.
    """

    def fit(self, measures: ArrayLike, channels: ArrayLike) -> Self:
        """`measures` is (count, measures) and `channels` is (count,), each `3 * type + noise`."""
        measures = as_vectors(measures, "quality measures")
        if not len(measures):
            raise InputError("there are no quality measures to train the condition detector on.")
        weights = channel_weights(channels, len(measures))
        weights = np.pad(weights, ((0, 0), (0, -weights.shape[1] % NOISE_LEVELS)))
        counts = weights.sum(axis=0)
        self.means_ = weights.T @ measures / np.where(counts > 0, counts, 1)[:, None]
        offsets = measures - self.means_[:, None]
        scatters = (offsets * weights.T[:, :, None]).mT @ offsets
        # A few examples' worth of the pooled covariance keep a rare channel or a constant measure invertible.
        variances = measures.var(axis=0)
        pooled = scatters.sum(axis=0) / len(measures) + np.diag(np.where(variances > 1e-20, 1e-3 * variances, 1.0))
        pseudo = measures.shape[1]
        self.covariances_ = (scatters + pseudo * pooled) / (counts + pseudo)[:, None, None]
        self.priors_ = np.resize(NOISE_PRIORS, len(counts)) * (counts > 0)
        return self

    @property
    def classes_(self) -> np.ndarray:
        return np.arange(len(self.priors_))

    def predict_proba(self, measures: ArrayLike, types: ArrayLike | None = None) -> np.ndarray:
        """(count, channels) probabilities. `types` (count,) is 0 or 1 where metadata gives it, and -1 where not."""
        measures = as_vectors(measures, "quality measures", self.means_.shape[1])
        known = np.full(len(measures), -1) if types is None else np.asarray(types)
        if known.shape != (len(measures),) or (known.size and known.dtype.kind not in "biu"):
            raise InputError(f"types must be {len(measures)} whole numbers: 0 telephone, 1 microphone, -1 unknown.")
        priors = self.priors_ * ((known[:, None] < 0) | (known[:, None] == self.classes_ // NOISE_LEVELS))
        if (unseen := ~priors.any(axis=1)).any():
            raise InputError(
                f"the condition detector was trained on no channel of type {known[unseen][0]}. Add such examples."
            )
        return np.exp(gaussian_posteriors(measures, self.means_, self.covariances_, priors))

    def predict(self, measures: ArrayLike, types: ArrayLike | None = None) -> np.ndarray:
        """The (count,) most probable channels."""
        return self.predict_proba(measures, types).argmax(axis=1)

    def state(self) -> dict[str, np.ndarray]:
        return {"means": self.means_, "covariances": self.covariances_, "priors": self.priors_}

    @classmethod
    def from_state(cls, state: Mapping[str, np.ndarray]) -> Self:
        detector = cls()
        detector.means_ = stored_array(state, "means", None, None)
        detector.covariances_ = stored_covariances(state, "covariances", *detector.means_.shape)
        detector.priors_ = stored_array(state, "priors", len(detector.means_))
        if (detector.priors_ < 0).any():
            raise damaged("priors")
        return detector
