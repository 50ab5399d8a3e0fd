"""The condition of each arm: features, networks, and the evidence that they add up to."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numba import njit

from nocicept.contract import Array, State
from nocicept.flows.teleop.arm import Arm
from nocicept.flows.teleop.features import Features
from nocicept.flows.teleop.jams import JAMMED
from nocicept.flows.teleop.settings import ARM_FAULTS, UNKNOWN, WARM_UP_SECONDS
from nocicept.operators import persistence
from nocicept.operators.dfesn import SURE, Network

_COMMUNICATION, _FIRST_SENSOR = 1 + ARM_FAULTS.index("communication"), 1 + len(ARM_FAULTS)


class Networks(NamedTuple):
    faults: Network
    """Its classes are healthy and the built-in faults."""
    labels: Network | None = None
    """Its classes are none of the user's labels, and each of them."""
    likeness: Array = np.zeros((0, 0), bool)
    """Which of the first's classes each label may take the place of."""

    def new_state(self, robots: int) -> State:
        return self.faults.new_state(robots) | (
            self.labels.new_state(robots) if self.labels else {}
        )

    def to_weights(self) -> dict[str, Array]:
        own = self.labels.to_weights() | {"likeness": self.likeness} if self.labels else {}
        return self.faults.to_weights() | own

    @classmethod
    def from_weights(cls, weights: Mapping[str, Array]) -> "Networks":
        faults = Network.from_weights("faults", weights)
        if "likeness" not in weights:
            return cls(faults)
        return cls(faults, Network.from_weights("labels", weights), weights["likeness"])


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
        state = self._features.new_state(robots) | self._networks.new_state(robots)
        return state | {"persistence": persistence.new_state(robots, len(self._needed))}

    def step(self, state: State, robots: Array, steps: Array, signals: Array) -> Judged:
        inputs, expected, margins, moving, jam = self._features.step(state, robots, steps, signals)
        chances, margins = (
            self._networks.faults.step(state, robots, steps, inputs),
            margins.take(self._signs, 1),
        )
        _overrule(chances, margins, signals, jam)
        if labels := self._networks.labels:
            own = labels.step(state, robots, steps, self._features.as_one_lane(inputs))
            chances = _with_labels(chances, own, self._networks.likeness)
        rules = self._needed, UNKNOWN, SURE, self._arm.period, WARM_UP_SECONDS
        conditions, evidence = persistence.persist(
            state["persistence"], robots, steps, chances, margins, moving, *rules
        )
        return Judged(conditions, chances, evidence, expected)


@njit(cache=True)
def _overrule(chances: Array, margins: Array, signals: Array, jam: Array) -> None:
    """A stall is not the link, a jam is not healthy, and a missing reading is a failed sensor."""
    for row in range(len(signals)):
        if jam[row]:
            chances[row, UNKNOWN] += chances[row, _COMMUNICATION]
            chances[row, _COMMUNICATION] = 0
        if jam[row] == JAMMED:
            chances[row, UNKNOWN] += chances[row, 0]
            chances[row, 0] = margins[row, UNKNOWN] = 0
        for signal in range(signals.shape[1]):
            if np.isnan(signals[row, signal]):
                chances[row] = margins[row, _FIRST_SENSOR + signal] = 0
                chances[row, _FIRST_SENSOR + signal] = 1
                break


@njit(cache=True)
def _with_labels(built_in: Array, own: Array, likeness: Array) -> Array:
    """Each label takes its share of the conditions that it is like."""
    labels, classes = likeness.shape
    chances = np.zeros((len(own), classes + labels))
    for row in range(len(own)):
        for c in range(classes):
            left = own[row, 0]
            for k in range(labels):
                chances[row, classes + k] += built_in[row, c] * own[row, 1 + k] * likeness[k, c]
                left += own[row, 1 + k] * (not likeness[k, c])
            chances[row, c] = built_in[row, c] * left
    return chances
