"""The total-variability model: training and extraction of i-vectors."""

from .extractor import IVectorExtractor

__all__ = ["IVectorExtractor"]
