"""Raises `no_data` when a robot goes quiet, and `bad_data` when it sends what we cannot use."""

import math
from dataclasses import dataclass
from typing import Any

from nocicept.contract import Diagnosis, Refusal
from nocicept.runtime.incidents import Ledger

_REFUSALS_TO_RAISE = 5
_CLEAN_SECONDS = 3.0
"""Good data for this long forgives every refusal before it."""
_LONGEST_TICK = 2.0
"""More than this between batches is our own absence, not a robot's silence."""


@dataclass
class _Stream:
    heard: float
    quiet: bool = False
    last_t: float | None = None
    refused: int = 0
    refused_since_sample: int = 0
    clean: int = 0


class StreamHealth:
    def __init__(self, ledger: Ledger, period: float, no_data_seconds: float) -> None:
        self._ledger = ledger
        self._patience = max(no_data_seconds, 10 * period)
        self._clean_samples = math.ceil(_CLEAN_SECONDS / period)
        self._streams: dict[str, _Stream] = {}
        self._awake = self._checked = 0.0
        """Seconds for which we have been listening."""
        self.received: float | None = None

    def tick(self, received: float | None) -> None:
        """Move the receive clock on."""
        if received is not None and self.received is not None:
            self._awake += min(max(received - self.received, 0), _LONGEST_TICK)
        self.received = received
        if self._awake - self._checked >= 0.25:
            self._checked = self._awake
            for robot, stream in self._streams.items():
                if not stream.quiet and self._awake - stream.heard > self._patience:
                    self._went_quiet(robot, stream)

    def expect(self, robot: str) -> _Stream:
        if robot not in self._streams:
            self._streams[robot] = _Stream(self._awake)
        return self._streams[robot]

    def accepted(self, robot: str, t: float) -> None:
        stream = self._streams.get(robot) or self.expect(robot)
        stream.last_t, stream.refused_since_sample = t, 0
        self._heard(robot, stream)
        if stream.refused:
            stream.clean += 1
            if stream.clean >= self._clean_samples:
                stream.refused = 0
                self._resolve(robot, "bad_data")

    def refused(self, robot: str, refusal: Refusal) -> None:
        stream = self.expect(robot)
        self._heard(robot, stream)
        # A rare bad payload among good ones does not add up to an incident.
        forgiven = 0 if stream.refused >= _REFUSALS_TO_RAISE else stream.clean // 20
        stream.refused, stream.clean = max(0, stream.refused - forgiven) + 1, 0
        stream.refused_since_sample += 1
        if stream.refused == _REFUSALS_TO_RAISE:
            summary = f"Samples from {robot} are being refused: {refusal.detail}."
            self._fire(robot, "bad_data", 0, summary, {"reason": refusal.reason})

    def snapshot(self) -> dict[str, Any]:
        streams = {robot: dict(vars(stream)) for robot, stream in self._streams.items()}
        return {"clocks": (self._awake, self._checked, self.received), "streams": streams}

    def restore(self, saved: dict[str, Any]) -> None:
        self._awake, self._checked, self.received = saved["clocks"]
        self._streams = {robot: _Stream(**stream) for robot, stream in saved["streams"].items()}

    def _went_quiet(self, robot: str, stream: _Stream) -> None:
        stream.quiet, silence = True, self._awake - stream.heard
        summary = (
            f"No new sample from {robot} for {silence:.0f} s. Check that it is on, and its link to "
            "the broker."
        )
        self._fire(robot, "no_data", silence, summary, {"last_t": stream.last_t})

    def _heard(self, robot: str, stream: _Stream) -> None:
        if stream.quiet:
            self._resolve(robot, "no_data")
        stream.heard, stream.quiet = self._awake, False

    def _now(self, robot: str) -> float:
        """A typed recording has no receive clock, so the robot's own stands in."""
        return self.received or self._streams[robot].last_t or 0.0

    def _fire(
        self, robot: str, fault: str, since: float, summary: str, evidence: dict[str, Any]
    ) -> None:
        stream, now = self._streams[robot], self._now(robot)
        origin = stream.last_t, stream.refused_since_sample
        diagnosis, times = Diagnosis(fault, None), (now, now - since)
        self._ledger.fire(robot, fault, diagnosis, "warning", times, (summary, evidence), origin)

    def _resolve(self, robot: str, fault: str) -> None:
        # A broker's backlog is stamped with the start of our absence.
        standing = self._ledger.standing.get((robot, fault))
        now = max(self._now(robot), standing.t) if standing and self.received else self._now(robot)
        self._ledger.resolve(robot, fault, now, now)
