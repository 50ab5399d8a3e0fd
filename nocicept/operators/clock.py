"""Puts one robot's samples in order by its own clock, and finds where its runs start.

A sample that follows the last one passes straight through. Any other waits for a few more to
arrive, which show whether it was early, a stray, or the first of a new run. Nothing here reads
our own clock, so a replay decides the same.

>>> clock = Clock(period=0.1)
>>> rows = [(t,) for t in (1.1, 1.3, 1.2, 1.2, 9999.0, 1.4)]
>>> [(row[0], step) for each in rows for row, step in clock.push(each)]
[(1.1, 0), (1.2, 1), (1.3, 1), (1.2, 'late'), (1.4, 1), (9999.0, 'time_jump')]
"""

import math
from bisect import insort
from operator import itemgetter
from typing import Any

Row = tuple[Any, ...]
"""`t`, then the flow's inputs."""
Outcome = tuple[Row, int | str]
"""A row with its `Samples.steps`, or with the reason that it is refused."""

HARMLESS = ("duplicate", "late")
"""Refusals that any healthy link causes now and then."""
_HOLD = 4
GAP_PERIODS = 10
_LATE_SECONDS = 1.0
_PACES = (0.7, 1.65)
"""How far the stream's period may be from the model's, as a ratio.

No step counts for more than two periods, so lost samples do not look like a slower stream.
"""
_STOPPED_SECONDS = 2.0
_PACE_GAIN = 1 / 32


def has_stopped(repeats: int, period: float) -> bool:
    return repeats > max(_STOPPED_SECONDS / period, GAP_PERIODS)


class Clock:
    def __init__(self, period: float) -> None:
        self.period = period
        self.last = -math.inf
        self.pace = 1.0
        self.whole_seconds = False
        self.refusing = False
        self.repeats = 0
        self.held: list[Row] = []

    def push(self, row: Row) -> list[Outcome]:
        ahead = row[0] - self.last
        if 0 < ahead <= 1.5 * self.period and not self.held:
            return [self._release(row, 1)]
        if self.last == -math.inf:
            return [self._release(row, 0)]
        if not self._follows(row):
            if ahead == 0 or (row[0] % 1 and any(row[0] == held[0] for held in self.held)):
                return [self._repeat(row, "duplicate")]
            if -max(_LATE_SECONDS, GAP_PERIODS * self.period) <= ahead < 0:
                return [self._repeat(row, "late")]
        insort(self.held, row, key=itemgetter(0))
        outcomes = self._drain(insist=len(self.held) > _HOLD)
        if any(released is row for released, _ in outcomes):
            outcomes += self._drop_strays()
        return outcomes

    def end_run(self) -> list[Outcome]:
        """Let go of whatever is waiting. The next sample starts a run."""
        outcomes = []
        while self._next_in_run() is not None:
            outcomes += self._drain(insist=True)
        outcomes += [(row, "time_jump") for row in self.held]
        self.held, self.last, self.pace = [], -math.inf, 1.0
        return outcomes

    def _repeat(self, row: Row, reason: str) -> Outcome:
        self.repeats += 1
        return row, "clock_stopped" if has_stopped(self.repeats, self.period) else reason

    def _follows(self, row: Row) -> bool:
        ahead = row[0] - self.last
        if self.whole_seconds and ahead in (0, 1):
            return True
        return 0 < ahead <= 1.5 * self.period

    def _next_in_run(self) -> int | None:
        for index, row in enumerate(self.held):
            if self._follows(row) or 0 < row[0] - self.last <= GAP_PERIODS * self.period:
                return index
        return None

    def _drain(self, insist: bool) -> list[Outcome]:
        outcomes = []
        while self.held:
            index = self._next_in_run()
            if index is not None and self._follows(self.held[index]):
                outcomes.append(self._release(self.held.pop(index), 1))
            elif not insist:
                break
            elif index is not None:
                row = self.held.pop(index)
                outcomes.append(self._release(row, round((row[0] - self.last) / self.period)))
            else:
                earliest = self.held[len(self.held) // 2][0] - _HOLD * GAP_PERIODS * self.period
                first = next(i for i, row in enumerate(self.held) if row[0] >= earliest)
                outcomes.append(self._release(self.held.pop(first), 0))
            insist = False
        return outcomes

    def _drop_strays(self) -> list[Outcome]:
        reach = self.last + _HOLD * GAP_PERIODS * self.period
        strays = [row for row in self.held if not self.last < row[0] <= reach]
        self.held = [row for row in self.held if self.last < row[0] <= reach]
        return [(row, "time_jump") for row in strays]

    def _release(self, row: Row, steps: int) -> Outcome:
        t = row[0]
        if self.whole_seconds or not steps:
            self.whole_seconds = t % 1 == 0 and self.period < 0.75
        if not (self.whole_seconds and steps):
            self.pace += _PACE_GAIN * (min(abs(t - self.last) / self.period, 2) - self.pace)
        self.last, self.repeats = t, 0
        was_refusing, self.refusing = self.refusing, not _PACES[0] < self.pace < _PACES[1]
        return row, "rate" if self.refusing else 0 if was_refusing else steps
