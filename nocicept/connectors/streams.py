"""Bytewax sources and sinks."""

import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any

from bytewax.inputs import (
    DynamicSource,
    FixedPartitionedSource,
    StatefulSourcePartition,
    StatelessSourcePartition,
)
from bytewax.outputs import FixedPartitionedSink, StatefulSinkPartition

from nocicept.connectors.spool import Spool
from nocicept.contract import Batch

_BYTES_A_POLL = 2**19
_MESSAGES_A_POLL = 1024
_POLL_SECONDS = 0.01
_DRAIN_SECONDS = 2.0


class SpoolSource(
    FixedPartitionedSource[list[Batch], int], StatefulSourcePartition[list[Batch], int]
):
    """Every spooled batch reaches the checkpointed state exactly once.

    Once `stopping` is true it drains briefly and ends, which makes Bytewax take a last checkpoint.
    """

    def __init__(self, spool: Spool, stopping: Callable[[], bool], kept_seconds: float) -> None:
        self._spool, self._stopping, self._kept_seconds = spool, stopping, kept_seconds
        self._position, self._end_at_start = 0, spool.end()
        self.recovering = False
        """Whether the latest batches were in the spool before this start."""
        self._snapshots: list[int] = []
        self._stop_at: tuple[int, float] | None = None
        self._poll_at = 0.0

    def list_parts(self) -> list[str]:
        return ["spool"]

    def build_part(self, step_id: str, for_part: str, resume_state: int | None) -> "SpoolSource":
        # A position past the end belongs to a spool that has since been removed.
        self._position = resume_state if resume_state and resume_state <= self._spool.end() else 0
        return self

    def next_batch(self) -> list[list[Batch]]:
        if len(self._snapshots) > 1:
            # Bytewax polls again only when a snapshot is durable. One more is kept in hand.
            self._spool.trim(self._snapshots.pop(0), self._kept_seconds)
        if self._stopping():
            self._stop_at = self._stop_at or (self._spool.end(), time.monotonic() + _DRAIN_SECONDS)
            if self._position >= self._stop_at[0] or time.monotonic() > self._stop_at[1]:
                raise StopIteration
        # Bytewax spins while it waits for `next_awake`, and this is its only input, so sleep here.
        time.sleep(max(0, self._poll_at - time.monotonic()))
        self.recovering = self._position < self._end_at_start
        batches, self._position = self._spool.read(self._position, _BYTES_A_POLL)
        behind = batches and self._position < self._spool.end()
        self._poll_at = 0 if behind else time.monotonic() + _POLL_SECONDS
        return [batches] if batches else []

    def next_awake(self) -> datetime:
        return datetime.now(UTC)

    def snapshot(self) -> int:
        self._snapshots.append(self._position)
        return self._position


class BatchSource(DynamicSource[list[Batch]], StatelessSourcePartition[list[Batch]]):
    """Reads an iterator at full speed. An error ends the input, and is kept for the caller."""

    def __init__(self, batches: Iterator[Batch]) -> None:
        self._batches = batches
        self.error: BaseException | None = None

    def build(self, step_id: str, worker_index: int, worker_count: int) -> "BatchSource":
        return self

    def next_batch(self) -> list[list[Batch]]:
        taken, weight = [], 0
        try:
            while weight < _MESSAGES_A_POLL and not self.error:
                taken.append(next(self._batches))
                weight += 1 + sum(1 + len(each.payload) // 1024 for each in taken[-1].messages)
        except StopIteration:
            pass
        except Exception as error:
            self.error = error
        if not taken:
            raise StopIteration
        return [taken]


class CallbackSink(FixedPartitionedSink[Any, None], StatefulSinkPartition[Any, None]):
    """Partitioned, because a checkpoint waits for no other kind of sink."""

    def __init__(self, write: Callable[[Any], None]) -> None:
        self._write = write

    def list_parts(self) -> list[str]:
        return ["sink"]

    def build_part(self, step_id: str, for_part: str, resume_state: None) -> "CallbackSink":
        return self

    def write_batch(self, values: list[Any]) -> None:
        for value in values:
            self._write(value)

    def snapshot(self) -> None:
        return None
