"""Unsupervised domain adaptation of PLDA, by the method of Kaldi's ivector-adapt-plda."""

import numpy as np

from ..errors import InputError
from .model import PLDA, falling_eigh, square_root


def adapt_plda(model: PLDA, vectors: np.ndarray, within_share: float, between_share: float) -> PLDA:
    """Move the mean to that of the (count, dim) preprocessed `vectors`, and add the variance that the model lacks.

    In each direction where the vectors vary more than the model expects, these shares of the excess go to the
    within-speaker and between-speaker covariances.
    """
    if model.channels > 1:
        raise InputError("multi-channel PLDA cannot be adapted. Train the back end without channel labels.")
    root = np.linalg.cholesky(model.covariances[0] + model.between)
    white = (vectors - model.means[0]) @ np.linalg.inv(root).T  # About the old mean: its shift counts as variance.
    variances, directions = falling_eigh(white.T @ white / len(white))
    excess = root @ (directions * np.sqrt(np.maximum(variances - 1, 0)))
    excess = excess @ excess.T
    return PLDA.plain(
        vectors.mean(axis=0),
        square_root(model.between + between_share * excess),
        model.covariances[0] + within_share * excess,
    )
