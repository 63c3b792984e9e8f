"""The energy speech detector."""

import numpy as np

from .framing import Frames


def detect_energy(frames: Frames, range_db: float = 30.0) -> np.ndarray:
    """True (frames,) where the power is within `range_db` of the recording's loudest 100 ms."""
    return frames.live & (frames.power >= frames.loud * 10 ** (-range_db / 10))
