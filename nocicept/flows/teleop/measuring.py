"""Measures an arm from its healthy runs."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter, minimum_filter1d
from scipy.signal import savgol_filter

from nocicept.contract import Array, InputError, Samples
from nocicept.flows.teleop.arm import Arm, signals_of
from nocicept.flows.teleop.settings import WARM_UP_SECONDS
from nocicept.operators import linear, motion, response, runs, sensors, tracking

_GRAIN_QUANTILES = (np.arange(200) + 0.5) / 200
_MOST_ROWS, _STRETCH = 60_000, 1000
_LEAST_REACH = 0.25
"""An idle joint is taken to be able to move this share of what a typical one does."""
_NOISE_IN_ERROR = 0.55
"""The error at rest that noise alone would give, in standard deviations of that noise."""
_FLICKERS = 0.15
_IDLE, _UNPROVEN, _NO_LIMIT = 0.1, 2.0, 100.0
_TYPICAL_LAG = 0.05
_LEAST_TOLERANCE, _LEAST_PER_SPEED = 0.003, 0.015
"""As a share of a joint's range, and in seconds."""


def measure(given: Sequence[Samples], grippers: Array, period: float) -> Arm:
    healthy = runs.join(runs.spread_over(given, _MOST_ROWS, _STRETCH))
    signals, steps, joints = signals_of(healthy), healthy.steps, healthy.values["joints"].shape[1]
    state, ones = motion.new_state(1, signals.shape[1]), np.ones(signals.shape[1])
    clean, _ = motion.motion(state, steps * 0, steps, signals, ones, ones, period)
    low, high = np.quantile(clean, [0.002, 0.998], axis=0)
    if not (high > low)[:joints].any():
        raise InputError("the follower hardly moves in these recordings. Record the arm at work")
    spans = (high - low).reshape(-1, joints)
    typical = np.array([[np.median(each[each > 0]) if each.any() else 1.0] for each in spans])
    reach = np.maximum(spans, _LEAST_REACH * typical).ravel()
    resting, count = _resting(signals, steps, period), sensors.one_count(signals)
    grain = np.column_stack([*map(_grain, signals.T, resting.T)])
    noise = np.maximum(1.1 * linear.robust_spread(grain), 0.5 * sensors.resolution(clean))

    follower = expected = clean[:, :joints].copy()
    # A joint that never moved shows nothing of how it answers, so it is taken to be like the rest.
    idle = spans[0] < _IDLE * reach[:joints]
    fitted = response.typical(joints, _TYPICAL_LAG, np.inf)
    if "leader" in healthy.values:
        fitted = response.fit(clean[:, joints:], follower, steps, reach[:joints], period)
        for name in ("delay", "lag", "second_lag", "backlash") * (not idle.all()):
            fitted[name][idle] = np.median(fitted[name][~idle])
        fitted["speed"][idle] = _NO_LIMIT * reach[:joints][idle]
        expected = response.play(clean[:, joints:], follower, fitted, period, steps)
    # Where a joint rests within its backlash depends on the load, which the runs may not vary.
    least = np.maximum(
        np.maximum(_LEAST_TOLERANCE * reach, 1.5 * count)[:joints], fitted["backlash"] / 5
    )
    least_speed = np.maximum(0.03 * reach, 4 * noise)[:joints]
    tolerance = _tolerance(follower, expected, steps, least, least_speed, period)
    tolerance["at_rest"][idle] = _UNPROVEN * tolerance["at_rest"].max()
    tolerance["per_speed"][idle] = _UNPROVEN * tolerance["per_speed"].max()
    unexplained = tolerance["at_rest"] ** 2 - (_NOISE_IN_ERROR * noise[:joints]) ** 2
    slack = np.sqrt(np.maximum(unexplained, least**2))
    pace = _pace(follower, steps, reach[:joints], period)
    of_sensors = noise, count, grain, sensors.zigzags(signals, resting) > _FLICKERS
    return Arm(
        (low + high) / 2, reach, *of_sensors, fitted, tolerance, pace, slack, grippers, period
    )


def _resting(signals: Array, steps: Array, period: float) -> Array:
    """The rows at which each signal is at its calmest."""
    window, within_a_run = max(11, round(0.5 / period)), ~maximum_filter1d(steps == 0, 17)
    trend = np.column_stack([median_filter(signal, 15) for signal in signals.T])
    travel = maximum_filter1d(trend, window, 0) - minimum_filter1d(trend, window, 0)
    return (travel <= np.quantile(travel[within_a_run], 0.1, axis=0)) & within_a_run[:, None]


def _grain(signal: Array, resting: Array) -> Array:
    smooth = savgol_filter(median_filter(signal, 5), 11, 3)
    return np.quantile((signal - smooth)[resting], _GRAIN_QUANTILES)


def _pace(follower: Array, steps: Array, reach: Array, period: float) -> Array:
    span = max(1, round(0.1 / period))
    travel = np.abs(follower[span:] - follower[:-span])[runs.age(steps)[span:] >= span]
    paces = np.quantile(travel, 0.998, axis=0) / (span * period) / reach
    return np.maximum(paces, max(np.median(paces), 0.1)) * reach


def _tolerance(
    follower: Array, expected: Array, steps: Array, least: Array, least_speed: Array, period: float
) -> Array:
    """The usual error at rest and at speed."""
    made = np.zeros(len(least), tracking.TOLERANCE)
    made["at_rest"], made["least_speed"] = 1, least_speed
    state = tracking.new_state(1, len(least))
    found = tracking.tracking(state, steps * 0, steps, follower, expected, made, period)
    found = found[runs.age(steps) * period > WARM_UP_SECONDS]
    errors = found[..., tracking.FEATURES.index("size of error")]
    speeds = found[..., tracking.FEATURES.index("activity")] * least_speed
    for joint, (error, speed) in enumerate(zip(errors.T, speeds.T, strict=True)):
        slow, fast = speed <= np.quantile(speed, 0.4), speed >= np.quantile(speed, 0.8)
        made["at_rest"][joint] = at_rest = max(_usual(error[slow]), least[joint])
        per_speed = (_usual(error[fast]) - at_rest) / max(speed[fast].mean(), least_speed[joint])
        made["per_speed"][joint] = max(per_speed, _LEAST_PER_SPEED)
    return made


def _usual(errors: Array) -> float:
    """What four in five stay within, unless more than one in five are stalls and glitches."""
    half, most = np.quantile(errors, [0.5, 0.8])
    return min(most, 3 * half)
