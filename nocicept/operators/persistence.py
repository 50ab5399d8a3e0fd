"""Turns class probabilities into one standing condition, by a CUSUM for each class.

A class gathers evidence while it leads by a margin, and takes over when it has enough. A clear
lead is worth about 1 a second. Rows that could be several things change nothing. While the
condition is 0, healthy, the class `unknown` gathers evidence whenever any fault leads, so one that
cannot be named is still raised. A fault ends only on evidence gathered in motion.

>>> torn, sure = [0.0, 0.0, 0.5, 0.5], [0.0, 0.0, 1.0, 0.0]
>>> chances, rows = np.array([torn] * 3 + [sure] + [torn] * 3), np.zeros(7, int)
>>> margins, needed = np.full((7, 4), MARGIN), np.array([1.0, 1, 1, 1])
>>> persist(new_state(1, 4), rows, rows + 1, chances, margins, rows == 0, needed, 1, 6, 0.5, 0)[0]
array([-1, -1,  1,  2,  2,  2,  2])
"""

import math

import numpy as np
from numba import njit

from nocicept.contract import UNDECIDED, Array

MARGIN = 0.3
_CONDITION, _AGE, _LAST, _QUIET, _WARY = range(-5, 0)
_USUAL_RATE, _HIGHEST_RATE, _SOONEST_SECONDS = 1.2, 4.0, 0.5
"""A strong lead makes up for a high threshold, but a glitch must not pass a low one."""
_TO_NAME_SECONDS = 1.2
"""The least that `unknown` waits, since the onset of any fault looks strange."""
_TO_RENAME = 3
"""How many times the evidence it takes to replace a name, so that alerts do not flap."""
_RELAPSE_SECONDS, _WARIER, _WARIEST = 10.0, 12.0, 60.0
"""A fault that is back this soon takes more evidence to end, so a loose wire is not many alerts."""
_INHERITED = -1
_TINY = 1e-30


def new_state(robots: int, classes: int) -> Array:
    """Each class's evidence, then the condition, the run's age, and what `_move_on` keeps."""
    return np.zeros((robots, classes + 5))


def inherit(state: Array, condition: int) -> None:
    """Gives one robot a fault that another model found. It outlasts the start of a run."""
    state[_CONDITION], state[_LAST] = condition, _INHERITED


@njit(cache=True)
def persist(
    state: Array,
    robots: Array,
    steps: Array,
    chances: Array,
    margins: Array,
    moving: Array,
    needed: Array,
    unknown: int,
    sure: float,
    period: float,
    warm_up: float,
) -> tuple[Array, Array]:
    """Returns the condition at each row (or UNDECIDED) and each class's evidence.

    `needed` is the evidence that raises each fault, and at 0 that which ends one. `margins` has
    the lead over healthy that each needs to start. `sure` is the log-odds of a clear lead.
    """
    conditions, gathered = np.empty(len(chances), np.int64), np.zeros(chances.shape, np.float32)
    for row in range(len(chances)):
        s, p = state[robots[row]], chances[row]
        if not steps[row]:
            inherited = s[_CONDITION] * (s[_LAST] == _INHERITED)
            s[:] = 0
            s[_CONDITION], s[_LAST] = inherited, _INHERITED * (inherited > 0)
        s[_AGE] = min(s[_AGE] + steps[row] * period, warm_up)
        if s[_AGE] < warm_up:
            conditions[row] = UNDECIDED
            continue
        condition = successor = int(s[_CONDITION])
        best, first, second = 1, _TINY, _TINY
        for c in range(1, len(p)):
            if c == condition or margins[row, c] < np.inf:
                best = c if p[c] > first else best
                first, second = max(first, p[c]), max(second, min(first, p[c]))
        faulty = _lead(first, p[0], sure)
        for c in range(len(p)):
            if c == condition or not (s[c] or c in (0, best, unknown)):
                continue
            renames = c and condition and condition != unknown
            if not c:
                lead = min(-faulty - MARGIN, np.inf if moving[row] else 0.0)
            elif c == unknown and not condition:
                lead = faulty - margins[row, c]
            else:
                over_rivals = _lead(p[c], second if c == best else first, sure)
                over_rivals = over_rivals - MARGIN if renames else 2 * over_rivals
                margin = MARGIN if condition and margins[row, c] < np.inf else margins[row, c]
                lead = min(_lead(p[c], p[0], sure) - margin, over_rivals)
            most = min(max(needed[c] / _SOONEST_SECONDS, _USUAL_RATE), _HIGHEST_RATE)
            if c == unknown:
                most = min(needed[c] / _TO_NAME_SECONDS, _HIGHEST_RATE)
            rate = min(max(lead * max(lead, 1.0), -_USUAL_RATE), most)
            # A fault that shows again undoes all the evidence of its end.
            gathered[row, c] = s[c] = max(0.0, s[c] + period * rate) * (c > 0 or faulty < MARGIN)
            if s[c] >= needed[c] * (_TO_RENAME if renames else 1 if c else 1 + s[_WARY]):
                # A name that is well on its way is better than none.
                successor = best if c == unknown and not condition and s[best] > s[c] / 2 else c
        _move_on(s, successor, period)
        conditions[row] = UNDECIDED if faulty > 0 and not successor else successor
    return conditions, gathered


@njit(cache=True, inline="always")
def _move_on(s: Array, successor: int, period: float) -> None:
    if successor != s[_CONDITION]:
        if not s[_CONDITION]:
            relapse = successor == s[_LAST] and s[_QUIET] < _RELAPSE_SECONDS
            s[_WARY] = min(4 * s[_WARY] + _WARIER, _WARIEST) if relapse else 0.0
        s[_CONDITION], s[:_CONDITION], s[_QUIET] = successor, 0, 0
        s[_LAST] = successor or s[_LAST]
    s[_QUIET] = min(s[_QUIET] + period, _RELAPSE_SECONDS)


@njit(cache=True, inline="always")
def _lead(chance: float, other: float, sure: float) -> float:
    return math.log((chance + _TINY) / (other + _TINY)) / sure
