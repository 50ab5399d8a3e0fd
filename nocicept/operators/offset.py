"""Finds an error that stays the same whichever way the joint moves.

Load, backlash and contact make errors that change sign with direction, or that stop the joint.
So the error is averaged over free motion in each direction, and only what both share counts.
That shows a far smaller bias or drift than any one sample can.

>>> expected = np.sin(np.arange(1000) / 30)[:, None]
>>> rows, steps, sigmas = np.zeros(1000, int), np.r_[0, np.ones(999, int)], np.full((1000, 1), 0.01)
>>> def score(errors):
...     found = offset(new_state(1, 1), rows, steps, expected, errors, sigmas, sigmas + 5, 0.01)
...     return round(found[-1, 0])
>>> score(5 * sigmas), score(5 * sigmas * np.sign(np.gradient(expected, axis=0)))
(5, 0)
"""

import math

import numpy as np
from numba import njit

from nocicept.contract import Array

_MEMORY_SECONDS = 0.5
_TRAIL_SECONDS = 0.1
_MOVING = 0.7
_MOST_PULL = 8.0
_HELD = 2.5


def new_state(robots: int, joints: int) -> Array:
    return np.zeros((robots, joints), [(name, "f8") for name in ("trail", "up", "down")])


@njit(cache=True)
def offset(
    state: Array,
    robots: Array,
    steps: Array,
    expected: Array,
    errors: Array,
    sigmas: Array,
    unexplained: Array,
    period: float,
) -> Array:
    """Returns the shared error in sigmas, wherever the present error bears it out."""
    scores = np.zeros(errors.shape)
    gain, follow = 1 - math.exp(-period / _MEMORY_SECONDS), 1 - math.exp(-period / _TRAIL_SECONDS)
    for row in range(len(errors)):
        for joint in range(errors.shape[1]):
            s, sigma = state[robots[row], joint], sigmas[row, joint]
            if steps[row] == 0:
                s.trail, s.up, s.down = expected[row, joint], 0.0, 0.0
            ahead = expected[row, joint] - s.trail
            s.trail += follow * ahead
            z = errors[row, joint] / sigma
            if math.isnan(z) or abs(z) > unexplained[row, joint] + _HELD:
                continue
            if ahead > _MOVING * sigma:
                s.up += gain * min(max(z - s.up, -_MOST_PULL), _MOST_PULL)
            elif ahead < -_MOVING * sigma:
                s.down += gain * min(max(z - s.down, -_MOST_PULL), _MOST_PULL)
            if s.up * s.down > 0 and s.up * z > 0:
                scores[row, joint] = min(abs(s.up), abs(s.down), abs(z))
    return scores
