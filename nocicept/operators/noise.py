"""The variance test: a cumulative sum of how erratic a reading is.

    S ← max(0, S + min(log(1 + 0.7 r²), cap) − drift)

r is the jump test's roughness. The cap keeps one outlier from counting for much, and a quiet
stretch empties the sum.

>>> roughness = np.r_[np.zeros(10), np.full(10, 3.0)][:, None]
>>> rows = np.zeros(20, int)
>>> score, _ = noise(new_state(1, 1), rows, rows + 1, roughness, np.array([100.0]))
>>> score[[9, 19], 0].round()
array([ 0., 13.])
"""

import math

import numpy as np
from numba import njit

from nocicept.contract import Array

_DRIFT = 0.7
_CAP = 3.0
_LOUD = 1.2
QUIET_SAMPLES = 5


def new_state(robots: int, joints: int) -> Array:
    return np.zeros((robots, joints), [("total", "f8"), ("quiet", "i8")])


@njit(cache=True)
def noise(
    state: Array, robots: Array, steps: Array, roughness: Array, ceilings: Array
) -> tuple[Array, Array]:
    """Returns S, held under `ceilings` so that it can drain, and the samples since a loud one."""
    scores, quiet = np.zeros(roughness.shape), np.zeros(roughness.shape, np.int64)
    for row in range(len(roughness)):
        for joint in range(roughness.shape[1]):
            s, rough = state[robots[row], joint], roughness[row, joint]
            if steps[row] == 0:
                s.total = 0.0
            s.quiet = 0 if rough > _LOUD else s.quiet + 1
            if s.total or rough > 1:
                evidence = min(math.log1p(0.7 * rough**2), _CAP) - _DRIFT
                if s.quiet >= QUIET_SAMPLES:
                    evidence = -_CAP
                s.total = min(max(s.total + evidence, 0.0), ceilings[joint])
            scores[row, joint], quiet[row, joint] = s.total, s.quiet
    return scores, quiet
