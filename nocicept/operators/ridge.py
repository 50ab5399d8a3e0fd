"""Ridge regression from streamed normal equations: W = (XᵀX + λI)⁻¹ XᵀY.

Only the two sums are kept, so memory does not depend on the number of rows. Sums add and
subtract, which gives a model without one fold of the data for the price of a solve.

>>> x = np.random.default_rng(0).normal(size=(100, 2)).astype(np.float32)
>>> sums = moments(x[:50], x[:50] @ [[2.0], [-1.0]]) + moments(x[50:], x[50:] @ [[2.0], [-1.0]])
>>> solve(sums, 1e-6).round(3)
array([[ 2., -1.]], dtype=float32)
"""

import numpy as np

from nocicept.contract import Array


def moments(inputs: Array, targets: Array, weights: Array | None = None) -> Array:
    """XᵀX and XᵀY, side by side."""
    targets = targets.astype(inputs.dtype)
    if weights is not None:
        root = np.sqrt(weights, dtype=inputs.dtype)[:, None]
        inputs, targets = inputs * root, targets * root
    return np.hstack([inputs.T @ inputs, inputs.T @ targets], dtype=float)


def solve(sums: Array, penalty: float) -> Array:
    """Weights as (targets, inputs)."""
    inputs = len(sums)
    gram = sums[:, :inputs] + penalty * np.eye(inputs)
    return np.linalg.solve(gram, sums[:, inputs:]).T.astype(np.float32, order="C")
