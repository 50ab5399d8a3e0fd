"""Sets each joint's error model and thresholds, from runs that the network has not seen."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import minimum_filter1d
from scipy.signal import lfilter

from nocicept.contract import Array
from nocicept.flows.hand.expectation import Expected
from nocicept.flows.hand.scoring import Scorer
from nocicept.flows.hand.settings import LATE_MISFIT
from nocicept.operators import jump, linear, sensors, tail

_BLOCK_SECONDS = 1.0
_LEAST = {
    "level": (4.7, 14.0),
    "trapped": (8.0, 14.0),
    "offset": (3.0, 4.5),
    "jump": (3.75, 7.0),
    "noise": (7.0, 14.0),
    "frozen": (6.0, 8.0),
    "late": (8.0, 25.0),
}
"""The lowest thresholds, however tidy the data: for a joint whose error is all sensor noise, and
for one whose error is all the model's. Noise averages out and tomorrow's is like today's."""
_LEAST_STEP = 1.5
"""In sigmas. A smaller jump could never be told from the model's error again."""
_NEVER = 1e9
_GAINS = (0.15, 0.25, 0.4, 0.6, 0.8, 1.0)
_TAIL = 4
_CONTACT_MARGIN = 61
_FITTED_ROWS = 30_000
_CHUNK = 50_000


class HeldOut(NamedTuple):
    readings: Array
    steps: Array
    expected: Expected
    judged: Array
    """The rows past warm-up."""
    moving: Array
    tendons: Array


def calibrate(
    data: HeldOut, floor: Array, grippers: Array, period: float, false_incidents_per_day: float
) -> dict[str, Any]:
    """`floor` is each joint's resolution."""
    count = data.readings.shape[1]
    activity = _activity(data)
    flickers = _flickers(data.readings, activity)
    fitted = [_error_model(data, activity[:, j], j, floor[j], flickers[j]) for j in range(count)]
    joints = {name: np.array([each[name] for each in fitted]) for name in fitted[0]}
    modelled = 1 - flickers * np.minimum(joints["at_rest"] / joints["sigma"], 1) ** 2
    joints["misfit"] = np.interp(modelled, (0, 1), LATE_MISFIT)
    stored = {name: values.tolist() for name, values in (joints | {"gripper": grippers}).items()}
    ranges = {
        name: [each.min(0).tolist(), each.max(0).tolist()]
        for name, each in (("tendons", data.tendons), ("joints", data.readings))
    }
    unbounded = {name: [_NEVER] * count for name in _LEAST}
    calibration = {"joints": stored, "ranges": ranges, "thresholds": unbounded}
    scorer = Scorer(calibration, period)
    step = _LEAST_STEP * joints["sigma"]
    peaks = _healthy_peaks(
        data, scorer, step, joints["gain"], max(1, round(_BLOCK_SECONDS / period))
    )

    # The budget is shared evenly among the joints and their tests.
    chance = false_incidents_per_day * _BLOCK_SECONDS / 86_400 / (count * len(_LEAST))
    thresholds = {
        name: np.maximum(tail.threshold(peaks[name], chance), np.interp(modelled, (0, 1), least))
        for name, least in _LEAST.items()
    }
    # A spike alone raises no incident, so the worst healthy outlier is bar enough.
    thresholds["spike"] = peaks["spike"].max(0)
    thresholds["step"] = step
    # A gripper's driver may well hold its last value on an object or at its end stop.
    thresholds["repeats"] = np.where(
        flickers & ~grippers, scorer.lasting + 3 * peaks["repeats"].max(0), _NEVER
    )
    return calibration | {"thresholds": {k: v.tolist() for k, v in thresholds.items()}}


def _in_chunks(data: HeldOut) -> Iterator[tuple[Array, Array, Array, Expected, Array]]:
    """Robots, steps, readings, expectation and `judged`, a few at a time to bound memory."""
    for start in range(0, len(data.steps), _CHUNK):
        rows = slice(start, start + _CHUNK)
        steps, expected = data.steps[rows], Expected(*(each[rows] for each in data.expected))
        yield np.zeros_like(steps), steps, data.readings[rows], expected, data.judged[rows]


