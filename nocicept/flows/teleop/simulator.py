"""A three-joint follower (base, shoulder, elbow) in closed loop with a hand-held leader.

A PD controller with gravity compensation acts on the follower's own sensors, so a dead one sends
its joint to the end stop and upsets the others. With the shoulder at 0 the upper arm is upright,
and with the elbow at 0 too the forearm is level.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit
from scipy.ndimage import gaussian_filter1d

from nocicept.contract import Array, Samples

PERIOD = 0.02
_SUBSTEPS = 20
_WORKSPACE = np.array([[-1.0, -0.3, -0.9], [1.0, 0.9, 0.6]])
_END_STOPS = np.array([2.9, 1.48, 1.4])
_UPPER, _FORE, _ELBOW_MASS, _TOOL_MASS, _ROTOR = 0.35, 0.40, 1.0, 0.7, 0.06
_STIFFNESS, _DAMPING = np.array([40.0, 70.0, 26.0]), np.array([5.5, 9.0, 3.2])
_STALL_TORQUE, _NO_LOAD_SPEED = np.array([10.0, 21.0, 10.0]), 4.0
_COULOMB, _VISCOUS, _COMPENSATED = 0.12, 0.6, 0.96
_FOLLOWER_COUNT, _LEADER_COUNT = 2 * math.pi / 4096, 2 * math.pi / 16384
_FOLLOWER_NOISE, _LEADER_NOISE = 5e-4, 2e-4
_LINK_DELAY = (0.002, 0.03)


class Failure(NamedTuple):
    """`kind` is a fault's name. A sensor reads 0, and the actuators lose `loss` of their torque."""

    kind: str
    rows: slice
    joint: int = 0
    loss: float = 0.5


def simulate(seconds: float, seed: int, failure: Failure | None = None) -> Samples:
    """One seed gives the same operator and noise, with or without the failure."""
    rng, count = np.random.default_rng(seed), round(seconds / PERIOD)
    held = _operator(count, rng) + rng.normal(0, _LEADER_NOISE, (count, 3))
    leader = np.round(held / _LEADER_COUNT) * _LEADER_COUNT
    arrivals = (rng.uniform(*_LINK_DELAY, count) / PERIOD * _SUBSTEPS).astype(int)
    arrivals += np.arange(count) * _SUBSTEPS
    noise = rng.normal(0, _FOLLOWER_NOISE, (count, 3))
    delivered, strength, alive = np.ones(count, bool), np.ones(count), np.ones((count, 3))
    match failure:
        case Failure("leader_sensor", rows, joint):
            leader[rows, joint] = 0
        case Failure("follower_sensor", rows, joint):
            alive[rows, joint] = 0
        case Failure("actuator", rows, _, loss):
            strength[rows] = 1 - loss
        case Failure("communication", rows):
            delivered[rows] = False
    angles = _follow(held[0], leader, arrivals, delivered, strength, alive)
    joints = np.round((angles + noise) / _FOLLOWER_COUNT) * _FOLLOWER_COUNT * alive
    steps = np.minimum(np.arange(count), 1)
    return Samples(np.arange(count) * PERIOD, steps, {"joints": joints, "leader": leader})


def _operator(count: int, rng: np.random.Generator) -> Array:
    """Minimum-jerk reaches that overlap, and pauses with the leader either held or let go."""
    t, tempo = np.arange(count) * PERIOD, rng.uniform(0.75, 1.3)
    aim, moves, grip = rng.uniform(*_WORKSPACE), np.zeros((count, 3)), np.ones(count)
    start, now = aim, rng.uniform(-0.5, 0.5)
    while now < t[-1]:
        share = rng.choice([1, 0.15], p=[0.7, 0.3]) * (rng.uniform(size=3) < 0.8)
        reach = (rng.uniform(*_WORKSPACE) - aim) * share
        lasts = (0.55 + 0.9 * np.abs(reach).max()) * tempo * rng.uniform(0.85, 1.4)
        rows = slice(*t.searchsorted([now, now + lasts]))
        phase = (t[rows] - now) / lasts
        moves[rows] += np.outer(30 * phase**2 * (1 - phase) ** 2 * PERIOD / lasts, reach)
        aim, now = aim + reach, now + lasts * rng.uniform(0.7, 1)
        if rng.uniform() < 0.2:
            pause = min(rng.lognormal(0.4, 0.8), 20)
            grip[slice(*t.searchsorted([now + 0.3, now + pause]))] = rng.uniform() < 0.5
            now += pause
    sway = gaussian_filter1d(rng.normal(0, 0.001, (count, 3)), 0.15 / PERIOD, axis=0, order=1)
    tremor = 5e-4 * np.sin(2 * np.pi * rng.uniform(8, 11, 3) * t[:, None])
    return start + np.cumsum(moves + 20 * sway * grip[:, None], axis=0) + tremor * grip[:, None]


