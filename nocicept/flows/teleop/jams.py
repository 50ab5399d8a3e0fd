"""Finds a joint that has stalled while the others work on.

That is no broken link. It is no contact either once the joint is far behind, or has failed to
follow both ways. Both findings hold until the joint moves, so a pause does not lose them.
"""

import numpy as np
from numba import njit

from nocicept.contract import Array
from nocicept.flows.teleop.arm import Arm
from nocicept.operators import tracking

STALLED, JAMMED = 1, 2
_LATELY_SECONDS, _ALONE_SECONDS = 0.4, 0.5
_MOVED, _FOLLOWS, _BEHIND = 3.0, 2.5, 5.0
"""In tolerances."""
_AT_WORK, _KEEPS_UP = 2.0, 1.5
_DEEPEST_CONTACT = 0.2
_SIZE, _ACTIVITY, _TRAPPED, _SHORTFALL = map(
    tracking.FEATURES.index, ("size of error", "activity", "trapped", "shortfall")
)


def new_state(robots: int, joints: int) -> Array:
    numbers = [(name, "f8") for name in ("at", "still", "alone")]
    return np.zeros((robots, joints), [*numbers, ("jammed", "?")])


def distances(arm: Arm) -> Array:
    """For each joint: the least that is a move, and the furthest that contact holds it back."""
    moved = _MOVED * np.maximum(arm.tolerance["at_rest"], arm.noise[: arm.joints])
    return np.array(
        [moved, np.where(arm.grippers, np.inf, _DEEPEST_CONTACT * arm.reach[: arm.joints])]
    )


@njit(cache=True)
def jams(
    state: Array,
    robots: Array,
    steps: Array,
    follower: Array,
    expected: Array,
    errors: Array,
    limits: Array,
    period: float,
) -> Array:
    """For each row 0, STALLED or JAMMED."""
    (moved, deepest), found = limits, np.zeros(len(steps), np.int64)
    for row in range(len(steps)):
        others_work = False
        for j in range(len(deepest)):
            follows = errors[row, j, _ACTIVITY] > _AT_WORK and errors[row, j, _SIZE] < _FOLLOWS
            follows &= errors[row, j, _SHORTFALL] < _KEEPS_UP
            others_work |= follows and state[robots[row], j].still < _LATELY_SECONDS
        for j in range(len(deepest)):
            s, y = state[robots[row], j], follower[row, j]
            s.still += period * steps[row]
            if not steps[row] or abs(y - s.at) > moved[j]:
                s.at, s.still, s.alone, s.jammed = y, 0.0, 0.0, False
            if s.still > _LATELY_SECONDS and errors[row, j, _SIZE] > _BEHIND:
                s.alone += period * others_work
                s.jammed |= (
                    abs(y - expected[row, j]) > deepest[j] or errors[row, j, _TRAPPED] > _BEHIND
                )
            if s.alone > _ALONE_SECONDS:
                found[row] = max(found[row], JAMMED if s.jammed else STALLED)
    return found
