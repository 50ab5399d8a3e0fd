"""What the readings allow, whatever a network makes of them.

A network is unreliable on motion unlike any that it learnt from. So a fault may start only where
there is some plain sign of it, and needs a wider lead when the arm is too still to bring news.
"""

import numpy as np
from numba import njit

from nocicept.contract import Array
from nocicept.operators import motion, tracking
from nocicept.operators.persistence import MARGIN

_ASTRAY = 2.5
"""In tolerances."""
_FALL, _ERRATIC = 8.0, 25.0
"""In units of a sensor's noise."""
_NOISE_LEFT = 0.45
"""The share of a noisy error that slow smoothing leaves."""
_STILL_MARGIN = 0.9
_LONG_CENTRED = 4.0 / motion.TICK_SECONDS
_MOVING, _STIRRING = 0.3 / motion.TICK_SECONDS, 1.9 / motion.TICK_SECONDS
"""The longest rests that count as each."""
_SIZE, _SLOW_SIZE, _WOBBLE, _LEAP = map(
    tracking.FEATURES.index, ("size of error", "size of slow error", "wobble", "leap")
)
_AT_ZERO, _CENTRED, _NEAR_ZERO, _ROUGHNESS, _JUMP, _JUMP_TO_ZERO, _REST = map(
    motion.FEATURES.index,
    ("at zero", "centred on zero", "near zero", "roughness", "jump", "jump to zero", "rest"),
)


@njit(cache=True, error_model="numpy")
def signs(
    found: Array, errors: Array, lasting: Array, flickers: Array, noisy: bool
) -> tuple[Array, Array]:
    """From the features of motion and of tracking, which has no joints if there is no leader.

    `lasting` is the share of each joint's tolerance that is not noise. Returns the lead that a
    fault needs (of the whole arm, of each sensor, and any other), and whether the follower moves.
    """
    rows, joints, alone = len(found), len(lasting), not errors.shape[1]
    margins, moving = np.full((rows, 2 + 2 * joints), np.inf), np.zeros(rows, np.bool_)
    for row in range(rows):
        rest = np.inf
        for signal in range(found.shape[1]):
            rest = min(rest, found[row, signal, _REST])
            moving[row] |= signal < joints and rest < _MOVING
        margins[row, -1] = usual = MARGIN if rest < _STIRRING else _STILL_MARGIN
        margins[row, 0] = usual if alone else np.inf
        for signal in range(found.shape[1]):
            near_zero = found[row, signal, _NEAR_ZERO] > 0.1
            silent = flickers[signal] and (
                found[row, signal, _AT_ZERO] > 1 or found[row, signal, _CENTRED] > _LONG_CENTRED
            )
            dead = silent or found[row, signal, _JUMP_TO_ZERO] > _FALL
            # Noise can hide the fall to 0, and then only a follower's error can tell.
            hidden = noisy and near_zero and (alone or signal >= joints)
            erratic = max(found[row, signal, _ROUGHNESS], alone * found[row, signal, _JUMP])
            if dead or hidden or erratic > _ERRATIC:
                margins[row, 1 + signal] = usual
            if alone and near_zero:
                margins[row, 1 + joints + signal] = usual
        for j in range(errors.shape[1]):
            slow = errors[row, j, _SLOW_SIZE] / max(lasting[j], _NOISE_LEFT)
            astray = max(errors[row, j, _SIZE], slow, errors[row, j, _WOBBLE] / 2) / _ASTRAY
            # A joint that is held against a table is astray too, for as long as it is held still.
            held = not noisy and min(found[row, j, _REST], found[row, joints + j, _REST]) > _MOVING
            if astray > 1:
                margins[row, 0] = min(margins[row, 0], _STILL_MARGIN if held else usual)
            # A sticky joint that rests at 0 reads like a dead sensor, until it is far behind.
            if astray > 2:
                margins[row, 1 + joints + j] = usual
                # A joint that got there smoothly did move, unless its reading is at 0.
                if errors[row, j, _LEAP] > _ASTRAY or found[row, j, _NEAR_ZERO] > 0.1:
                    margins[row, 1 + j] = usual
    return margins, moving
