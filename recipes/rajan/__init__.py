"""The protocol, the published tables and the figure of Rajan et al. (2014), for the recipe `rajan2014`."""

from .figure import CAPTION, Box, box_plots, draw_boxes
from .noisy_versions import DB6, DB15, MULTICONDITION, ONE_OF_EACH, ORIGINAL, TELEPHONE
from .protocol import Design, design_protocol
from .published import ENROLLMENT_MARGIN, MATCHING_DCF_MARGIN, MATCHING_MARGIN, PUBLISHED, RULE_MARGIN, TITLE
from .study import Group, Study

__all__ = [
    "CAPTION",
    "DB6",
    "DB15",
    "ENROLLMENT_MARGIN",
    "MATCHING_DCF_MARGIN",
    "MATCHING_MARGIN",
    "MULTICONDITION",
    "ONE_OF_EACH",
    "ORIGINAL",
    "PUBLISHED",
    "RULE_MARGIN",
    "TELEPHONE",
    "TITLE",
    "Box",
    "Design",
    "Group",
    "Study",
    "box_plots",
    "design_protocol",
    "draw_boxes",
]
