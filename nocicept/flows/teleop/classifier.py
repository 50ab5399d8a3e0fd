"""The condition of each arm: features, networks, and the evidence that they add up to."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numba import njit

from nocicept.contract import Array, State
from nocicept.flows.teleop.arm import Arm
from nocicept.flows.teleop.features import Features
from nocicept.flows.teleop.settings import ARM_FAULTS, UNKNOWN, WARM_UP_SECONDS
from nocicept.operators import persistence
from nocicept.operators.dfesn import SURE, Network


class Networks(NamedTuple):
    faults: Network
    """Its classes are healthy and the built-in faults."""
    labels: Network | None
    """Its classes are none of the user's labels, and each of them."""

    def to_weights(self) -> dict[str, Array]:
        return {key: array for each in self if each for key, array in each.to_weights().items()}

    @classmethod
    def from_weights(cls, weights: Mapping[str, Array]) -> "Networks":
        labels = Network.from_weights("labels", weights) if "labels.shape" in weights else None
        return cls(Network.from_weights("faults", weights), labels)


class Judged(NamedTuple):
    conditions: Array
    """As `persistence.persist` gives them."""
    chances: Array
    evidence: Array
    expected: Array


class Classifier:
    def __init__(self, arm: Arm, networks: Networks, needed: Array) -> None:
        """`needed` has the seconds of evidence for each class."""
        self._arm, self._networks, self._needed = arm, networks, needed
        self._features = Features(arm)
        # Which of the signs' margins each class goes by.
        self._signs = (np.arange(len(needed)) - len(ARM_FAULTS)).clip(0, 1 + 2 * arm.joints)

    def new_state(self, robots: int) -> State:
        state = self._features.new_state(robots)
        for network in filter(None, self._networks):
            state |= network.new_state(robots)
        return state | {"persistence": persistence.new_state(robots, len(self._needed))}

    def step(self, state: State, robots: Array, steps: Array, signals: Array) -> Judged:
        inputs, expected, margins, moving = self._features.step(state, robots, steps, signals)
        chances = self._networks.faults.step(state, robots, steps, inputs)
        if labels := self._networks.labels:
            # Where a label and a built-in fault both fit, the label wins.
            own = labels.step(state, robots, steps, self._features.as_one_lane(inputs))
            chances = np.hstack([chances * own[:, :1], own[:, 1:]])
        margins = margins.take(self._signs, 1)
        _blame_missing(chances, margins, signals, 1 + len(ARM_FAULTS))
        rules = self._needed, UNKNOWN, SURE, self._arm.period, WARM_UP_SECONDS
        conditions, evidence = persistence.persist(
            state["persistence"], robots, steps, chances, margins, moving, *rules
        )
        return Judged(conditions, chances, evidence, expected)


@njit(cache=True)
def _blame_missing(chances: Array, margins: Array, signals: Array, first_sensor: int) -> None:
    for row in range(len(signals)):
        for signal in range(signals.shape[1]):
            if np.isnan(signals[row, signal]):
                chances[row] = margins[row, first_sensor + signal] = 0
                chances[row, first_sensor + signal] = 1
                break
