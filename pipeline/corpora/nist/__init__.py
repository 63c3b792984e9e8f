"""From the NIST evaluations, Fisher and Switchboard as LDC distributes them, to the paper recipes' manifests."""

from .manifests import Prepared, prepare_nist

__all__ = ["Prepared", "prepare_nist"]
