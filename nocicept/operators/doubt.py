"""How far to distrust a prediction made outside the training data.

A network's own variance means nothing there, so doubt grows with the distance instead: a
little for an unfamiliar position, much more for an unfamiliar speed, which also takes time
to settle. Backlash whose position is not yet known adds its size.

>>> from nocicept.operators.history import FEATURES
>>> known = np.ones((1, FEATURES))
>>> features = np.zeros((2, 1, FEATURES))
>>> features[1, 0, 0] = 3.0  # two half-ranges past the trained positions
>>> gain, slack = np.ones((1, 1)), np.zeros((1, 1, PLAYS))
>>> rows = np.zeros(2, int)
>>> doubt(new_state(1, 1), rows, rows, features, np.ones((2, 1)), -known, known, gain, slack, 0.01)
array([[0.  ],
       [0.04]])
"""

import math

import numpy as np
from numba import njit

from nocicept.contract import Array
from nocicept.operators.history import LAGS, PLAY_WIDTHS, PLAYS

_PER_POSITION = 0.02
_PER_LAG = 0.15
_SETTLE_SECONDS = 0.3


def new_state(robots: int, channels: int) -> Array:
    return np.zeros((robots, channels))


@njit(cache=True)
def doubt(
    state: Array,
    robots: Array,
    steps: Array,
    features: Array,
    travel: Array,
    lowest: Array,
    highest: Array,
    gain: Array,
    slack: Array,
    period: float,
) -> Array:
    """Returns a standard deviation for each row and joint.

    `lowest` and `highest` bound the trained features. `gain` (channels, joints) is how far a
    channel moves a joint, and `slack` (channels, joints, PLAYS) how far each of its plays does.
    """
    rows, channels = travel.shape
    joints = gain.shape[1]
    result = np.zeros((rows, joints))
    settle = math.exp(-period / _SETTLE_SECONDS)
    for row in range(rows):
        for c in range(channels):
            seen = features[row, c]
            too_far = max(0.0, lowest[c, 0] - seen[0], seen[0] - highest[c, 0])
            too_fast = state[robots[row], c] * settle if steps[row] else 0.0
            for k in range(1, 1 + LAGS):
                too_fast = max(too_fast, lowest[c, k] - seen[k], seen[k] - highest[c, k])
            state[robots[row], c] = too_fast if too_fast > 1e-9 else 0.0
            strangeness = _PER_POSITION * too_far + _PER_LAG * too_fast
            if strangeness > 0:
                for joint in range(joints):
                    result[row, joint] += gain[c, joint] * strangeness
            for k in range(PLAYS):
                unknown = PLAY_WIDTHS[k] - travel[row, c] / 2
                if unknown > 0:
                    for joint in range(joints):
                        result[row, joint] += slack[c, joint, k] * unknown
    return result
