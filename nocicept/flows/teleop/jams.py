"""Finds a joint that has stalled while the others work on.

That is no broken link. It is no contact either once the joint is far behind, or has failed to
follow both ways. Both findings hold until the joint moves, so a pause does not lose them.
"""

import numpy as np
from numba import njit

from nocicept.contract import Array
from nocicept.operators import tracking

STALLED, JAMMED = 1, 2
_LATELY_SECONDS, _ALONE_SECONDS = 0.4, 0.5
_MOVED, _FOLLOWS, _BEHIND = 3.0, 2.5, 5.0
"""In tolerances."""
_AT_WORK = 2.0
_DEEPEST_CONTACT = 0.2
_SIZE, _ACTIVITY, _TRAPPED = map(tracking.FEATURES.index, ("size of error", "activity", "trapped"))


def new_state(robots: int, joints: int) -> Array:
    numbers = [(name, "f8") for name in ("at", "still", "alone")]
    return np.zeros((robots, joints), [*numbers, ("jammed", "?")])


def deepest_contact(reach: Array, grippers: Array) -> Array:
    return np.where(grippers, np.inf, _DEEPEST_CONTACT * reach)


@njit(cache=True)
def jams(
    state: Array,
    robots: Array,
    steps: Array,
    follower: Array,
    expected: Array,
    errors: Array,
    tolerance: Array,
    deepest: Array,
    period: float,
) -> Array:
    """For each row 0, STALLED or JAMMED."""
    found = np.zeros(len(steps), np.int64)
    for row in range(len(steps)):
        others_work = False
        for j in range(len(deepest)):
            follows = errors[row, j, _ACTIVITY] > _AT_WORK and errors[row, j, _SIZE] < _FOLLOWS
            others_work |= follows and state[robots[row], j].still < _LATELY_SECONDS
        for j in range(len(deepest)):
            s, y = state[robots[row], j], follower[row, j]
            s.still += period * steps[row]
            if not steps[row] or abs(y - s.at) > _MOVED * tolerance[j].at_rest:
                s.at, s.still, s.alone, s.jammed = y, 0.0, 0.0, False
            if s.still > _LATELY_SECONDS and errors[row, j, _SIZE] > _BEHIND:
                s.alone += period * others_work
                s.jammed |= (
                    abs(y - expected[row, j]) > deepest[j] or errors[row, j, _TRAPPED] > _BEHIND
                )
            if s.alone > _ALONE_SECONDS:
                found[row] = max(found[row], JAMMED if s.jammed else STALLED)
    return found
