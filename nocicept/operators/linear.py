"""A robust linear model of each joint, on the few drive channels that move it.

Healthy recordings move joints together, so a model that sees every channel learns couplings
that the next motion breaks. A channel is kept only if it helps on runs that it was not fitted to.
"""

import numpy as np

from nocicept.contract import Array

MOST_DRIVERS = 8
_WORTHWHILE = 0.9
"""A further channel must cut the held-out squared error to this fraction."""
_DECISIVE = 0.6
"""Or to this one, if it makes some fold worse."""
_RIDGE = 1e-4
_FASTEST_SHARE = 0.25
_UNPROVEN = 0.01
HELD_SPREADS = 5
"""A joint that is not in motion and is this far out is taken to be in contact."""


def robust_spread(errors: Array) -> Array:
    """The standard deviation that the bulk of each column has, whatever its outliers."""
    return np.quantile(np.abs(errors), 0.6827, axis=0)


def in_motion(joints: Array, span: int) -> Array:
    """The rows at which each joint moves fastest, over `span` rows either way: it is free there."""
    travel = np.abs(np.roll(joints, -span, axis=0) - np.roll(joints, span, axis=0))
    return travel >= np.quantile(travel, 1 - _FASTEST_SHARE, axis=0)


def free_spread(errors: Array, moving: Array) -> Array:
    """Each column's typical error while its joint is surely free."""
    return np.array([_spread_of(e, own) for e, own in zip(errors.T, moving.T, strict=True)])


def choose_drivers(features: Array, joint: Array, moving: Array, folds: Array) -> list[int]:
    """The channels of `features` (rows, channels, per channel) that predict `joint`, best first."""
    if not np.ptp(joint):
        return []
    weights = np.where(moving, 1, _UNPROVEN)
    for _ in range(2):
        drivers = _greedy_drivers(features, joint, folds, weights)
        coefficients, offset = fit(features[:, drivers], joint, moving)
        predicted = np.tensordot(features[:, drivers], coefficients, 2) + offset
        weights = _outlier_weights(joint - predicted, moving)
    return drivers


def fit(features: Array, joint: Array, moving: Array, ridge: float = _RIDGE) -> tuple[Array, float]:
    """Coefficients (channels, per channel) and offset, giving contact and glitches no say.

    >>> x = np.linspace(-1, 1, 100).reshape(-1, 1, 1)
    >>> coefficients, offset = fit(x, np.minimum(2 * x.ravel() + 1, 1.5), x.ravel() < 0)
    >>> round(coefficients.item(), 2), round(offset, 2)
    (2.0, 1.0)
    """
    design = _with_ones(features)
    weights = np.where(moving, 1, _UNPROVEN)
    for _ in range(8):
        weighted = design.T * weights
        solution = _solve(weighted @ design, weighted @ joint, ridge)
        weights = _outlier_weights(joint - design @ solution, moving)
    return solution[1:].reshape(features.shape[1:]), float(solution[0])


def _greedy_drivers(features: Array, joint: Array, folds: Array, weights: Array) -> list[int]:
    _, channels, width = features.shape
    table = np.c_[_with_ones(features), joint] * np.sqrt(weights)[:, None]
    moments = [(part := table[folds == fold]).T @ part for fold in np.unique(folds)]
    total = np.sum(moments, axis=0)

    def held_out_errors(drivers: list[int]) -> Array:
        columns = [0, *(1 + c * width + k for c in drivers for k in range(width))]
        square, errors = np.ix_(columns, columns), []
        for own in moments:
            rest = total - own
            b = _solve(rest[square], rest[columns, -1])
            errors.append(own[-1, -1] - 2 * b @ own[columns, -1] + b @ own[square] @ b)
        return np.array(errors)

    drivers: list[int] = []
    best = held_out_errors(drivers)
    while len(drivers) < min(channels, MOST_DRIVERS):
        tried = {c: held_out_errors([*drivers, c]) for c in range(channels) if c not in drivers}
        channel = min(tried, key=lambda c: tried[c].sum())
        errors = tried[channel]
        needed = _WORTHWHILE if (errors < best).all() else _DECISIVE
        if errors.sum() >= needed * best.sum():
            break
        drivers.append(channel)
        best = errors
    return drivers


def _with_ones(features: Array) -> Array:
    return np.c_[np.ones(len(features)), features.reshape(len(features), -1)]


def _solve(gram: Array, moment: Array, ridge: float = _RIDGE) -> Array:
    penalty = ridge * np.diag(gram) + 1e-12 * gram[0, 0]
    penalty[0] = 0
    return np.linalg.solve(gram + np.diag(penalty), moment)


def _spread_of(errors: Array, moving: Array) -> Array:
    return robust_spread(errors[moving] if moving.any() else errors)


def _outlier_weights(errors: Array, moving: Array) -> Array:
    return 1 / (1 + (errors / (4 * _spread_of(errors, moving) + 1e-12)) ** 2) ** 2
