"""Fuzzy C-means (Bezdek, 1981): each point belongs to every cluster, the more the nearer it is.

    membership_j ∝ ‖u − c_j‖^(−2 / (m − 1))        c_j = Σ membership_j^m u / Σ membership_j^m

>>> points = np.array([[0.0], [0.2], [9.8], [10.0]])
>>> centres = np.sort(c_means(points, 2, 2.0, np.random.default_rng(0)), axis=0)
>>> centres.round(1).ravel()
array([0.1, 9.9])
>>> memberships(np.array([[0.1], [5.0]]), centres, 2.0).round(2)
array([[1. , 0. ],
       [0.5, 0.5]])
"""

import numpy as np

from nocicept.contract import Array

_MOST_ROUNDS = 30
_SETTLED = 1e-2


def memberships(points: Array, centres: Array, fuzziness: float) -> Array:
    # Clusters run down the rows, where NumPy reduces fastest.
    squared = (centres**2).sum(1)[:, None] - 2 * centres @ points.T + (points**2).sum(1)
    squared = np.maximum(squared, 1e-12)
    nearness = (squared.min(0) / squared) ** (1 / (fuzziness - 1))
    return (nearness / nearness.sum(0)).T


def c_means(points: Array, count: int, fuzziness: float, rng: np.random.Generator) -> Array:
    """Returns the centres."""
    centres = points[rng.choice(len(points), count, replace=count > len(points))]
    shares = memberships(points, centres, fuzziness)
    for _ in range(_MOST_ROUNDS):
        weights = shares**fuzziness + 1e-12
        centres = weights.T @ points / weights.sum(0)[:, None]
        shares, before = memberships(points, centres, fuzziness), shares
        if np.abs(shares - before).max() < _SETTLED:
            break
    return centres
