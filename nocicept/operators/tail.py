"""Sets a threshold for a rarer false alarm than the data can show.

The highest peaks of a healthy score are taken to fall off exponentially (peaks over threshold),
and that line is followed out to the rate asked for.

>>> peaks = np.random.default_rng(0).exponential(size=(3000, 1))
>>> threshold(peaks, chance=1e-6).round()  # the true value is 13.8
array([14.])
"""

import numpy as np

from nocicept.contract import Array

_PEAKS_USED = 30


def block_peaks(scores: Array, rows_a_block: int) -> Array:
    """Neighbouring samples are not separate trials, so each block counts once."""
    return np.maximum.reduceat(scores, np.arange(0, len(scores), rows_a_block))


def threshold(peaks: Array, chance: float, most: int = _PEAKS_USED) -> Array:
    """For each column, the level that a block exceeds with this chance, from its `most` peaks."""
    used = max(1, min(most, len(peaks) // 3))
    top = np.sort(peaks, axis=0)[-used - 1 :]
    scale = (top[1:] - top[0]).mean(0)
    return top[0] + scale * max(0.0, np.log(used / len(peaks) / chance))
