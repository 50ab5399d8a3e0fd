"""The clock of one robot whose messages are parts of work cycles, and keep no steady rate.

A robot is waiting for an answer, so nothing is held back for reordering. A row is `t`, the main
input, the cycle's id, and then the other parts.

>>> arrivals = Arrivals(period=0.1)
>>> rows = [(1.0, b"frame", 7, None), (1.0, None, 7, "plan"), (1.0, b"frame", 7, None)]
>>> [arrivals.push(row, now=50.0) for row in rows]
[0, 1, 'duplicate']
>>> arrivals.due(now=51.0, timeout=2.0), arrivals.due(now=53.0, timeout=2.0)
([], [(1.0, 7)])
"""

import math
import zlib
from typing import Any

from nocicept.operators.clock import GAP_PERIODS, Row, has_stopped

MOST_OPEN = 64
"""With more cycles than this waiting, the oldest one's time is up."""
_REMEMBERED = 32


class Arrivals:
    def __init__(self, period: float) -> None:
        self.period = period
        self.last = -math.inf
        self.gap = 0.0
        self.repeats = 0
        self.recent: list[int] = []
        self.open: dict[str, tuple[float, float, Any]] = {}
        """For each cycle: when it was first heard of, that message's `t`, and its id."""

    def push(self, row: Row, now: float) -> int | str:
        """The row's `Samples.steps`, which is 0 or 1, or the reason that it is refused."""
        t, main, cycle, *parts = row
        if main is None and (cycle is None or all(part is None for part in parts)):
            return "missing_field"
        mark = zlib.crc32(repr([zlib.crc32(v) if type(v) is bytes else v for v in row]).encode())
        if mark in self.recent:
            self.repeats += 1
            return "clock_stopped" if has_stopped(self.repeats, self.period) else "duplicate"
        self.recent, self.repeats = [mark, *self.recent[: _REMEMBERED - 1]], 0
        if cycle is not None:
            self.open.setdefault(str(cycle), (now, t, cycle))
        if main is None:
            return 1
        gap, self.last = abs(t - self.last), t
        in_run = gap <= GAP_PERIODS * max(self.period, self.gap, 0.1)
        self.gap = gap if gap < math.inf else 0.0
        return int(in_run)

    def due(self, now: float, timeout: float) -> list[tuple[float, Any]]:
        """The `t` and id of each cycle whose time is up. Either clock may have been set back."""
        over = list(self.open)[:-MOST_OPEN]
        late = [k for k, (heard, *_) in self.open.items() if abs(now - heard) > timeout]
        return [self.open.pop(key)[1:] for key in dict.fromkeys(over + late)]

    def end_run(self) -> list[tuple[float, Any]]:
        self.last, self.recent = -math.inf, []
        return self.due(math.inf, 0.0)
