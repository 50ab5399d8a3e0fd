"""A stand-in for the follower in one stretch of a recording, to play other commands to."""

import numpy as np
from scipy.ndimage import gaussian_filter1d, median_filter

from nocicept.contract import Array, Samples
from nocicept.flows.teleop.arm import Arm, signals_of
from nocicept.operators import response


class Replica:
    """Its response is the fitted one, varied, since a fault takes an arm beyond what was fitted.

    `command` is the leader without its noise. With no leader it is the follower, moved earlier.
    """

    def __init__(self, arm: Arm, samples: Samples, rng: np.random.Generator, varied: float) -> None:
        self.arm, self.rng, self.period = arm, rng, arm.period
        self.reach, joints = arm.reach[: arm.joints], arm.joints
        self.response = arm.response.copy()
        slower = np.exp(rng.uniform(-1, 1) * (varied if arm.has_leader else 1.0))
        for name in ("delay", "lag", "second_lag"):
            self.response[name] *= slower
        if not arm.has_leader:
            self.response["second_lag"] *= self.spread(0.05, 2)
        unseen_limit = arm.pace * self.spread(1.3, 15)
        self.response["speed"] = np.minimum(arm.response["speed"], unseen_limit)
        self.response["speed"] *= np.exp(rng.uniform(-1, 2) * varied)
        smooth = self.without_noise(signals_of(samples))
        self.follower = smooth[:, :joints]
        if arm.has_leader:
            self.command = smooth[:, joints:]
        else:
            ahead = round((self.response["lag"] + self.response["second_lag"])[0] / arm.period)
            self.command = smooth[np.minimum(np.arange(len(smooth)) + ahead, len(smooth) - 1)]

    def play(self, command: Array, start: Array | None = None) -> Array:
        start = self.follower[0] if start is None else start
        return response.play(command, start, self.response, self.period)

    def without_noise(self, signals: Array) -> Array:
        smooth, spiky = signals.copy(), self.arm.spiky
        for k, rows in enumerate(np.minimum(100 * self.arm.noise / self.arm.reach, 6).tolist()):
            if spiky[k]:
                smooth[:, k] = median_filter(smooth[:, k], 5)
            if rows > 0.3:
                smooth[:, k] = gaussian_filter1d(smooth[:, k], rows, mode="nearest")
        return smooth

    def as_read(self, values: Array, first: int = 0, noise: float = 1.0) -> Array:
        """`values` with the noise and rounding of the signals from `first` on."""
        columns = np.arange(first, first + values.shape[1])
        drawn = self.rng.integers(len(self.arm.grain), size=values.shape)
        count = np.maximum(self.arm.one_count[columns], 1e-9 * self.arm.reach[columns])
        return np.round((values + noise * self.arm.grain[drawn, columns]) / count) * count

    def spread(self, low: float, high: float) -> float:
        """A random number between the two, as likely to double as to halve."""
        return float(np.exp(self.rng.uniform(np.log(low), np.log(high))))

    def wander(self, rows: int, seconds: float) -> Array:
        """For each joint, a smooth random curve of about unit size that turns every `seconds`."""
        t = np.arange(rows)[:, None, None] * self.period / seconds
        waves = self.arm.joints, 2
        rates, phases = self.rng.uniform(0.5, 3, waves), self.rng.uniform(0, 2 * np.pi, waves)
        return np.sin(t * rates + phases).sum(2)

    def ease(self, rows: int, start: float, seconds: float) -> Array:
        """A column that goes from 0 to 1 as a hand does, from row `start` on."""
        phase = ((np.arange(rows)[:, None] - start) * self.period / seconds).clip(0, 1)
        return phase**3 * (10 - 15 * phase + 6 * phase**2)
