"""The Bayesian adaptive threshold: is the error outside what the model's confidence allows?

    σ² ← σ² / β                                      forget a little
    z  = (e − μ) / (k · √(σ² + σₘ²))                  k = 1 + Δk · tanh(1 − σ̄ₘ² / σₘ²)
    μ ← clip((σₘ² μ + σ² e) / (σₘ² + σ²), ±σ̄ₘ)        σ² ← σₘ² σ² / (σₘ² + σ²)

The band holds the spread of the next error, σ² + σₘ², not just that of its mean. The mean is
bounded, or it would absorb any lasting fault.

>>> errors = np.r_[np.zeros(50), np.full(500, 10.0)][:, None]
>>> rows, steps = np.zeros(550, int), np.r_[0, np.ones(549, int)]
>>> level = bat(new_state(1, 1), rows, steps, errors, np.ones((550, 1)), np.ones(1), 0.01)
>>> level[[49, -1], 0].round()  # a 10σ bias is still there five seconds on
array([0., 9.])
"""

import math

import numpy as np
from numba import njit

from nocicept.contract import Array

_FORGETTING = 0.95
_WIDENING = 0.2
_SMOOTHING_SECONDS = 0.04


def new_state(robots: int, joints: int) -> Array:
    names = ("mean", "variance", "previous", "earlier", "level")
    return np.zeros((robots, joints), [(name, "f8") for name in names])


@njit(cache=True)
def bat(
    state: Array,
    robots: Array,
    steps: Array,
    errors: Array,
    sigmas: Array,
    typical: Array,
    period: float,
) -> Array:
    """Returns the level: the size of z that has lasted, which no outlier can raise."""
    rows, joints = errors.shape
    levels = np.zeros((rows, joints))
    gain = min(0.4, period / _SMOOTHING_SECONDS)
    for row in range(rows):
        for joint in range(joints):
            s, error, bound = state[robots[row], joint], errors[row, joint], typical[joint]
            if steps[row] == 0:
                s.mean = s.previous = s.earlier = s.level = 0.0
                s.variance = bound**2
            if math.isnan(error):
                continue
            noise, prior = sigmas[row, joint] ** 2, s.variance / _FORGETTING
            k = 1 + _WIDENING * math.tanh(1 - bound**2 / noise)
            z = (error - s.mean) / (k * math.sqrt(prior + noise))
            s.mean = min(max((noise * s.mean + prior * error) / (noise + prior), -bound), bound)
            s.variance = noise * prior / (noise + prior)
            median = max(min(z, s.previous), min(max(z, s.previous), s.earlier))
            s.earlier, s.previous = s.previous, z
            # The level falls as fast as the error does, and rises slowly.
            s.level = min(s.level + gain * (abs(median) - s.level), abs(median))
            levels[row, joint] = min(s.level, 2 * abs(z))
    return levels
