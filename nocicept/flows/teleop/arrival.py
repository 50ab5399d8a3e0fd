"""Waits for a follower that starts far from its leader and eases towards it."""

import numpy as np
from numba import njit

from nocicept.contract import Array
from nocicept.flows.teleop.arm import Arm
from nocicept.operators.response import trailing_seconds

_FAR, _PROGRESS = 0.05, 0.01
"""As shares of a joint's range."""
_PATIENCE_SECONDS, _LONGEST_SECONDS = 0.7, 6.0


def new_state(robots: int, joints: int) -> Array:
    """Where each joint was when the arm last made progress, that time, and the run's age."""
    return np.zeros((robots, joints + 2))


def distances(arm: Arm) -> Array:
    """For each joint: a gap that is more than lag, one that is not yet closed, and progress."""
    reach, noise, response = arm.reach[: arm.joints], 4 * arm.noise[: arm.joints], arm.response
    short = _FAR * reach + noise + response["backlash"]
    lag = trailing_seconds(response)
    return np.array([short + arm.pace * lag, short, _PROGRESS * reach + noise])


@njit(cache=True)
def arriving(
    state: Array,
    robots: Array,
    steps: Array,
    signals: Array,
    response: Array,
    limits: Array,
    period: float,
) -> Array:
    """The rows at which the follower has come closer, but is not there yet.

    A follower with a dead sensor or link comes no closer, so this does not delay those.
    """
    (far, short, progress), joints = limits, len(response)
    closing = np.zeros(len(steps), np.bool_)
    for row in range(len(steps)):
        s = state[robots[row]]
        if steps[row] and s[-1] > min(s[-2] + _PATIENCE_SECONDS, _LONGEST_SECONDS):
            continue
        # A follower that starts close has nothing to wait for.
        s[-1] = s[-1] + steps[row] * period if steps[row] else 2 * _LONGEST_SECONDS
        for j, own in enumerate(response):
            gap = own.gain * signals[row, joints + j] + own.offset - signals[row, j]
            if steps[row]:
                closer = np.sign(gap) * (signals[row, j] - s[j]) > progress[j]
                closing[row] |= closer and abs(gap) > short[j]
            elif abs(gap) > far[j]:
                s[-1] = 0
        if closing[row] or not steps[row]:
            s[:joints], s[-2] = np.nan_to_num(signals[row, :joints]), s[-1]
    return closing
