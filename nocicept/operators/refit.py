"""One robot's new normal: a linear correction of each joint, where the new data reaches.

Elsewhere nothing says whether the joint has changed. The expectation stays as it was trained, and
is in doubt by as much as the correction would have been.

>>> covered, shifts = np.array([[[-np.inf, 0.5]]] * 2), np.full((2, 1), 0.1)
>>> where_known(shifts, np.array([[0.2], [0.9]]), covered)
(array([[0.1],
       [0. ]]), array([[0. ],
       [0.1]]))
"""

from typing import NamedTuple

import numpy as np

from nocicept.contract import Array
from nocicept.operators import linear, wear

_FADE = 0.004
_NEARLY_ALL = 0.25
"""New data that comes this near to an end of the trained range covers that end."""
_FOLDS, _WORTHWHILE, _NEAR = 4, 0.9, 1.25


class Fit(NamedTuple):
    coefficients: Array
    held_out: Array
    """The error that is left at each row, by a fit that did not see that part of the data."""


def design(places: Array, drive: Array) -> Array:
    """(rows, joints, terms), from each joint's place and its (drivers, features).

    A constant, the place, hats, the features, and the other drivers times the first one's position
    and direction, since load widens a cable's hysteresis.
    """
    lines = np.stack([np.ones_like(places), places], 2)
    products = drive[:, :, 1:, :1] * drive[:, :, :1, [0, -1]]
    rest = (each.reshape(*places.shape, -1) for each in (drive, products))
    return np.concatenate([lines, wear.hats(places.clip(0, 1)), *rest], 2)


def where_known(shifts: Array, places: Array, covered: Array) -> tuple[Array, Array]:
    """The shifts to apply, and the doubt."""
    outside = np.maximum(covered[..., 0] - places, places - covered[..., 1])
    unknown = (outside / _FADE).clip(0, 1)
    return shifts * (1 - unknown), np.abs(shifts) * unknown


def coverage(places: Array) -> Array:
    low, high = places.min(0), places.max(0)
    ends = np.where(low < _NEARLY_ALL, -np.inf, low), np.where(high > 1 - _NEARLY_ALL, np.inf, high)
    return np.stack(ends, 1)


def fit(terms: Array, errors: Array, moving: Array, sigma: float) -> Fit:
    """For one joint, with the fewest terms that bring held-out stretches near `sigma`.

    More would fit this one task better, and the robot's others worse.
    """
    folds = np.arange(len(errors)) * _FOLDS // len(errors)
    # What a change of zero and scale misses by far, out of free motion, is contact.
    missed = np.abs(errors - terms @ _solved(terms, errors, moving, 2, 0.0))
    clear = missed <= linear.HELD_SPREADS * linear.free_spread(missed[:, None], moving[:, None])
    best, chosen, every = errors, (0, 0.0), terms.shape[1]
    for tried in ((1, 0.0), (2, 0.0), (2 + wear.KNOTS, 1e-3), (every, 1e-2)):
        if linear.robust_spread(best[clear]) < _NEAR * sigma:
            break
        left = errors.copy()
        for own in folds == np.arange(_FOLDS)[:, None]:
            rows = clear & ~own
            left[own] -= terms[own] @ _solved(terms[rows], errors[rows], moving[rows], *tried)
        if np.square(left[clear]).mean() < _WORTHWHILE * np.square(best[clear]).mean():
            best, chosen = left, tried
    return Fit(_solved(terms[clear], errors[clear], moving[clear], *chosen), best)


def _solved(terms: Array, errors: Array, moving: Array, used: int, ridge: float) -> Array:
    coefficients = np.zeros(terms.shape[1])
    if used and len(errors):
        centre = terms[:, 1:used].mean(0)
        slopes, offset = linear.fit((terms[:, 1:used] - centre)[..., None], errors, moving, ridge)
        coefficients[:used] = offset - centre @ slopes.ravel(), *slopes.ravel()
    return coefficients
