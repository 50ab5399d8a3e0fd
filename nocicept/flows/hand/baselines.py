"""The two simple detectors that `evaluate` sets beside ours, on the same prediction error."""

import numpy as np
from scipy.signal import lfilter

from nocicept.contract import Array

FIXED_QUANTILE = 0.999
"""Of each joint's held-out healthy error."""
_EWMA_GAIN = 0.05
_EWMA_SIGMAS = 3


def as_codes(flags: Array) -> Array:
    return flags * np.arange(1, flags.shape[1] + 1)


def fixed(errors: Array, thresholds: Array) -> Array:
    return as_codes(~(np.abs(errors) <= thresholds))


def ewma(errors: Array) -> Array:
    """Outside μ ± 3σ, where both follow the error."""
    known = np.nan_to_num(errors - errors[0])
    deviation = known - _before(known)
    started = (np.arange(len(errors)) > 2 / _EWMA_GAIN)[:, None]
    outside = deviation**2 > _EWMA_SIGMAS**2 * _before(deviation**2) + 1e-24
    return as_codes((outside & started) | np.isnan(errors))


def _before(values: Array) -> Array:
    """The moving average up to the previous row."""
    return lfilter([0, _EWMA_GAIN], [1, _EWMA_GAIN - 1], values, axis=0)
