"""Tells a joint that something holds back from a sensor that reads wrong.

An object can only stop a joint short. So error that has built up since the joint last moved
freely is put down to contact, for as long as the joint stays well short of where it was sent.
The error that it had while it was free is what remains unexplained.

Nor can an object hold a joint on both sides. One that is short one way and then the other, with
no free stride between, is trapped: its sensor no longer follows it.

>>> expected = np.linspace(0, 1, 50)[:, None]
>>> def unexplained(readings):
...     rows, afresh, sigmas = np.zeros(50, int), expected == 0, np.full((50, 1), 0.01)
...     found = contact(new_state(1, 1), rows, afresh, readings, expected, sigmas,
...                     np.array([[0.0], [1.0]]), 0.01)
...     return round(found[0][-1, 0])
>>> unexplained(np.minimum(expected, 0.5)), unexplained(expected - 0.1)
(1, 10)
"""

import math
from typing import Any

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
_STRIDE = 8.0
_PRESSED = 8.0


def new_state(robots: int, joints: int) -> Array:
    numbers = [(name, "f8") for name in ("free_reading", "free_error", "free_z", "deepest")]
    numbers += [(name, "f8") for name in ("stride_reading", "stride_model", "heading", "pressed")]
    flags = [("anchored", "?"), ("trapped", "?")]
    recent = [("readings", "f8", 5), ("expected", "f8", 3)]
    return np.zeros((robots, joints), [*numbers, *recent, *flags, ("free_for", "i8")])


@njit(cache=True)
def contact(
    state: Array,
    robots: Array,
    afresh: Array,
    readings: Array,
    expected: Array,
    sigmas: Array,
    reach: Array,
    period: float,
) -> tuple[Array, Array]:
    """Returns the size of the error that contact cannot explain, in sigmas, and who is trapped.

    `afresh` marks where a joint's past says nothing: a new run, or a reading known to be false.
    `reach` holds each joint's lowest and highest healthy reading.
    """
    unexplained = np.zeros(readings.shape)
    trapped = np.zeros(readings.shape, np.bool_)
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
                s.free_error = s.deepest = s.heading = s.pressed = 0.0
                s.stride_reading, s.stride_model, s.trapped = readings[at], expected[at], False
                # But not in a place that neither the joint nor its drive has ever been.
                low, high = min(reach[0, joint], expected[at]), max(reach[1, joint], expected[at])
                s.free_z = max(0.0, low - readings[at], readings[at] - high) / sigma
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
            free = _turned_freely(s, reading, model, sigma) or s.free_for >= _FREE_SAMPLES
            if abs(error) < _AGREES * sigma or free:
                s.free_reading, s.free_error = reading, error
                s.free_z = abs(error) / sigma
            elif s.free_z > _AGREES and abs(sent) < sigma:
                # The drive has not moved since, so nothing can have pressed the error in.
                s.free_z = abs(error) / sigma
            if abs(error) / sigma > s.free_z + _PRESSED:
                s.trapped |= s.pressed * error < 0
                s.pressed = error
            unexplained[at], trapped[at] = min(abs(error) / sigma, s.free_z), s.trapped
    return unexplained, trapped


@njit(cache=True)
def _turned_freely(s: Any, reading: float, model: float, sigma: float) -> bool:
    """Whether the joint has just matched a stride of its drive one way, and the next the other."""
    moved, sent = reading - s.stride_reading, model - s.stride_model
    if max(abs(moved), abs(sent)) < _STRIDE * sigma:
        return False
    s.stride_reading, s.stride_model = reading, model
    if abs(moved) > _MOST_PROGRESS * abs(sent):
        s.pressed, s.trapped = 0.0, False
    before = s.heading
    s.heading = sent if abs(moved - sent) < (1 - _MOST_PROGRESS) * abs(sent) else 0.0
    return before * s.heading < 0


@njit(cache=True)
def _median(a: float, b: float, c: float, d: float, e: float) -> float:
    low, high = max(min(a, b), min(c, d)), min(max(a, b), max(c, d))
    return max(min(low, high), min(max(low, high), e))
