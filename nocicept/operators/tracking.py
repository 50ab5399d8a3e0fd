"""How a follower's joint departs from its expected course.

Its extra lag and its shortfall in speed can be seen only in motion, so they are remembered through
a pause.

>>> expected = np.sin(np.arange(300) / 20)[:, None]
>>> late, rows = np.roll(expected, 10), np.zeros(300, int)
>>> tolerance = np.array([(0.01, 0.0, 0.01)], TOLERANCE)
>>> found = tracking(new_state(1, 1), rows, np.minimum(np.arange(300), 1), late, expected,
...                  tolerance, 0.02)
>>> round(float(found[-1, 0, FEATURES.index("lag")]) * LAG_SECONDS, 1)
0.2
"""

import math

import numpy as np
from numba import njit

from nocicept.contract import Array

FEATURES = (
    "error",
    "size of error",
    "size of slow error",
    "size of lasting error",
    "wobble",
    "lag",
    "shortfall",
    "activity",
    "lag in tolerances",
    "liveliness",
    "leap",
    "error in motion",
    "error in contact",
    "trapped",
)
TOLERANCE = np.dtype([("at_rest", "f8"), ("per_speed", "f8"), ("least_speed", "f8")])
"""A healthy error is about `at_rest + per_speed × speed`. Less than `least_speed` is noise."""
LAG_SECONDS = 0.03
"""The unit of the feature `lag`."""
_COUNT = len(FEATURES)
_SECONDS = (0.08, 0.4, 1.5)
_STANDING = 2.0


def new_state(robots: int, joints: int) -> Array:
    pairs = [(name, "f8", 2) for name in ("expected", "measured")]
    numbers = ["activity", "wobble", "energy", "behind", "short", "asked", "done", "last", "leap"]
    numbers += ["free", "above", "below"]
    return np.zeros((robots, joints), [*pairs, ("error", "f8", 3), *((n, "f8") for n in numbers)])


@njit(cache=True, error_model="numpy")
def tracking(
    state: Array,
    robots: Array,
    steps: Array,
    joints: Array,
    expected: Array,
    tolerance: Array,
    period: float,
) -> Array:
    """FEATURES for each row and joint."""
    found = np.empty((*joints.shape, _COUNT), np.float32)
    quick, slow, lasting = [1 - math.exp(-period / seconds) for seconds in _SECONDS]
    to_speed = quick / (1 - quick) / period
    for row in range(len(joints)):
        for j, own in enumerate(tolerance):
            s, y, x = state[robots[row], j], joints[row, j], expected[row, j]
            if not steps[row]:
                s.expected[:], s.measured[:], s.error[:] = x, y, 0
                s.activity = s.wobble = s.energy = s.behind = s.short = s.asked = s.done = 0
                s.last, s.leap = y - x, 0
                s.free = s.above = s.below = 0
            for _ in range(steps[row]):
                s.expected[0] += quick * (x - s.expected[0])
                s.expected[1] += quick * (s.expected[0] - s.expected[1])
                s.measured[0] += quick * (y - s.measured[0])
                s.measured[1] += quick * (s.measured[0] - s.measured[1])
            due = (s.expected[0] - s.expected[1]) * to_speed
            made = (s.measured[0] - s.measured[1]) * to_speed
            s.activity = max(abs(due), s.activity * (1 - slow))
            error, allowed = s.measured[0] - s.expected[0], own.at_rest + own.per_speed * s.activity
            scaled = error / allowed
            s.error[1] += slow * (scaled - s.error[1])
            s.error[2] += lasting * (scaled - s.error[2])
            s.error[0] += quick * (scaled - s.error[0])
            s.wobble += slow * (abs(scaled - s.error[0]) - s.wobble)
            # An error that came in one leap is remembered as such for as long as it stands.
            kept = 1.0 if abs(s.error[1]) > _STANDING else 1 - slow
            s.leap = max(s.leap * kept, abs(y - x - s.last) / allowed / max(1, steps[row]))
            s.last = y - x

            floor = own.least_speed**2
            rate = slow * due**2 / (due**2 + 4 * floor)
            s.energy += rate * (due**2 - s.energy)
            s.behind += rate * (-error * due - s.behind)
            s.short += rate * ((due - made) * due - s.short)
            rate = lasting * (due**2 + made**2) / (due**2 + made**2 + 4 * floor)
            s.asked += rate * (due**2 - s.asked)
            s.done += rate * (made**2 - s.done)
            # An obstacle stops a joint on one side. Any other error shows in motion, or on both.
            moving = made**2 / (made**2 + floor + due**2 / 4)
            s.free += quick * moving**2 * (scaled - s.free)
            kept = 1 - quick * moving**2
            s.above, s.below = max(s.above * kept, s.error[0]), max(s.below * kept, -s.error[0])
            out = found[row, j]
            out[0], out[1] = scaled, abs(scaled)
            out[2], out[3], out[4] = abs(s.error[1]), abs(s.error[2]), 4 * s.wobble
            out[5] = s.behind / (s.energy + floor) / LAG_SECONDS
            out[6] = 5 * s.short / (s.energy + floor)
            out[7] = s.activity / own.least_speed
            typical = math.sqrt(s.energy + floor)
            out[8] = s.behind / typical / (own.at_rest + own.per_speed * typical)
            out[9] = 5 * (s.done - s.asked) / (s.done + s.asked + floor)
            out[10], out[11] = s.leap, abs(s.free)
            out[12] = (1 - moving) * abs(error) / own.least_speed
            out[13] = min(s.above, s.below)
    return found
