"""How a follower's joint answers its command: a delay, two lags, a speed limit and backlash.

It runs free, so a faulty follower cannot pull its expectation along by more than the backlash.

>>> command = np.sin(np.arange(1500) / 25)[:, None] ** 3
>>> steps = np.minimum(np.arange(1500), 1)
>>> true = typical(1, lag=0.05, speed=9.0)
>>> true["gain"], true["delay"] = 2.0, 0.1
>>> joints = play(command, 2 * command[0], true, 0.02)
>>> fitted = fit(command, joints, steps, np.ones(1), 0.02)
>>> bool(np.abs(play(command, joints[0], fitted, 0.02) - joints).max() < 0.02)
True
"""

import math
from typing import Any

import numpy as np
from numba import njit

from nocicept.contract import Array

PARAMETERS = ("gain", "offset", "delay", "lag", "second_lag", "speed", "backlash")
RECORD = np.dtype([(name, "f8") for name in PARAMETERS])
LONGEST_DELAY = 1.0
_LONGEST_LAG = 1.0
_SMOOTH_SECONDS = 0.06
_CLEARLY = 0.8


def typical(joints: int, lag: float, speed: Array | float) -> Array:
    made = np.zeros(joints, RECORD)
    made["gain"], made["lag"], made["second_lag"], made["speed"] = 1, lag, lag / 2, speed
    return made


def trailing_seconds(response: Array) -> Array:
    """How far each joint runs behind a steadily moving command."""
    return response["delay"] + response["lag"] + response["second_lag"]


def new_state(robots: int, response: Array, period: float) -> Array:
    """For each joint: the motor's two stages, the shaft, and then the commands in flight."""
    return np.zeros((robots, len(response), 3 + int(response["delay"].max() / period) + 2))


@njit(cache=True, error_model="numpy")
def follow(
    state: Array,
    robots: Array,
    steps: Array,
    commands: Array,
    joints: Array,
    response: Array,
    period: float,
    forgiving: bool,
) -> Array:
    """The expected joints. `joints` gives the pose from which a run starts.

    If `forgiving`, it also places the shaft within its backlash, where any load may have put it.
    """
    expected = np.empty(commands.shape)
    for j, own in enumerate(response):
        first = 1 - math.exp(-period / max(own.lag, 1e-9))
        second = 1 - math.exp(-period / max(own.second_lag, 1e-9))
        late = int(own.delay / period)
        part, most, slack = own.delay / period - late, own.speed * period, own.backlash
        for row in range(len(commands)):
            s, aim = state[robots[row], j], own.gain * commands[row, j] + own.offset
            if not steps[row]:
                s[:3], s[3:] = joints[row, j], aim
            for left in range(steps[row], 0, -1):
                for k in range(4 + late, 3, -1):
                    s[k] = s[k - 1]
                s[3] += (aim - s[3]) / left
                s[0] += first * (s[3 + late] + part * (s[4 + late] - s[3 + late]) - s[0])
                s[1] += min(max(second * (s[0] - s[1]), -most), most)
                s[2] = min(max(joints[row, j] if forgiving else s[2], s[1] - slack), s[1] + slack)
            expected[row, j] = s[2]
    return expected


def play(
    commands: Array, start: Array, response: Array, period: float, steps: Array | None = None
) -> Array:
    """`follow` for one robot from scratch."""
    steps = np.minimum(np.arange(len(commands)), 1) if steps is None else steps
    starts = np.full(commands.shape, start, float)
    state, robots = new_state(1, response, period), np.zeros(len(steps), int)
    return follow(
        state, robots, steps, np.ascontiguousarray(commands), starts, response, period, False
    )


def fit(commands: Array, joints: Array, steps: Array, reach: Array, period: float) -> Array:
    """`reach` is each joint's range. Contact and glitches have little say."""
    columns = zip(commands.T, joints.T, reach, strict=True)
    fitted = [_fit_joint(u[:, None], y[:, None], steps, own, period) for u, y, own in columns]
    return np.concatenate(fitted)


def _fit_joint(command: Array, joint: Array, steps: Array, reach: float, period: float) -> Array:
    from scipy.ndimage import uniform_filter1d
    from scipy.optimize import least_squares

    # Smoothing keeps a noisy command from being mistaken for a small gain or a long lag.
    window = 1 + 2 * round(_SMOOTH_SECONDS / period)
    u, y = (uniform_filter1d(each[:, 0], window) for each in (command, joint))
    idle = np.ptp(y) < 0.1 * reach or not np.ptp(u)
    slope = 1.0 if idle else math.copysign(y.std() / u.std(), np.cov(u, y)[0, 1])
    centre = u.mean()
    pace = max(np.quantile(np.abs(np.diff(y)), 0.99) / period, 0.1 * reach)

    def response(x: Array) -> Array:
        gain, level, delay, lag, second_lag, slowness, backlash = x
        gain = slope * (1 if idle else gain)
        offset = y.mean() + level * reach - gain * centre
        return np.array(
            [(gain, offset, delay, lag, second_lag, pace / max(slowness, 1e-3), backlash * reach)],
            RECORD,
        )

    def misfit(x: Array) -> Array:
        errors = play(command, joint, response(x), period, steps) - joint
        return uniform_filter1d(errors[:, 0], window)[:: 1 + window // 2] / reach

    def refined(guess: Array, scale: float, slowest: float) -> Any:
        lowest = [0.2, -1, 0, 0.002, 0.002, 0, 0]
        highest = [5, 1, LONGEST_DELAY, _LONGEST_LAG, _LONGEST_LAG, slowest, 0.1]
        units = [0.1, 0.1, 0.05, 0.05, 0.05, 0.5, 0.02]
        limits = {"ftol": 1e-4, "max_nfev": 20}
        return least_squares(
            misfit,
            guess,
            "2-point",
            (lowest, highest),
            x_scale=units,
            loss="cauchy",
            f_scale=scale,
            **limits,
        )

    guesses = [np.array([1, 0, delay, 0.04, 0.03, 0, 0.002]) for delay in np.r_[0.02:0.9:0.05]]
    guess = min(guesses, key=lambda x: np.abs(misfit(x)).mean())
    scale = max(np.median(np.abs(misfit(guess))), 1e-4)
    free = refined(guess, scale, 1e-3)
    limited = refined(np.r_[free.x[:5], 0.9, free.x[6]], scale, 1.3)
    # A speed limit that the runs do not clearly show would only make faster work look wrong.
    return response((limited if limited.cost < _CLEARLY * free.cost else free).x)