def _healthy_peaks(
    data: HeldOut, scorer: Scorer, step: Array, gain: Array, block: int
) -> dict[str, Array]:
    state, peaks = scorer.new_state(1), defaultdict(list)
    for robots, steps, readings, expected, judged in _in_chunks(data):
        scores, surprise = scorer.step(state, robots, steps, readings, expected)
        away = np.abs(scores.error_before + scores.jump_size) > np.abs(scores.error_before)
        spikes = scores.jump * (away & (np.abs(scores.jump_size) > step))
        # Where noise is slight, any one surprise could have lasted. That fills in a sparse tail.
        could_have = np.abs(surprise) * gain**2 * (scores.jump_age == 0)
        triggers = {
            "level": np.minimum(scores.level, scores.unexplained),
            "trapped": scores.level * scores.trapped,
            "offset": scores.offset,
            "jump": np.maximum(spikes * (scores.jump_age == scorer.lasting), could_have),
            "noise": scores.noise,
            "frozen": scores.frozen,
            "late": scores.late,
            "spike": spikes,
            "repeats": scores.repeats,
        }
        for name, score in triggers.items():
            peaks[name].append(tail.block_peaks(score[judged], block))
    return {name: np.concatenate(parts) for name, parts in peaks.items()}


def _activity(data: HeldOut) -> Array:
    ones = np.ones(data.readings.shape[1])
    state = jump.new_state(1, len(ones))
    parts = (
        jump.jump(state, robots, steps, readings, model.joints, model.doubt, ones, ones, ones, 1)
        for robots, steps, readings, model, _ in _in_chunks(data)
    )
    return np.concatenate([part.activity for part in parts])


def _error_model(
    data: HeldOut, activity: Array, joint: int, floor: float, flickers: bool
) -> dict[str, float]:
    """How large one joint's error is when it is free, and how much it changes in a sample."""
    errors = data.readings[:, joint] - data.expected.joints[:, joint]
    moving = data.moving[:, joint]
    free = moving | (np.abs(errors) <= linear.HELD_SPREADS * linear.robust_spread(errors[moving]))
    # Its arrival at an object and its departure are not free motion either.
    clear = data.judged & minimum_filter1d(free, _CONTACT_MARGIN)
    rows = np.flatnonzero(clear if clear.mean() > 0.2 else data.judged & free)[
        :: 1 + len(errors) // _FITTED_ROWS
    ]
    deviation = data.expected.deviation[rows, joint]
    least, weight = _fit_spread(errors[rows], deviation, floor, np.hypot)
    changes = {
        g: lfilter([1, -1], [1, g - 1], errors)[rows] for g in (_GAINS if flickers else [1.0])
    }
    gain = min(changes, key=lambda g: np.median(np.abs(changes[g])) + np.abs(changes[g]).mean())
    at_rest, per_activity = _fit_spread(changes[gain], activity[rows], floor, np.add)
    return {
        "sigma": float(np.median(np.hypot(least, weight * deviation))),
        "least_sigma": least,
        "deviation_weight": weight,
        "gain": gain,
        "at_rest": at_rest,
        "per_activity": per_activity,
    }


def _fit_spread(values: Array, cause: Array, floor: float, combine: Any) -> tuple[float, float]:
    """The likeliest (a, b) for a standard deviation of `combine(a, b × cause)`."""
    # A Student's t of scale 1 has this standard deviation, and this much more than its bulk.
    unit, beyond_bulk = np.sqrt(_TAIL / (_TAIL - 2)), 1.25
    candidates = []
    for ratio in np.array([0, 0.1, 0.25, 0.5, 1, 2]) / (cause.mean() + 1e-300):
        shape = combine(1, ratio * cause)
        constant = max(float(linear.robust_spread(values / shape)) * beyond_bulk, floor)
        scale = constant * shape / unit
        misfit = (_TAIL + 1) / 2 * np.log1p((values / scale) ** 2 / _TAIL) + np.log(scale)
        candidates.append((misfit.mean(), constant, ratio * constant))
    return min(candidates)[1:]


def _flickers(readings: Array, activity: Array) -> Array:
    """Which sensors are noisy even at rest. Those need smoothing, and never repeat for long."""
    return sensors.zigzags(readings, activity <= np.quantile(activity, 0.3, axis=0)) > 0.4
