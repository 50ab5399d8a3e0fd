"""A tendon hand of four fingers and 16 joints, at 100 Hz.

It reaches for random postures at random speeds and pauses between them. Tendons have slack and
cross the joints before their own, pulleys are not round, joints lag, a third of the moves close
on an object of unknown size, and the sensors' noise is heavy-tailed.
"""

import numpy as np
from numba import njit
from scipy.signal import lfilter

from nocicept.contract import Array, Samples

PERIOD = 0.01
JOINTS = 16
NOISE = 0.005
"""The standard deviation of a joint sensor, rad."""
_NOISE_TAIL = 4
_RESOLUTION = 2 * np.pi / 2**14
_GIVE = 0.08
"""The share of further drive that still gets through to a joint on an object."""

_build = np.random.default_rng(16)
_LOWEST = np.tile([-0.3, 0.1, 0.1, 0.1], 4)
_HIGHEST = np.tile([0.3, 1.4, 1.5, 1.1], 4)
_ROUTING = np.kron(np.eye(4), [[1, 0, 0, 0], [0.1, 1, 0, 0], [0, 0.45, 1, 0], [0, 0.3, 0.5, 1]])
_MM_A_RAD = _ROUTING * _build.uniform(5, 9, JOINTS)
_SLACK_MM = _build.uniform(0.05, 0.2, JOINTS)
_OUT_OF_ROUND = _build.uniform(-0.04, 0.04, JOINTS)
_LAG_SECONDS = _build.uniform(0.02, 0.05, JOINTS)


def simulate(seconds: float, seed: int) -> Samples:
    """One healthy run. Every seed is the same hand doing something else."""
    rng = np.random.default_rng(seed)
    rows = round(seconds / PERIOD)
    posture, objects = _plan(rows, rng)
    tendons = posture @ _MM_A_RAD.T
    free = _through_slack(tendons, _SLACK_MM) @ np.linalg.inv(_MM_A_RAD).T
    free += _OUT_OF_ROUND * np.sin(2 * free)
    for joint, keep in enumerate(np.exp(-PERIOD / _LAG_SECONDS)):
        path = free[:, joint]
        free[:, joint] = path[0] + lfilter([1 - keep], [1, -keep], path - path[0])
    noise = rng.standard_t(_NOISE_TAIL, free.shape) * NOISE * np.sqrt(1 - 2 / _NOISE_TAIL)
    joints = np.round((_on_objects(free, objects) + noise) / _RESOLUTION) * _RESOLUTION
    values = {
        "tendons": (tendons + rng.normal(0, 0.002, tendons.shape)).round(4),
        "joints": joints.round(5),
    }
    return Samples(np.arange(rows) * PERIOD, np.ones(rows, int), values).as_run()


def _plan(rows: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Minimum-jerk moves, and for each joint the angle at which an object would stop it."""
    postures, objects = [], []
    start, planned = rng.uniform(_LOWEST, _HIGHEST), 0
    while planned < rows:
        closure = np.clip(rng.uniform() + rng.normal(0, 0.25, JOINTS), 0, 1)
        moving = np.repeat(rng.uniform(size=4) < 0.8, 4)
        end = np.where(moving, _LOWEST + closure * (_HIGHEST - _LOWEST), start)
        move, pause = rng.uniform(0.6, 2.5), rng.exponential(0.5)
        phase = np.minimum(np.arange(0, move + pause, PERIOD) / move, 1)[:, None]
        postures.append(start + (end - start) * phase**3 * (10 - 15 * phase + 6 * phase**2))
        touches = (rng.uniform() < 1 / 3) & (end > start + 0.2) & (_LOWEST > 0)
        stop = np.where(touches, start + rng.uniform(0.5, 0.9, JOINTS) * (end - start), np.inf)
        objects.append(np.broadcast_to(stop, postures[-1].shape))
        start, planned = end, planned + len(phase)
    return np.concatenate(postures)[:rows], np.concatenate(objects)[:rows]


@njit(cache=True)
def _through_slack(tendons: Array, slack: Array) -> Array:
    pulled = tendons.copy()
    for row in range(1, len(tendons)):
        pulled[row] = np.clip(pulled[row - 1], tendons[row] - slack, tendons[row] + slack)
    return pulled


@njit(cache=True)
def _on_objects(free: Array, objects: Array) -> Array:
    joints = free.copy()
    for joint in range(free.shape[1]):
        stop = np.inf
        for row in range(len(free)):
            angle = free[row, joint]
            # An object stays for as long as the joint presses on it.
            if angle < min(stop, objects[row, joint]):
                stop = objects[row, joint]
            if angle > stop:
                joints[row, joint] = stop + _GIVE * (angle - stop)
    return joints
