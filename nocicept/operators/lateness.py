"""Finds a reading that is right, but late.

One cumulative sum for each band of delays adds up how much better the past explains the reading
than the present does. A joint at rest is evidence of nothing, so the sums hold through pauses.
A stalled joint also reads as the past did, so only a reading that keeps pace adds.

>>> expected = np.sin(np.arange(300) / 30)[:, None]
>>> rows, steps, delays = np.zeros(300, int), np.r_[0, np.ones(299, int)], delays_for(0.01)
>>> score, delay = lateness(new_state(1, 1, delays), rows, steps, expected == 0,
...                         np.roll(expected, 20), expected, np.full((300, 1), 0.01), delays,
...                         np.array([4.0]), np.array([50.0]))
>>> score[-1], delay[-1]
(array([50.]), array([20.]))
"""

import math

import numpy as np
from numba import njit

from nocicept.contract import Array

_DELAY_SECONDS = (0.04, 0.07, 0.11, 0.16, 0.24, 0.36, 0.55)
_MOST_SAMPLES = 128
_NEAR_GAIN, _FAR_GAIN = 0.5, 0.2
_MOVING = 0.2
"""In sigmas a sample."""
_KEEPS_UP = 0.5
_CREEP = 0.15
_NEITHER = 0.2
_REFUTES = 4.0
_AGAINST = 3.0
"""How much more a sample that fits the present counts than one that fits the past."""


def delays_for(period: float) -> Array:
    """The edges of the bands, in samples."""
    edges = np.clip(np.round(np.array(_DELAY_SECONDS) / period), 2, _MOST_SAMPLES).astype(int)
    return np.unique(np.r_[edges, edges[0] + 1 if edges[0] == edges[-1] else edges[0]])


def new_state(robots: int, joints: int, delays: Array) -> Array:
    arrays = [("past", "f4", (delays[-1] + 1,)), ("totals", "f8", (len(delays) - 1,))]
    return np.zeros((robots, joints), [*arrays, ("near", "f8"), ("far", "f8"), ("head", "i8")])


def lateness(
    state: Array,
    robots: Array,
    steps: Array,
    afresh: Array,
    readings: Array,
    expected: Array,
    sigmas: Array,
    delays: Array,
    misfits: Array,
    ceilings: Array,
) -> tuple[Array, Array]:
    """Returns the largest sum, held under `ceilings`, and the middle of its band in samples.

    Load and friction also make a joint lag. `misfits` is the error, in sigmas, that they cannot
    account for: much less counts for nothing, and more for no more.
    """
    # The record's size depends on the rate, so it goes in field by field. See `operators`.
    fields = (state[name] for name in ("past", "totals", "near", "far", "head"))
    signals = afresh, readings, expected, sigmas
    return _lateness(*fields, robots, steps, *signals, delays, misfits, ceilings)  # type: ignore[call-arg]


@njit(cache=True)
def _lateness(
    pasts: Array,
    all_totals: Array,
    nears: Array,
    fars: Array,
    heads: Array,
    robots: Array,
    steps: Array,
    afresh: Array,
    readings: Array,
    expected: Array,
    sigmas: Array,
    delays: Array,
    misfits: Array,
    ceilings: Array,
) -> tuple[Array, Array]:
    scores, found = np.zeros(readings.shape), np.zeros(readings.shape)
    length = delays[-1] + 1
    for row in range(len(readings)):
        for joint in range(readings.shape[1]):
            at, sigma = (robots[row], joint), sigmas[row, joint]
            reading, model = readings[row, joint], expected[row, joint]
            past, totals, head = pasts[at], all_totals[at], heads[at]
            if steps[row] == 0:
                past[:] = model
            if afresh[row, joint]:
                totals[:] = 0
                nears[at] = fars[at] = model if math.isnan(reading) else reading
            for _ in range(steps[row]):
                head = head + 1 if head + 1 < length else 0
                past[head] = model
            heads[at] = head
            if math.isnan(reading):
                continue
            nears[at] += _NEAR_GAIN * (reading - nears[at])
            fars[at] += _FAR_GAIN * (reading - fars[at])
            speed = abs(nears[at] - fars[at]) / (1 / _FAR_GAIN - 1 / _NEAR_GAIN)
            least = max(_MOVING * sigma, _KEEPS_UP * speed)
            speed_now = abs(model - past[head - delays[0]]) / delays[0]
            now, clear = abs(reading - model) / sigma, misfits[joint]
            for band in range(len(totals)):
                # Negative indices wrap round the ring.
                one, other = past[head - delays[band]], past[head - delays[band + 1]]
                then = max(0.0, min(one, other) - reading, reading - max(one, other)) / sigma
                speed_then = abs(one - other) / (delays[band + 1] - delays[band])
                keeps_pace = min(speed, speed_then) > max(least, _KEEPS_UP * speed_then)
                keeps_pace &= speed > _CREEP * speed_now
                if then > min(now, clear):
                    against = _AGAINST * (_cost(then, _REFUTES) - _cost(now, _REFUTES))
                    against = max(against, _NEITHER * (then > _REFUTES))
                    totals[band] = max(0.0, totals[band] - against)
                elif keeps_pace and _cost(now, clear) > 0.5:
                    evidence = _cost(now, clear) - _cost(then, clear)
                    totals[band] = min(totals[band] + evidence, ceilings[joint])
                if totals[band] > scores[row, joint]:
                    scores[row, joint] = totals[band]
                    found[row, joint] = (delays[band] + delays[band + 1]) / 2
    return scores, found


@njit(cache=True)
def _cost(misfit: float, most: float) -> float:
    return min(misfit / most, 1.0) ** 2
