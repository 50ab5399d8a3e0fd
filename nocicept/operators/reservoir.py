"""An echo state reservoir (Jaeger, 2001): fixed random weights that give inputs a fading memory.

    x ← (1 − leak) x + leak tanh(W_in u + W x + bias)

The non-zero weights lie on a few random wrapped diagonals, over the units and over a shuffled copy
of the inputs, so both products are a few vector operations. A robot has several lanes, which share
the weights and each keep their own state. Every row takes the same arithmetic, so batching cannot
change a result.

>>> made = random(1, 16, 0.5, 0.1, 1.0, (0.5, 0.5), np.random.default_rng(0))
>>> table = np.zeros((40, 1, 1 + 16), np.float32)
>>> table[0, 0, 0] = 1  # an impulse
>>> steps = np.minimum(np.arange(40), 1)
>>> advance(new_state(1, 1, 16), np.zeros(40, int), steps, table, 1, *made)
>>> echo = np.abs(table[:, 0, 1:] - table[-1, 0, 1:]).max(1)
>>> bool(echo[2] > 0.1 and echo[30] < 1e-3)
True
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from nocicept.contract import Array

_POWER_STEPS = 200


class Reservoir(NamedTuple):
    sources: Array
    """The inputs as they are shuffled: at least one for each unit."""
    offsets: Array
    """Where each diagonal starts in a row of those sources, twice, and then the units, twice."""
    diagonals: Array
    """(diagonals, units)"""
    bias: Array
    leak: Array


def random(
    inputs: int,
    units: int,
    spectral_radius: float,
    sparsity: float,
    input_scale: float,
    leaks: tuple[float, float],
    rng: np.random.Generator,
    fan_in: int = 3,
) -> Reservoir:
    """`sparsity` is the share of W that is not 0. A unit reads `fan_in` of the inputs."""
    shifts = rng.choice(units, max(1, round(sparsity * units)), replace=False)
    recurrent = rng.normal(size=(len(shifts), units))
    recurrent *= spectral_radius / _spectral_radius(recurrent, shifts, rng)
    sources, reads = np.arange(max(units, inputs)) % inputs, np.arange(inputs)
    if fan_in < inputs:
        sources, reads = rng.permutation(sources), np.arange(fan_in) * len(sources) // fan_in
        reads += np.arange(fan_in) ** 2 // 2  # Uneven gaps, so that no two units read the same few.
    weights = rng.normal(0, input_scale / np.sqrt(len(reads)), (len(reads), units))
    offsets = np.r_[reads % len(sources), 2 * len(sources) + shifts]
    bias, leak = rng.normal(0, input_scale, units), np.geomspace(*leaks, units)
    numbers = (each.astype(np.float32) for each in (np.r_[weights, recurrent], bias, leak))
    return Reservoir(sources.astype(np.uint32), offsets.astype(np.uint32), *numbers)


def _spectral_radius(diagonals: Array, offsets: Array, rng: np.random.Generator) -> float:
    """The rate at which repeated products grow a vector (Gelfand's formula)."""
    units = diagonals.shape[1]
    sources = (np.arange(units) + offsets[:, None]) % units
    vector = rng.normal(size=diagonals.shape)[0]
    growth = np.empty(_POWER_STEPS)
    for step in range(_POWER_STEPS):
        vector = (diagonals * vector[sources]).sum(0)
        growth[step] = np.linalg.norm(vector)
        vector /= growth[step]
    return float(np.exp(np.log(growth[_POWER_STEPS // 4 :]).mean()))


def new_state(robots: int, lanes: int, units: int) -> Array:
    return np.zeros((robots, lanes, units), np.float32)


@njit(cache=True, fastmath=True, error_model="numpy")
def advance(
    state: Array,
    robots: Array,
    steps: Array,
    table: Array,
    inputs: int,
    sources: Array,
    offsets: Array,
    diagonals: Array,
    bias: Array,
    leak: Array,
) -> None:
    """Reads the inputs from the first columns of `table` (rows, lanes, columns), and writes the
    units to the columns after them."""
    # Unsigned indices spare the check for negative ones, which would stop vectorising.
    units, first, spread = np.uint64(len(bias)), np.uint64(inputs), np.uint64(len(sources))
    own, again = spread + spread, spread + spread + units
    drive, seen = np.empty(units, np.float32), np.empty(again + units, np.float32)
    for row in range(len(table)):
        robot = robots[row]
        for lane in range(table.shape[1]):
            if not steps[row]:
                state[robot, lane] = 0
            for i in range(spread):
                seen[i] = seen[spread + i] = table[row, lane, sources[i]]
            for i in range(units):
                drive[i] = bias[i]
                seen[own + i] = seen[again + i] = state[robot, lane, i]
            for k in range(len(offsets)):
                offset = np.uint64(offsets[k])
                for i in range(units):
                    drive[i] += diagonals[k, i] * seen[offset + i]
            for i in range(units):
                drive[i] = seen[own + i] + leak[i] * (_tanh(drive[i]) - seen[own + i])
            for i in range(units):
                state[robot, lane, i] = table[row, lane, first + i] = drive[i]


@njit(cache=True, fastmath=True, error_model="numpy", inline="always")
def _tanh(x: np.float32) -> np.float32:
    """A Padé approximant, within 1e-4. Unlike the library's tanh, it vectorises."""
    f = np.float32
    x = min(max(x, f(-4.97)), f(4.97))
    s = x * x
    above = f(135135) + s * (f(17325) + s * (f(378) + s))
    return x * above / (f(135135) + s * (f(62370) + s * (f(3150) + s * f(28))))
