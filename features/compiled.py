"""The decorator of this package's compiled loops."""

from numba import njit

# Reordered sums and unchecked division let the loops vectorise; callers have refused NaN and infinity by then.
compiled = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
