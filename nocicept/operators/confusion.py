"""Counts which diagnosis stands under each true condition, and how soon the right one does."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from nocicept.contract import Array
from nocicept.operators.tally import Episode

SETTLING_SECONDS = 1.0
"""A fault is counted from this long after it first shows."""
_RECOVERY_SECONDS = 5.0
"""Healthy samples are counted from this long after a fault."""


class Confusion:
    """
    >>> confusion, standing = Confusion(["normal", "jam"]), np.array([0, 0, 0, 0, 1, 1, 1])
    >>> confusion.add(np.arange(7.0), standing, [Episode("jam", slice(2, 7), 1, np.ones(5, bool))])
    >>> confusion.figures()["matrix"]
    {'normal': {'normal': 2}, 'jam': {'normal': 1, 'jam': 3}}
    >>> confusion.figures()["seconds_to_diagnosis"]
    {'jam': 2.0}
    """

    def __init__(self, names: Sequence[str]) -> None:
        """`names` has one for each code."""
        self._names = list(names)
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)
        self._delays: dict[str, list[float]] = defaultdict(list)

    def add(self, elapsed: Array, standing: Array, episodes: Sequence[Episode]) -> None:
        healthy = np.ones(len(elapsed), bool)
        for label, rows, code, visible in episodes:
            recovered = elapsed.searchsorted(elapsed[rows][-1] + _RECOVERY_SECONDS)
            healthy[rows.start : recovered] = False
            if visible.any():
                name = label if code is None else self._names[code]
                since, said = elapsed[rows] - elapsed[rows][visible.argmax()], standing[rows]
                self._count(name, said[since >= SETTLING_SECONDS])
                if (right := said == code).any():
                    self._delays[name].append(max(0.0, since[right.argmax()]))
        self._count(self._names[0], standing[healthy])

    def figures(self) -> dict[str, Any]:
        """Accuracy is the mean over the true conditions that have a diagnosis of their own."""
        order = [*self._names, *sorted(self._counts.keys() - self._names)]
        matrix = {
            truth: {said: own[said] for said in self._names if own[said]}
            for truth in order
            if (own := self._counts.get(truth))
        }
        shares = [
            row.get(k, 0) / sum(row.values()) for k, row in matrix.items() if k in self._names
        ]
        return {
            "accuracy": float(np.mean(shares)) if shares else None,
            "matrix": matrix,
            "seconds_to_diagnosis": {k: float(np.median(v)) for k, v in self._delays.items()},
        }

    def _count(self, truth: str, codes: Array) -> None:
        for code, count in enumerate(np.bincount(codes).tolist()):
            if count:
                self._counts[truth][self._names[code]] += count
