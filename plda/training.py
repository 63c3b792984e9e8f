"""Training PLDA: plain, and multi-channel by the simple or the progressive schedule."""

from dataclasses import replace

import numpy as np

from ..errors import InputError
from .channels import NOISE_LEVELS
from .em import Statistics, em_round
from .model import PLDA
from .moments import Moments, speaker_sums
from .subspace import find_subspace

# A channel with fewer vectors per dimension is made up to this number with the covariance that it starts from.
CHANNEL_VECTORS_PER_DIM = 5


def train_plda(moments: Moments, rank: int | None, iterations: int, notes: list[str], stage: str = "PLDA") -> PLDA:
    """Plain PLDA. `rank` None is as high as the data allow.

    Outside the span of the speaker means the likelihood is highest with no loading and the within-speaker scatter,
    so EM runs in that span alone: with 70 speakers, in 69 dimensions and not 600.
    """
    space = find_subspace(moments, stage, notes)
    counts, means = space.counts, space.speaker_means
    limit, dim = means.shape[1], len(moments.mean)
    if (rank or dim) > limit:
        notes.append(
            f"{stage} has rank {limit}, not {rank or dim}: the most for {len(counts)} speakers in {dim} dimensions."
        )
    identity, sums = np.eye(limit), means * counts[:, None]
    scatter = (moments.count + space.pseudo_count) * identity + means.T @ sums
    statistics = Statistics(counts[:, None], sums[:, None], scatter[None], np.array([space.pseudo_count]))
    model = PLDA.plain(np.zeros(limit), np.diag(np.sqrt(counts @ means**2 / moments.count))[:, :rank], identity)
    for _ in range(iterations):
        model = em_round(model, statistics, np.array([0]))
    basis = space.within @ space.projection
    covariance = space.within + basis @ (model.covariances[0] - identity) @ basis.T
    return PLDA.plain(space.mean + basis @ model.means[0], basis @ model.loading, (covariance + covariance.T) / 2)


def train_multichannel(
    vectors: np.ndarray,
    speakers: np.ndarray,
    weights: np.ndarray,
    rank: int | None,
    iterations: int,
    notes: list[str],
    *,
    progressive: bool,
) -> PLDA:
    """Multi-channel PLDA (Villalba et al., 2013, section 3.1) from (count, channels) `weights`.

    Simple training starts from plain PLDA on all vectors and updates everything. Progressive training takes the
    loading from clean telephone speech, then adds the other clean channels, then the noisy ones.
    """
    centre = vectors.mean(axis=0)
    vectors = vectors - centre  # Raw second moments lose precision far from the origin.
    channels = np.arange(weights.shape[1])
    first = weights.argmax(axis=1) == 0 if progressive else np.ones(len(vectors), bool)
    if not first.any():
        raise InputError("progressive training starts from channel 0 (clean telephone), which has no vectors.")
    codes = np.unique(speakers[first], return_inverse=True)[1]
    stage = "PLDA of channel 0" if progressive else "PLDA"
    plain = train_plda(Moments.of(vectors[first], codes), rank, iterations, notes, stage)
    copies = np.zeros_like(channels)
    model = PLDA(plain.means[copies], plain.loading, plain.covariances[copies], weights.mean(axis=0))

    statistics = _statistics(vectors, speakers, weights, notes)
    if progressive:
        clean = channels % NOISE_LEVELS == 0
        only_clean = replace(statistics, counts=statistics.counts * clean, sums=statistics.sums * clean[:, None])
        model = _refine(model, only_clean, clean & (channels > 0), iterations, update_loading=False)
        parents = channels - channels % NOISE_LEVELS
        model = replace(model, means=model.means[parents], covariances=model.covariances[parents])
        model = _refine(model, statistics, ~clean, iterations, update_loading=False)
    else:
        model = _refine(model, statistics, channels >= 0, iterations, update_loading=True)
    return replace(model, means=model.means + centre)


def _statistics(vectors: np.ndarray, speakers: np.ndarray, weights: np.ndarray, notes: list[str]) -> Statistics:
    scatters = []
    for column in weights.T:
        members = vectors[column > 0] * np.sqrt(column[column > 0, None])
        scatters.append(members.T @ members)
    wanted = CHANNEL_VECTORS_PER_DIM * vectors.shape[1]
    totals = weights.sum(axis=0)
    if scarce := [f"channel {channel} has {total:.0f}" for channel, total in enumerate(totals) if total < wanted]:
        notes.append(
            f"A channel's covariance needs {wanted} vectors, but {', '.join(scarce)}: "
            "the rest is regularised towards the covariance that the channel starts from."
        )
    return Statistics(
        counts=np.column_stack([np.bincount(speakers, column) for column in weights.T]),
        sums=np.stack([speaker_sums(vectors, speakers, column) for column in weights.T], axis=1),
        scatters=np.stack(scatters),
        pseudo_counts=np.maximum(wanted - totals, 1),  # At least one, so that no covariance can become singular.
    )


def _refine(model: PLDA, statistics: Statistics, chosen: np.ndarray, iterations: int, *, update_loading: bool) -> PLDA:
    """EM on the `chosen` channels that have data, with their present covariances as the prior."""
    updated = np.flatnonzero(chosen & (statistics.counts.sum(axis=0) >= 1))
    prior = statistics.pseudo_counts[:, None, None] * model.covariances
    statistics = replace(statistics, scatters=statistics.scatters + prior)
    for _ in range(iterations if len(updated) else 0):
        model = em_round(model, statistics, updated, update_loading=update_loading)
    return model