@njit(cache=True)
def _gravity(shoulder: float, elbow: float) -> tuple[float, float, float]:
    forearm = 9.81 * _TOOL_MASS * _FORE * math.cos(shoulder + elbow)
    return 0.0, 9.81 * (_ELBOW_MASS + _TOOL_MASS) * _UPPER * math.sin(shoulder) + forearm, forearm


@njit(cache=True)
def _accelerations(q: Array, v: Array, torque: Array) -> tuple[float, float, float]:
    elbow_out = _UPPER * math.sin(q[1])
    tool_out = elbow_out + _FORE * math.cos(q[1] + q[2])
    base = _ROTOR + _ELBOW_MASS * elbow_out**2 + _TOOL_MASS * tool_out**2
    link, forearm = _TOOL_MASS * _UPPER * _FORE, _TOOL_MASS * _FORE**2
    coupling, coriolis = -link * math.sin(q[2]), link * math.cos(q[2])
    m11 = _ROTOR + (_ELBOW_MASS + _TOOL_MASS) * _UPPER**2 + forearm + 2 * coupling
    m12, m22 = forearm + coupling, _ROTOR + forearm
    shoulder = torque[1] + coriolis * v[2] * (2 * v[1] + v[2])
    elbow = torque[2] - coriolis * v[1] ** 2
    det = m11 * m22 - m12**2
    return (
        torque[0] / base,
        (m22 * shoulder - m12 * elbow) / det,
        (m11 * elbow - m12 * shoulder) / det,
    )


@njit(cache=True)
def _follow(
    start: Array, leader: Array, arrivals: Array, delivered: Array, strength: Array, alive: Array
) -> Array:
    q, v, command, torque = start.copy(), np.zeros(3), start.copy(), np.zeros(3)
    angles, packet, dt = np.empty_like(leader), 0, PERIOD / _SUBSTEPS
    for tick in range(len(leader) * _SUBSTEPS):
        row = tick // _SUBSTEPS
        while packet <= row and arrivals[packet] <= tick:
            command = leader[packet] if delivered[packet] else command
            packet += 1
        pull = _gravity(q[1], q[2])
        believed = _gravity(q[1] * alive[row, 1], q[2] * alive[row, 2])
        for j in range(3):
            if not tick % _SUBSTEPS:
                angles[row, j] = q[j]
            asked = _STIFFNESS[j] * (command[j] - q[j] * alive[row, j])
            asked -= _DAMPING[j] * v[j] * alive[row, j] + _COMPENSATED * believed[j]
            stall = _STALL_TORQUE[j]
            back_emf = stall * v[j] / _NO_LOAD_SPEED
            given = strength[row] * min(max(asked, -stall - back_emf), stall - back_emf)
            torque[j] = given + pull[j] - _VISCOUS * v[j] - _COULOMB * math.tanh(v[j] / 0.01)
            past = abs(q[j]) - _END_STOPS[j]
            if past > 0:
                torque[j] -= math.copysign(3000 * past, q[j]) + 20 * v[j]
        accelerations = _accelerations(q, v, torque)
        for j in range(3):
            v[j] += dt * accelerations[j]
            q[j] += dt * v[j]
    return angles
