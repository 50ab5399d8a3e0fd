"""Tells a stream that cannot be judged (other units, endless gaps) from a robot with a fault.

>>> outside(np.array([[0.5, 0.5], [30.0, 40.0]]), widened(np.array([[0.0, 0.0], [1.0, 1.0]])))
array([0, 2])
"""

from typing import Any

import numpy as np
from numba import njit

from nocicept.contract import Array

SUSPECT_SECONDS = 1.0
"""How long nothing is judged after an implausible row."""
_FAR = 2.0
"""How many trained ranges past its own a value must lie to suggest other units."""
_BLIND_AFTER = 3
"""Times SUSPECT_SECONDS of nothing but warm-up."""
GAPS = (
    "Gaps come so often that no run outlasts its warm-up, so nothing is being judged. Check the "
    "link, and the robot's clock.",
    {"reason": "gaps"},
)


def new_state(robots: int) -> Array:
    return np.zeros(robots, [("suspect", "i8"), ("warming", "i8")])


def widened(ends: Array) -> Array:
    margin = _FAR * (ends[1] - ends[0]).max() or np.inf
    return ends + np.array([[-margin], [margin]])


@njit(cache=True)
def outside(values: Array, ends: Array) -> Array:
    counts = np.zeros(len(values), np.int64)
    for row in range(len(values)):
        for column, value in enumerate(values[row]):
            counts[row] += value < ends[0, column] or value > ends[1, column]
    return counts


@njit(cache=True, inline="always")
def watch(s: Any, warming: bool, odd: bool, suspect_for: int) -> tuple[bool, bool]:
    """One row of one robot. Returns whether it is bad data, and whether that is for gaps."""
    s.warming = s.warming + 1 if warming else 0
    blind = s.warming > _BLIND_AFTER * suspect_for
    s.suspect = suspect_for if odd or blind else max(0, s.suspect - 1)
    return odd or blind, blind


def out_of_range(
    values: dict[str, Array], trained: dict[str, Array]
) -> tuple[str, dict[str, Any]] | None:
    """Words for the first value that is far from its trained range."""
    for name, row in values.items():
        low, high = widened(trained[name])
        for index in np.flatnonzero((row < low) | (row > high))[:1]:
            low, high = trained[name][:, index]
            return (
                f"{name}[{index}] is {row[index]:.4g}, far outside the trained range of {low:.4g} "
                f"to {high:.4g}. Check the units (degrees for radians?) and the order of the "
                "values.",
                {"reason": "out_of_range"},
            )
    return None
