"""What a model knows of an arm: its ranges, its sensors' noise, and how its follower answers."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from nocicept.contract import Array, Samples
from nocicept.operators import response, tracking


class Arm(NamedTuple):
    """The first six have a column for each signal: the follower's joints, then the leader's."""

    centre: Array
    reach: Array
    noise: Array
    one_count: Array
    grain: Array
    """Quantiles of a resting sensor's noise."""
    flickers: Array
    """Whether a reading changes even at rest."""
    response: Array
    tolerance: Array
    pace: Array
    """About each joint's highest speed."""
    slack: Array
    """The part of each joint's error at rest that is not the sensors' noise."""
    grippers: Array
    period: float

    @property
    def joints(self) -> int:
        return len(self.response)

    @property
    def has_leader(self) -> bool:
        return len(self.noise) > self.joints

    @property
    def spiky(self) -> Array:
        """The signals whose noise could hide a jump."""
        return np.abs(self.grain).max(0) > 0.02 * self.reach

    @property
    def noisy(self) -> bool:
        return bool(self.spiky.mean() >= 0.5)

    def to_weights(self) -> dict[str, Array]:
        arrays = {name: np.asarray(value) for name, value in self._asdict().items()}
        return {f"arm.{k}": v.view(float) if v.dtype.names else v for k, v in arrays.items()}

    @classmethod
    def from_weights(cls, weights: Mapping[str, Array]) -> "Arm":
        stored = cls(*(weights[f"arm.{name}"] for name in cls._fields))  # type: ignore[arg-type]
        return stored._replace(
            response=stored.response.view(response.RECORD),
            tolerance=stored.tolerance.view(tracking.TOLERANCE),
            period=float(stored.period),
        )


def signals_of(samples: Samples) -> Array:
    joints = samples.values["joints"]
    return (
        np.concatenate([joints, samples.values["leader"]], 1)
        if "leader" in samples.values
        else joints
    )
