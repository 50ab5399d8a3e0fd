"""How each reading moves: its speed, whether it rests, and how abruptly it came to rest.

A dead sensor, a broken link and an operator's pause all end in a still reading, and differ in how
it got there. So the peaks of its differences fade only while it moves, and an hour's rest looks
like its first seconds. A median of five goes first, which drops spikes and keeps jumps.

>>> readings = np.r_[np.ones(50), np.zeros(5000)][:, None]
>>> steps = np.minimum(np.arange(5050), 1)
>>> noise = np.full(1, 0.01)
>>> _, found = motion(new_state(1, 1), np.zeros(5050, int), steps, readings, noise, noise, 0.02)
>>> jump = found[:, 0, FEATURES.index("jump")]
>>> bool(jump[40] < 0.1 and jump[500] > 10 and jump[-1] == jump[500])
True
"""

import math

import numpy as np
from numba import njit

from nocicept.contract import Array

FEATURES = (
    "speed",
    "slow speed",
    "distance from zero",
    "repeats",
    "at zero",
    "near zero",
    "rest",
    "never moved",
    "roughness",
    "jump",
    "peak speed",
    "peak acceleration",
    "peak jerk",
    "peak slow jerk",
    "jump to zero",
    "fall to zero",
    "rush to zero",
    "centred on zero",
)
TICK_SECONDS = 0.1
"""The unit of the features that are times."""
_COUNT, _PEAKS = len(FEATURES), 5
_FAST_SECONDS, _SLOW_SECONDS, _FADE_SECONDS = 0.03, 0.07, 0.4
_LONGEST_SECONDS, _SETTLED_SECONDS = 2.0, 0.2
_STILL = 2.5
"""How far a resting reading's smoothed value may stray, in units of its noise."""


def new_state(robots: int, signals: int) -> Array:
    vectors = [("raw", "f8", 4), ("fast", "f8", 4), ("slow", "f8", 4), ("peaks", "f8", _PEAKS)]
    numbers = ["clean", "change", "anchor", "moved", "roughness", "fell"]
    numbers += ["rest", "repeats", "at_zero", "near_zero", "centred"]
    return np.zeros((robots, signals), [*vectors, *((name, "f8") for name in numbers)])


@njit(cache=True, error_model="numpy")
def motion(
    state: Array,
    robots: Array,
    steps: Array,
    readings: Array,
    noise: Array,
    near: Array,
    period: float,
) -> tuple[Array, Array]:
    """Returns the readings without spikes, and FEATURES for each, in units of its `noise`.

    Within `near` of 0 is near zero. A missing reading is held, and missing rows are interpolated.
    """
    rows, signals = readings.shape
    clean, found = np.empty((rows, signals)), np.empty((rows, signals, _COUNT), np.float32)
    fast, slow = 1 - math.exp(-period / _FAST_SECONDS), 1 - math.exp(-period / _SLOW_SECONDS)
    fade = math.exp(-period / _FADE_SECONDS)
    for row in range(rows):
        for j in range(signals):
            s, x, unit = state[robots[row], j], readings[row, j], 1 / noise[j]
            if math.isnan(x):
                x = s.raw[0] if steps[row] else 0.0
            if not steps[row]:
                _start(s, x)
            for left in range(steps[row], 0, -1):
                between = x if left == 1 else s.raw[0] + (x - s.raw[0]) / left
                _update(s, between, _STILL * noise[j], near[j], period, fast, slow, fade)
            clean[row, j], out = s.clean, found[row, j]
            out[0] = abs(s.fast[1] - s.fast[2]) * unit
            out[1] = abs(s.slow[1] - s.slow[3]) * unit * 4
            out[2] = abs(s.anchor) * unit * 6
            out[3] = s.repeats / TICK_SECONDS
            out[4] = s.at_zero / TICK_SECONDS
            out[5] = s.near_zero / TICK_SECONDS / 4
            out[6] = s.rest / TICK_SECONDS
            out[7] = 1 - s.moved
            out[8] = s.roughness * unit * 4
            for k in range(_PEAKS):
                out[9 + k] = s.peaks[k] * unit
            out[14] = s.fell * unit
            landed = min(1.0, s.near_zero / _SETTLED_SECONDS / 2)
            out[15], out[16] = out[11] * landed, out[10] * landed
            out[17] = s.centred / TICK_SECONDS
    return clean, found


@njit(cache=True, inline="always")
def _start(s: np.record, x: float) -> None:
    s.raw[:], s.fast[:], s.slow[:], s.peaks[:] = x, x, x, 0
    s.clean = s.anchor = x
    s.change = s.moved = s.roughness = s.fell = 0
    s.rest = s.repeats = s.at_zero = s.near_zero = s.centred = 0


@njit(cache=True, error_model="numpy", inline="always")
def _update(
    s: np.record,
    x: float,
    still: float,
    near: float,
    period: float,
    fast: float,
    slow: float,
    fade: float,
) -> None:
    a, b, c, d = s.raw[0], s.raw[1], s.raw[2], s.raw[3]
    s.raw[0], s.raw[1], s.raw[2], s.raw[3] = x, a, b, c
    low, high = max(min(a, b), min(c, d)), min(max(a, b), max(c, d))
    median = max(min(low, high), min(max(low, high), x))
    s.repeats = min(s.repeats + period, _LONGEST_SECONDS) if x == a else 0.0
    s.at_zero = min(s.at_zero + period, _LONGEST_SECONDS) if x == 0 else 0.0
    s.roughness += slow / 6 * (abs(x - 2 * a + b) - s.roughness)

    jump = abs(median - s.clean - s.change)
    # Only a break in position counts as a fall. A ramp that stops dead at 0 breaks its speed alone.
    fell = abs(s.clean) - abs(median) - 1.5 * abs(s.change)
    s.fell = max(s.fell, fell) if abs(s.slow[1]) < near or abs(median) < near else 0.0
    s.change, s.clean = median - s.clean, median
    for k in range(4):
        s.fast[k] += fast * ((s.fast[k - 1] if k else median) - s.fast[k])
        s.slow[k] += slow * ((s.slow[k - 1] if k else median) - s.slow[k])

    if abs(s.fast[3] - s.anchor) > still:
        s.anchor, s.rest, s.moved = s.fast[3], 0.0, 1.0
    else:
        s.rest = min(s.rest + period, _LONGEST_SECONDS)
        s.anchor += (s.fast[3] - s.anchor) * min(1.0, period / s.rest)
    if abs(s.slow[1]) < near:
        s.near_zero = min(s.near_zero + period, 2 * _LONGEST_SECONDS)
    else:
        s.near_zero *= 1 - slow
    # Noise about a dead sensor's 0 averages out more exactly than a hand can hold a joint there.
    if abs(s.anchor) < still / math.sqrt(1 + s.rest / period):
        s.centred = min(s.centred + period, 3 * _LONGEST_SECONDS)
    else:
        s.centred *= fade
    kept = fade if s.rest < _SETTLED_SECONDS and abs(s.slow[1]) >= near else 1.0
    f, g = s.fast, s.slow
    now = (
        jump,
        abs(f[1] - f[2]),
        2 * abs(f[0] - 2 * f[1] + f[2]),
        2 * abs(f[0] - 3 * f[1] + 3 * f[2] - f[3]),
        4 * abs(g[0] - 3 * g[1] + 3 * g[2] - g[3]),
    )
    for k in range(_PEAKS):
        s.peaks[k] = max(s.peaks[k] * kept, now[k])
