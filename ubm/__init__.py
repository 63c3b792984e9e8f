"""Gaussian mixtures over frames: the UBM, its training, Baum-Welch statistics and GMM-UBM scoring."""

from .adaptation import AdaptedModels
from .em import run_em
from .model import UBM
from .statistics import Statistics

__all__ = ["UBM", "AdaptedModels", "Statistics", "run_em"]
