"""Picks every n-th sample period of a fast stream, and holds each answer until the next.

>>> state, robots = new_state(1), np.zeros(7, int)
>>> picked, steps = pick(state, robots, np.array([0, 1, 1, 1, 1, 5, 1]), 3)
>>> np.flatnonzero(picked), steps
(array([0, 3, 5]), array([0, 1, 2]))
>>> hold(state, robots, picked, np.array([7, 8, 9]))
array([7, 7, 7, 8, 8, 9, 9])
"""

import numpy as np
from numba import njit

from nocicept.contract import Array, Samples


def new_state(robots: int) -> Array:
    return np.zeros(robots, [("owed", "i8"), ("answer", "i8")])


@njit(cache=True)
def pick(state: Array, robots: Array, steps: Array, every: int) -> tuple[Array, Array]:
    """Which rows are picked, and their `steps` in the longer period."""
    longer = np.empty_like(steps)
    for row, robot in enumerate(robots):
        owed = state[robot].owed + steps[row] if steps[row] else 0
        longer[row], state[robot].owed = divmod(owed, every)
    picked = (longer > 0) | (steps == 0)
    return picked, longer[picked]


@njit(cache=True)
def hold(state: Array, robots: Array, picked: Array, answers: Array) -> Array:
    held, taken = np.empty(len(robots), np.int64), 0
    for row, robot in enumerate(robots):
        if picked[row]:
            state[robot].answer = answers[taken]
            taken += 1
        held[row] = state[robot].answer
    return held


def thin(state: Array, robots: Array, samples: Samples, every: int) -> tuple[Array, Samples]:
    picked, steps = pick(state, robots, samples.steps, every)
    kept = samples[picked]
    return picked, Samples(kept.t, steps, kept.values)
