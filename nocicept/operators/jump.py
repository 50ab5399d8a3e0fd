"""Finds readings that move as no joint can.

In one sample a joint can follow the drive, keep its own speed, or stop. The surprise is how far
a reading lies outside all three. It owes almost nothing to the model's error, which changes
slowly, so it stays small on unfamiliar motion and in contact. A surprise that lasts is a jump.

>>> expected = np.linspace(0, 0.3, 30)[:, None]
>>> readings = expected + 0.1 * (np.arange(30) >= 10)[:, None]
>>> rows, steps, one = np.zeros(30, int), np.r_[0, np.ones(29, int)], np.ones(1)
>>> found = jump(new_state(1, 1), rows, steps, readings, expected, 0 * expected,
...              one, 0.005 * one, 0 * one, 5)
>>> found.age[9:16, 0], found.size[14].round(2)
(array([0, 1, 2, 3, 4, 5, 0]), array([0.1]))
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from nocicept.contract import Array

GATE = 3.0
"""The surprise at which a possible jump is first watched."""
_HELD = 2.0
_LASTS = 0.35
_ACTIVITY_DECAY = 0.9
_LEAST_POSITION_GAIN = 0.4
_DOUBT_SHARE = 0.1


class Jumps(NamedTuple):
    surprise: Array
    """In units of the joint's usual surprise at this activity."""
    roughness: Array
    """How far the reading is from any smooth path, in the same units. A jump counts once."""
    activity: Array
    """The largest recent step of the expected value."""
    age: Array
    """How many samples a possible jump has lasted, or 0."""
    score: Array
    size: Array
    error_before: Array


def new_state(robots: int, joints: int) -> Array:
    trackers = ("error", "position", "speed", "expected", "activity", "reading")
    watched = ("first", "total", "capped_total")
    numbers = [(name, "f8") for name in trackers + watched]
    return np.zeros((robots, joints), [*numbers, ("age", "i8"), ("tracking", "?")])


@njit(cache=True)
def jump(
    state: Array,
    robots: Array,
    steps: Array,
    readings: Array,
    expected: Array,
    doubts: Array,
    gains: Array,
    at_rest: Array,
    per_activity: Array,
    lasting: int,
) -> Jumps:
    """`gains` smooth noisy sensors; the usual surprise is `at_rest + per_activity × activity`."""
    shape = readings.shape
    out = Jumps(
        np.zeros(shape),
        np.zeros(shape),
        np.zeros(shape),
        np.zeros(shape, np.int64),
        np.zeros(shape),
        np.zeros(shape),
        np.zeros(shape),
    )
    for row in range(shape[0]):
        for joint in range(shape[1]):
            s, gain = state[robots[row], joint], gains[joint]
            reading, model = readings[row, joint], expected[row, joint]
            if steps[row] == 0 or math.isnan(reading):
                s.tracking = False
            if math.isnan(reading):
                continue
            if not s.tracking:
                s.error, s.position, s.expected = reading - model, reading, model
                s.reading, s.speed, s.activity = reading, 0.0, 0.0
                s.age, s.tracking = 0, True
            elapsed = max(steps[row], 1)
            driven, step = model - s.expected, reading - s.reading
            s.activity = max(abs(driven) / elapsed, s.activity * _ACTIVITY_DECAY)
            usual = at_rest[joint] + per_activity[joint] * s.activity
            # Unfamiliar motion changes the error fast, and a smoothed tracker falls behind it.
            doubt = _DOUBT_SHARE * doubts[row, joint]
            usual = usual * math.sqrt(elapsed) + max(min(doubt, s.activity / 2) / gain, doubt / 10)

            followed, coasted = model + s.error, s.position + s.speed * (elapsed + s.age)
            surprise = _beyond(reading, followed, coasted, s.position) / usual
            lurch = _beyond(step, driven, s.speed * elapsed, 0.0)
            rough = min(abs(lurch), abs(reading - followed))
            if abs(s.error) > _HELD * usual:
                rough = min(rough, abs(reading - s.position))
            out.surprise[row, joint], out.roughness[row, joint] = surprise, rough / usual
            out.activity[row, joint] = s.activity
            s.expected, s.reading = model, reading

            if s.age:
                # A joint that jumped backwards soon moves on past its old position. Only a quiet
                # sensor can show that apart from an outlier followed by contact.
                carried = gain**2 * (reading - followed) / usual
                surprise = carried if carried / s.first > surprise / s.first else surprise
                if s.age == 1 and gain > 0.5 and lurch / s.first > usual / 2:
                    # On a quiet sensor, a second step like the first is a joint setting off.
                    s.error += gain * (reading - followed)
                    s.position += gain * (reading - s.position)
                    s.speed += gain * (step / elapsed - s.speed)
                    s.age, out.surprise[row, joint] = 0, 0.0
                    continue
                if surprise / s.first < _LASTS:
                    s.age, surprise = 0, out.surprise[row, joint]
            if not s.age and abs(surprise) > GATE:
                s.first, s.total, s.capped_total = surprise, 0.0, 0.0
            elif not s.age:
                move = max(gain, _LEAST_POSITION_GAIN) * (reading - s.position)
                # An outlier that happens to be where the drive points must not drag the position.
                most = abs(s.speed) * elapsed + gain * 2 * GATE * usual + gain**2 * abs(move)
                move = min(max(move, -most), most)
                s.speed += gain * (move / elapsed - s.speed)
                s.position += move
                s.error += gain * (reading - followed)
                continue
            s.age += 1
            s.total += reading - followed
            # A true jump is all there in its first sample, so later growth does not count.
            s.capped_total += min(abs(surprise), abs(s.first))
            out.age[row, joint], out.score[row, joint] = s.age, s.capped_total / s.age
            out.size[row, joint], out.error_before[row, joint] = s.total / s.age, s.error
            if s.age == lasting:
                s.error += gain * (reading - followed) + (1 - gain) * s.total / s.age
                s.position, s.age = reading, 0
    return out


@njit(cache=True)
def _beyond(value: float, a: float, b: float, c: float) -> float:
    return value - min(max(value, min(a, b, c)), max(a, b, c))
