"""From readings to the network's inputs: one lane for each joint, which also sees the others."""

from typing import NamedTuple

import numpy as np
from numba import njit

from nocicept.contract import Array, State
from nocicept.flows.teleop import jams
from nocicept.flows.teleop.arm import Arm
from nocicept.flows.teleop.signs import signs
from nocicept.operators import motion, response, tracking

_LOWEST_MATTERS = ("rest", "repeats", "never moved", "at zero", "near zero", "centred on zero")
"""For these, the other joints are summed up by their lowest value, and else by their highest."""
_NOT_SHARED = ("error", "roughness", "peak speed", "fall to zero", "rush to zero", "position")


class Observed(NamedTuple):
    inputs: Array
    """(rows, joints, inputs)"""
    expected: Array
    """What the follower should read. Without a leader, what it does read."""
    margins: Array
    moving: Array
    """These two are as `signs` gives them."""
    jam: Array


class Features:
    def __init__(self, arm: Arm) -> None:
        self._arm, self._near = arm, np.maximum(1.5 * arm.noise, 0.02 * arm.reach)
        self._sensors = arm.slack / arm.tolerance["at_rest"], arm.flickers, arm.noisy
        self._distances = jams.distances(arm)
        of_follower = [*motion.FEATURES, *tracking.FEATURES * arm.has_leader, "position"]
        names = [*of_follower, *motion.FEATURES * arm.has_leader]
        self._of_follower = len(of_follower)
        self._shared = np.flatnonzero(~np.isin(names, _NOT_SHARED)).astype(np.uint32)
        self._sides = np.where(np.isin(names, _LOWEST_MATTERS), -1, 1).astype(np.float32)

    def new_state(self, robots: int) -> State:
        arm = self._arm
        state = {"motion": motion.new_state(robots, len(arm.noise))}
        if arm.has_leader:
            state["response"] = response.new_state(robots, arm.response, arm.period)
            state["tracking"] = tracking.new_state(robots, arm.joints)
            state["jams"] = jams.new_state(robots, arm.joints)
        return state

    def step(self, state: State, robots: Array, steps: Array, signals: Array) -> Observed:
        arm, joints, rows = self._arm, self._arm.joints, (robots, steps)
        clean, found = motion.motion(
            state["motion"], *rows, signals, arm.noise, self._near, arm.period
        )
        follower = expected = clean[:, :joints].copy()
        if arm.has_leader:
            leader = clean[:, joints:].copy()
            expected = response.follow(
                state["response"], *rows, leader, follower, arm.response, arm.period, True
            )
            errors = tracking.tracking(
                state["tracking"], *rows, follower, expected, arm.tolerance, arm.period
            )
            seen = follower, expected, errors, self._distances, arm.period
            jam = jams.jams(state["jams"], robots, steps, *seen)
        else:
            errors, jam = np.empty((len(steps), 0, 0), np.float32), np.zeros_like(steps)
        own = _by_joint(found, errors, follower, arm.centre, arm.reach)
        inputs = _with_others(np.arcsinh(own, out=own), self._shared, self._sides)
        return Observed(inputs, expected, *signs(found, errors, *self._sensors), jam)

    def as_one_lane(self, inputs: Array) -> Array:
        """The follower's own features, for all its joints side by side."""
        width = self._of_follower * self._arm.joints
        return inputs[..., : self._of_follower].copy().reshape(len(inputs), 1, width)


@njit(cache=True, error_model="numpy")
def _by_joint(found: Array, errors: Array, follower: Array, centre: Array, reach: Array) -> Array:
    """The follower's motion, its tracking, its position, and the leader's motion."""
    (rows, joints), moving, tracked = follower.shape, found.shape[2], errors.shape[2]
    own = np.empty((rows, joints, moving + tracked + 1 + moving * (tracked > 0)), np.float32)
    after, last = np.uint64(moving), np.uint64(moving + tracked + 1)
    for row in range(rows):
        for j in range(joints):
            for k in range(after):
                own[row, j, k] = found[row, j, k]
            own[row, j, moving + tracked] = 2 * (follower[row, j] - centre[j]) / reach[j]
            if tracked:
                for k in range(np.uint64(tracked)):
                    own[row, j, after + k] = errors[row, j, k]
                for k in range(after):
                    own[row, j, last + k] = found[row, joints + j, k]
    return own


@njit(cache=True, fastmath=True)
def _with_others(own: Array, shared: Array, sides: Array) -> Array:
    """A lane's own features, the other lanes' extremes, and which lane it is."""
    rows, joints, count = own.shape
    inputs = np.zeros((rows, joints, count + len(shared) + joints), np.float32)
    first, second, other = np.empty((3, count), np.float32)
    after = np.uint64(count)
    for row in range(rows):
        first[:] = second[:] = -1e9
        for j in range(joints):
            for k in range(count):
                value = sides[k] * own[row, j, k]
                first[k], second[k] = max(first[k], value), max(second[k], min(first[k], value))
        for j in range(joints):
            for k in range(count):
                inputs[row, j, k] = value = own[row, j, k]
                leads = (joints > 1) & (sides[k] * value == first[k])
                other[k] = sides[k] * (second[k] if leads else first[k])
            for k in range(np.uint64(len(shared))):
                inputs[row, j, after + k] = other[shared[k]]
            inputs[row, j, count + len(shared) + j] = 1
    return inputs
