"""Simplified PLDA with one or several channels (Rajan et al., 2014, eq. 3; Villalba et al., 2013, eqs. 1 and 2)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from .channels import gaussian_posteriors
from .validation import damaged, stored_array, stored_covariances


class SpeakerSpace(NamedTuple):
    """What one vector of each channel says about the speaker factor y, rotated so that channel 0 is diagonal."""

    loading: np.ndarray  # (dim, rank): V, rotated
    projections: np.ndarray  # (channels, dim, rank): W_k V
    precisions: np.ndarray  # (channels, rank, rank): V' W_k V
    psi: np.ndarray  # (rank,): the diagonal of V' W_0 V, falling


@dataclass(frozen=True, eq=False)
class PLDA:
    """A vector of channel k is `loading @ y + means[k] + noise`, with y ~ N(0, I) and noise ~ N(0, covariances[k]).

    `means` is (channels, dim), `loading` (dim, rank), `covariances` (channels, dim, dim), and `priors` (channels,)
    holds each channel's share of the training vectors. Plain PLDA has one channel.
    """

    means: np.ndarray
    loading: np.ndarray
    covariances: np.ndarray
    priors: np.ndarray

    @classmethod
    def plain(cls, mean: np.ndarray, loading: np.ndarray, covariance: np.ndarray) -> Self:
        return cls(mean[None], loading, covariance[None], np.ones(1))

    @property
    def channels(self) -> int:
        return len(self.means)

    @property
    def between(self) -> np.ndarray:
        """The (dim, dim) between-speaker covariance."""
        return self.loading @ self.loading.T

    @cached_property
    def space(self) -> SpeakerSpace:
        projections = np.linalg.solve(self.covariances, self.loading)
        psi, rotation = falling_eigh(self.loading.T @ projections[0])
        loading, projections = self.loading @ rotation, projections @ rotation
        return SpeakerSpace(loading, projections, loading.T @ projections, psi)

    def project(self, counts: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """The (groups, rank) terms g, from (groups, channels) counts and (groups, channels, dim) sums of vectors."""
        projections = self.space.projections
        offsets = np.einsum("kd,kdr->kr", self.means, projections)
        return sums.reshape(len(sums), self.means.size) @ projections.reshape(self.means.size, -1) - counts @ offsets

    def channel_posteriors(self, vectors: np.ndarray, priors: np.ndarray | None = None) -> np.ndarray:
        """(count, channels) log P(channel | vector) for unknown speakers, from (count, channels) priors if given."""
        if priors is None:
            priors = np.broadcast_to(self.priors, (len(vectors), self.channels))
        return gaussian_posteriors(vectors, self.means, self.covariances + self.between, priors)

    def diagonalize(self) -> tuple[np.ndarray, np.ndarray]:
        """Kaldi's form: (dim, dim) T and falling (dim,) psi, with T within T' = I and T between T' = diag(psi)."""
        whitener = np.linalg.inv(np.linalg.cholesky(self.covariances[0]))
        psi, rotation = falling_eigh(whitener @ self.between @ whitener.T)
        return rotation.T @ whitener, psi

    def scale(self, factor: float) -> Self:
        """The model of vectors that are `factor` times as long."""
        return type(self)(self.means * factor, self.loading * factor, self.covariances * factor**2, self.priors)

    def shrink(self, between: float, within: float) -> Self:
        """Move each covariance this share of the way to the multiple of the identity that has its trace."""
        return replace(
            self,
            loading=square_root(towards_identity(self.between, between)) if between else self.loading,
            covariances=np.stack([towards_identity(covariance, within) for covariance in self.covariances]),
        )

    def state(self) -> dict[str, np.ndarray]:
        return {"means": self.means, "loading": self.loading, "covariances": self.covariances, "priors": self.priors}

    @classmethod
    def from_state(cls, state: Mapping[str, np.ndarray]) -> Self:
        means = stored_array(state, "means", None, None)
        channels, dim = means.shape
        loading, priors = stored_array(state, "loading", dim, None), stored_array(state, "priors", channels)
        if loading.shape[1] > dim:
            raise damaged("loading")
        if (priors < 0).any() or not priors.any():
            raise damaged("priors")
        return cls(means, loading, stored_covariances(state, "covariances", channels, dim), priors)


def falling_eigh(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues from the largest down, with rounding errors below zero removed, and eigenvectors as columns."""
    values, vectors = np.linalg.eigh(covariance)
    return np.maximum(values[::-1], 0), np.ascontiguousarray(vectors[:, ::-1])


def square_root(covariance: np.ndarray) -> np.ndarray:
    """A matrix V with V V' = `covariance`, which may be singular."""
    values, vectors = falling_eigh(covariance)
    return vectors * np.sqrt(values)


def towards_identity(covariance: np.ndarray, share: float) -> np.ndarray:
    dim = len(covariance)
    return (1 - share) * covariance + share * np.trace(covariance) / dim * np.eye(dim)
