"""Tells a joint that something holds back from a sensor that reads wrong.

An object can only stop a joint short. So error that has built up since the joint last moved
freely is put down to contact, for as long as the joint stays well short of where it was sent.
The error that it had while it was free is what remains unexplained.

>>> expected = np.linspace(0, 1, 50)[:, None]
>>> def unexplained(readings):
...     rows, afresh, sigmas = np.zeros(50, int), expected == 0, np.full((50, 1), 0.01)
...     found = contact(new_state(1, 1), rows, afresh, readings, expected, sigmas, 0.01)
...     return round(found[-1, 0])
>>> unexplained(np.minimum(expected, 0.5)), unexplained(expected - 0.1)
(1, 10)
"""

import math

import numpy as np
from numba import njit

from nocicept.contract import Array

_AGREES = 2.0
_MOST_PROGRESS = 0.75
"""How much of the drive's travel a soft object lets through."""
_MOST_RECOIL = 0.15
_RECOVERING = 0.7
_RECOVERY_SECONDS = 1.0
_TOLERANCE = 3.5
_FREE_SAMPLES = 2


def new_state(robots: int, joints: int) -> Array:
    numbers = [(name, "f8") for name in ("free_reading", "free_error", "free_z", "deepest")]
    recent = [("readings", "f8", 5), ("expected", "f8", 3)]
    return np.zeros((robots, joints), [*numbers, *recent, ("free_for", "i8"), ("anchored", "?")])


@njit(cache=True)
def contact(
    state: Array,
    robots: Array,
    afresh: Array,
    readings: Array,
    expected: Array,
    sigmas: Array,
    period: float,
) -> Array:
    """Returns the size of the error that contact cannot explain, in sigmas.

    `afresh` marks where a joint's past says nothing: a new run, or a reading known to be false.
    """
    unexplained = np.zeros(readings.shape)
    fade = math.exp(-period / _RECOVERY_SECONDS)
    for row in range(len(readings)):
        for joint in range(readings.shape[1]):
            s, sigma, at = state[robots[row], joint], sigmas[row, joint], (row, joint)
            if afresh[at]:
                s.anchored = False
            if math.isnan(readings[at]):
                continue
            r, e = s.readings, s.expected
            if not s.anchored:
                # An object may already be in hand, and pressed in a little.
                s.free_reading = readings[at] + _MOST_RECOIL * (readings[at] - expected[at])
                s.free_error = s.free_z = s.deepest = 0.0
                r[:], e[:], s.free_for, s.anchored = readings[at], expected[at], 0, True
            r[0], r[1], r[2], r[3], r[4] = r[1], r[2], r[3], r[4], readings[at]
            e[0], e[1], e[2] = e[1], e[2], expected[at]
            # The median of five shrugs off outliers, and lags by two samples.
            reading, model = _median(r[0], r[1], r[2], r[3], r[4]), e[0]
            error = reading - model

            sent = model + s.free_error - s.free_reading
            progress = (reading - s.free_reading) * math.copysign(1, sent)
            slack = _TOLERANCE * sigma
            s.deepest = max(s.deepest * fade, abs(error - s.free_error))
            # Just off an object, a joint catches up, overshoots and takes up its slack.
            recovering = abs(error - s.free_error) < _RECOVERING * s.deepest
            recoiled = progress < -slack - _MOST_RECOIL * max(abs(sent), s.deepest)
            kept_up = progress > slack + _MOST_PROGRESS * abs(sent)
            s.free_for = s.free_for + 1 if (recoiled or kept_up) and not recovering else 0
            resting = s.free_z > _AGREES and abs(sent) < sigma
            if abs(error) < _AGREES * sigma or s.free_for >= _FREE_SAMPLES or resting:
                s.free_reading, s.free_error = reading, error
                s.free_z = abs(error) / sigma
            unexplained[at] = min(abs(error) / sigma, s.free_z)
    return unexplained


@njit(cache=True)
def _median(a: float, b: float, c: float, d: float, e: float) -> float:
    low, high = max(min(a, b), min(c, d)), min(max(a, b), max(c, d))
    return max(min(low, high), min(max(low, high), e))
