"""Agglomerative clustering of segments by the Bayesian information criterion."""

from collections.abc import Sequence

import numpy as np

RIDGE = 1e-2


def cluster_segments(segments: Sequence[np.ndarray], penalty: float = 1.0) -> np.ndarray:
    """A cluster label for each segment (frames, dim), with one full-covariance Gaussian per cluster.

    The pair whose merging lowers the criterion most is merged until none does. Time is quadratic in the segments.
    """
    count, dim = len(segments), segments[0].shape[1]
    # The Gram matrix of [x, 1] holds a segment's frame count, sum and second moment, and adds when segments merge.
    extended = (np.column_stack([segment, np.ones(len(segment))]) for segment in segments)
    moments = np.array([rows.T @ rows for rows in extended])
    costs = _cost(moments)
    parameters = dim + dim * (dim + 1) / 2

    def changes(cluster: int, others: np.ndarray) -> np.ndarray:
        merged = moments[cluster] + moments[others]
        return _cost(merged) - costs[cluster] - costs[others] - penalty / 2 * parameters * np.log(merged[:, -1, -1])

    labels = np.arange(count)
    change = np.full((count, count), np.inf)
    for cluster in range(1, count):
        change[cluster, :cluster] = changes(cluster, labels[:cluster])
    while change.min() < 0:
        kept, gone = divmod(int(change.argmin()), count)
        moments[kept] += moments[gone]
        costs[kept] = _cost(moments[kept, None])[0]
        labels[labels == gone] = kept
        change[[kept, gone], :] = change[:, [kept, gone]] = np.inf
        others = np.unique(labels[labels != kept])
        change[kept, others] = changes(kept, others)
    return np.unique(labels, return_inverse=True)[1]


def _cost(moments: np.ndarray) -> np.ndarray:
    """n/2 log|covariance| for each of (clusters, dim + 1, dim + 1)."""
    counts = moments[:, -1, -1]
    # By the Schur complement, the mean Gram matrix of [x, 1] has the determinant of the covariance of x.
    ridge = np.diag([RIDGE] * (moments.shape[1] - 1) + [0])
    return counts / 2 * np.linalg.slogdet(moments / counts[:, None, None] + ridge)[1]
