"""Metrics with intervals over speakers, calibration, fusion and the compound likelihood ratio.

Scores are natural-log likelihood ratios, and labels are Booleans that are True for target trials.
The plots are in `ivkit.evaluation.plots`, which is not imported here because Matplotlib is slow to load.
"""

from .bounds import elub_bounds
from .calibration import Calibration
from .compound import compound_llr
from .folds import deal
from .grouped import GroupedCalibration, IterativeCalibration
from .identification import open_set_probabilities
from .intervals import paired_difference, paired_differences
from .metrics import act_dcf, cllr, eer, min_cllr, min_dcf, primary_cost
from .points import OPERATING_POINTS, OperatingPoint
from .quality import QualityCalibration
from .resampling import Interval
from .speakers import link_speakers
from .summary import Metrics, measure
from .table import METRICS
from .thresholds import Thresholds, find_thresholds
from .trials import ScoredTrials

__all__ = [
    "METRICS",
    "OPERATING_POINTS",
    "Calibration",
    "GroupedCalibration",
    "Interval",
    "IterativeCalibration",
    "Metrics",
    "OperatingPoint",
    "QualityCalibration",
    "ScoredTrials",
    "Thresholds",
    "act_dcf",
    "cllr",
    "compound_llr",
    "deal",
    "eer",
    "elub_bounds",
    "find_thresholds",
    "link_speakers",
    "measure",
    "min_cllr",
    "min_dcf",
    "open_set_probabilities",
    "paired_difference",
    "paired_differences",
    "primary_cost",
]
