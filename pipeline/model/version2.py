"""Models of format version 2, which stored no intake and no probe of a recipe's own code."""

from typing import Any

import numpy as np

from .reference import VERSION2_LONGEST_S

UNGUARDED = (
    "This model was adapted by ivkit 0.2, which left it without a guard against other channels. So it gives no ratio "
    "for two recordings unlike its reference. Run `ivkit adapt` again on the model that it came from."
)


def migrate(facts: dict[str, Any], arrays: dict[str, np.ndarray]) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """They always cut to speech, at the first embedder's rate. Their fingerprint is a digest of any own code."""
    intake = {"sample_rate": None, "speech_only": True, "detector": None}
    if "calibration/bounds" in arrays:
        arrays = {name: array for name, array in arrays.items() if not name.startswith("calibration/blind/")}
        arrays["calibration/reference/longest_s"] = np.array(VERSION2_LONGEST_S)
        arrays["calibration/mapping/version2"] = np.array(True)
        arrays["calibration/simulated"] = np.array(not arrays["calibration/adapted"])
        if arrays["calibration/adapted"]:
            facts = facts | {"cautions": [*facts["cautions"], UNGUARDED]}
    code = {"own/code": arrays["fingerprint"]} if str(arrays["fingerprint"]) else {}
    return facts | {"intake": intake}, arrays | code
