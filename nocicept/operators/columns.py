"""Collects rows into an array a field, without holding each row twice as a list would.

>>> columns(iter([(1, [0.5, 2.0]), (3, [1.5, 4.0])]), most=10, progress=lambda _: None)[0]
array([1, 3])
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from nocicept.contract import Array


def columns(
    rows: Iterable[tuple[Any, ...]], most: int, progress: Callable[[float], None]
) -> list[Array]:
    """Empty if there is no row. Room that goes unused is never touched, so it costs nothing."""
    found: list[Array] = []
    count = 0
    for count, row in enumerate(rows, 1):
        found = found or [np.empty((most, *each.shape), each.dtype) for each in map(np.array, row)]
        for column, value in zip(found, row, strict=True):
            column[count - 1] = value
        progress(count / most)
    return [column[:count] for column in found]
