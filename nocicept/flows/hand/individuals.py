"""What sets one robot apart from the model: an operator's refit, and the wear since."""

import numpy as np

from nocicept.contract import Array, Model, State
from nocicept.flows.hand.expectation import Expected
from nocicept.flows.hand.settings import LATE_MISFIT
from nocicept.operators import refit, wear

_BEYOND_OFFSET = 1.3
_IGNORED = (0.2, 1.4)
"""For a joint whose error is all sensor noise, and for one whose error is all the model's."""


def joints_of(calibration: dict[str, dict[str, list[float]]], fisher: Array | None) -> Array:
    """A joint may wear by a little more than would otherwise count as an offset of its sensor."""
    low, high = np.array(calibration["ranges"]["joints"])
    joints = np.zeros(len(low), wear.JOINT)
    joints["sigma"], joints["bound"] = (
        calibration["joints"]["sigma"],
        calibration["thresholds"]["offset"],
    )
    joints["bound"] *= _BEYOND_OFFSET
    joints["ignored"] = np.interp(calibration["joints"]["misfit"], LATE_MISFIT, _IGNORED)
    joints["low"], joints["span"] = low, np.maximum(high - low, 20 * joints["sigma"])
    evenly = low + np.linspace(0, 1, 100)[:, None] * joints["span"]
    joints["fisher"] = wear.fisher(evenly, joints) if fisher is None else fisher
    return joints


class Refits:
    """A robot's `refit` is 1 + its place in the model's list, or 0 if it has none."""

    def __init__(self, model: Model) -> None:
        self._weights, self._names = model.weights, model.calibration.get("adapted", [])
        self.joints = joints_of(model.calibration, model.weights.get("wear.fisher"))

    def enrol(self, state: State, robot: int, name: str) -> None:
        state["refit"][robot] = slot = 1 + self._names.index(name) if name in self._names else 0
        state["wear"]["unsure"][robot] = self._weights["adapted.unsure"][slot - 1] if slot else 0

    def terms(self, model: Array, features: Array) -> Array:
        drivers, used = self._weights["drivers"], self._weights["used"]
        own = features[:, drivers] * used.reshape(*drivers.shape, -1)
        return refit.design((model - self.joints["low"]) / self.joints["span"], own)

    def apply(self, slots: Array, expected: Expected, features: Array) -> Expected:
        if not self._names or not len(rows := np.flatnonzero(slots)):
            return expected
        own, terms = slots[rows] - 1, self.terms(expected.joints[rows], features[rows])
        shifts = np.einsum("rjt,rjt->rj", terms, self._weights["adapted.coefficients"][own])
        shifts, doubts = refit.where_known(
            shifts, terms[..., 1], self._weights["adapted.covered"][own]
        )
        joints, doubt = expected.joints.copy(), expected.doubt.copy()
        joints[rows] += shifts
        doubt[rows] = np.sqrt(
            doubt[rows] ** 2 + doubts**2 + self._weights["adapted.unsure"][own] ** 2
        )
        return Expected(joints, expected.deviation, doubt)
