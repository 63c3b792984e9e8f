"""Groups of neighbouring components, whose shares of an utterance's frames show what kind of sounds it holds."""

import numpy as np

from .full import Mixture

GROUPS = 64


def component_groups(mixture: Mixture) -> np.ndarray:
    """(components, groups): 1 where a component is nearest to one of up to 64 evenly chosen components."""
    points = mixture.means / np.sqrt(mixture.weights @ mixture.variances)
    centres = points[np.linspace(0, len(points) - 1, min(GROUPS, len(points))).round().astype(int)]
    nearest = ((centres**2).sum(axis=1) - 2 * points @ centres.T).argmin(axis=1)
    return (nearest[:, None] == np.arange(len(centres))).astype(np.float32)
