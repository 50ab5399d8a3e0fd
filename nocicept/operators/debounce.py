"""Turns per-sample verdicts into incidents that start, change and end.

Each faulty sample adds one to the evidence and each healthy one drains a little, so a fault that
comes and goes still adds up. An incident ends after an unbroken healthy stretch, which is up to
three times longer for a fault that has gone on for long.

>>> codes = np.array([0, 1, 0, 1, 1, 1, 1, 0, 0, 0, 0])[:, None]
>>> standing, events = debounce(new_state(1, 1), np.zeros(11, int), np.arange(11.0), codes,
...                             np.array([[0, 3]]), np.array([[0, 3]]))
>>> standing.ravel()
array([0, 0, 0, 0, 0, 1, 1, 1, 1, 0, 0])
>>> events  # row, subject, code, and when the fault began or ended
[(5, 0, 1, 1.0), (9, 0, 0, 7.0)]
"""

import numpy as np
from numba import njit

from nocicept.contract import Array

_UNIT = 10
"""The evidence in one faulty sample. A healthy one drains 1."""


def new_state(robots: int, subjects: int) -> Array:
    counts = [(name, "i8") for name in ("standing", "candidate", "evidence", "healthy", "faulty")]
    return np.zeros((robots, subjects), [*counts, ("began", "f8"), ("ended", "f8")])


@njit(cache=True)
def debounce(
    state: Array, robots: Array, t: Array, codes: Array, confirm: Array, clear: Array
) -> tuple[Array, list[tuple[int, int, int, float]]]:
    """Returns the standing code at each row, and its changes.

    `confirm` and `clear` hold a number of samples for each code: in one row, or in one for each.
    """
    standing = np.zeros(codes.shape, np.int64)
    events = [(0, 0, 0, 0.0) for _ in range(0)]
    for row in range(len(codes)):
        to_confirm, to_clear = confirm[min(row, len(confirm) - 1)], clear[min(row, len(clear) - 1)]
        for subject in range(codes.shape[1]):
            s, code = state[robots[row], subject], np.int64(codes[row, subject])
            if code > 0:
                s.healthy = 0
                s.faulty += s.standing > 0
            if code > 0 and code != s.standing:
                if code != s.candidate or not s.evidence:
                    s.candidate, s.evidence, s.began = code, 0, t[row]
                s.evidence += _UNIT
                if s.evidence >= _UNIT * to_confirm[code]:
                    s.standing, s.evidence = code, 0
                    events.append((row, subject, code, s.began))  # type: ignore[arg-type]
            elif code >= 0:
                s.evidence = max(0, s.evidence - (_UNIT if code else 1))
            if code == 0 and s.standing:
                if not s.healthy:
                    s.ended = t[row]
                s.healthy += 1
                least = to_clear[s.standing]
                if s.healthy >= min(max(s.faulty // 2, least), 3 * least):
                    s.standing = s.healthy = s.faulty = 0
                    events.append((row, subject, 0, s.ended))
            standing[row, subject] = s.standing
    return standing, events
