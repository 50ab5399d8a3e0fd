"""Finds a reading that repeats to the last digit while its joint is being driven.

A gripper on a hard object does that too, but only in the direction in which it was closing. So
for a gripper, and for any joint that was already short when it stopped, only a drive back the
way it came counts.

>>> def score(path, gripper):
...     expected = np.interp(np.arange(60), [0, 20, 59], path)[:, None]
...     readings = np.where(np.arange(60)[:, None] < 20, expected, 0.5)
...     rows, steps = np.zeros(60, int), np.r_[0, np.ones(59, int)]
...     found = freeze(new_state(1, 1), rows, steps, readings, expected, np.full((60, 1), 0.01),
...                    np.array([gripper]))
...     return round(found[0][-1, 0])
>>> score([0, 0.5, 1], gripper=False), score([0, 0.5, 1], True), score([0, 0.5, 0], True)
(50, 0, 50)
"""

import math

import numpy as np
from numba import njit

from nocicept.contract import Array

_SHORT = 3.0
_REBOUND = 3.0


def new_state(robots: int, joints: int) -> Array:
    numbers = [(name, "f8") for name in ("reading", "expected", "trail", "ahead")]
    return np.zeros((robots, joints), [*numbers, ("repeats", "i8"), ("short", "?"), ("set", "?")])


@njit(cache=True)
def freeze(
    state: Array,
    robots: Array,
    steps: Array,
    readings: Array,
    expected: Array,
    sigmas: Array,
    grippers: Array,
) -> tuple[Array, Array]:
    """Returns how far the joint should have moved, in sigmas, and how often it has repeated."""
    scores, repeats = np.zeros(readings.shape), np.zeros(readings.shape, np.int64)
    for row in range(len(readings)):
        for joint in range(readings.shape[1]):
            s, sigma = state[robots[row], joint], sigmas[row, joint]
            reading, model = readings[row, joint], expected[row, joint]
            if steps[row] == 0:
                s.set = False
            if math.isnan(reading):
                continue
            if not s.set:
                s.trail, s.ahead = reading, 0.0
            error = model - reading
            if reading != s.reading or not s.set:
                if abs(reading - s.trail) > _REBOUND * sigma:
                    s.ahead = math.copysign(1, reading - s.trail)
                    s.trail = reading - s.ahead * _REBOUND * sigma
                s.short = abs(error) > _SHORT * sigma and s.set
                if s.short:
                    s.ahead = math.copysign(1, error)
                s.reading, s.expected, s.repeats, s.set = reading, model, 0, True
                continue
            s.repeats += 1
            if not s.ahead and abs(error) > _SHORT * sigma:
                s.ahead = math.copysign(1, error)
            repeats[row, joint] = s.repeats
            if not ((s.short or grippers[joint]) and error * s.ahead >= 0):
                scores[row, joint] = min(abs(error), abs(model - s.expected)) / sigma
    return scores, repeats
