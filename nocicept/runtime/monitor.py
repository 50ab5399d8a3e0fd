"""One flow under one model: a shard's batches in, a report out."""

import logging
import math
import time
from collections import Counter
from typing import Any

import msgspec

from nocicept.connectors import topics
from nocicept.contract import (
    PERIOD,
    Array,
    Batch,
    Outgoing,
    Refusal,
    Report,
    Samples,
    Scored,
)
from nocicept.operators.clock import HARMLESS
from nocicept.runtime.deployment import Deployment
from nocicept.runtime.fleet import Fleet
from nocicept.runtime.incidents import Ledger
from nocicept.runtime.intake import Intake
from nocicept.runtime.stream_health import StreamHealth

_LOG_EVERY_SECONDS = 30
_log = logging.getLogger(__name__)


class Monitor:
    """Its snapshot is arrays and builtins only, so it does not depend on our class names."""

    def __init__(self, deployment: Deployment, saved: dict[str, Any] | None) -> None:
        self.deployment, self._detector = deployment, deployment.detector
        config, layout = deployment.config, deployment.model.layout
        self._flow = config.name
        self._ledger = Ledger(config.name, deployment.version)
        self._health = StreamHealth(self._ledger, layout.period, config.no_data_seconds)
        self._intake = Intake(config, layout, self._health.accepted, self._on_refusal)
        self._fleet = Fleet(deployment)
        self._rejected: Counter[str] = Counter()
        self._logged: dict[str, float] = {}
        self._reported = False
        if saved:
            self._restore(saved)
        if not config.topic.names_robots:
            self._health.expect(config.name)

    def score(self, batches: list[Batch]) -> Report:
        for batch in batches:
            self._health.tick(batch.received)
            self._intake.push(batch)
        samples = self._intake.waiting() - self._intake.reminders
        taken = self._intake.take()
        scored, outputs = self._score(*taken) if taken else (None, [])
        samples -= len(scored.verdict.refused) if scored else 0
        events, rejected = self._ledger.take_events(), dict(self._rejected)
        standing = list(self._ledger.standing.values()) if events or not self._reported else None
        self._rejected.clear()
        self._reported = True
        robots, received = len(self._intake.names), batches[0].received
        results = events, standing, outputs, max(samples, 0), rejected, scored
        return Report(self._flow, *results, robots, received, self.deployment.version)

    def snapshot(self) -> dict[str, Any]:
        return self._fleet.snapshot() | {
            "widths": self.deployment.model.layout.widths,
            "clocks": self._intake.snapshot(),
            "health": self._health.snapshot(),
            "ledger": self._ledger.snapshot(),
        }

    def _restore(self, saved: dict[str, Any]) -> None:
        self._health.restore(saved["health"])
        self._ledger.restore(saved["ledger"])
        self._intake.restore(saved["clocks"], saved.get("widths"))
        self._fleet.restore(saved, self._intake.names)
        standing = self._fleet.state["debounce"]["standing"]
        for (robot, subject), event in list(self._ledger.standing.items()):
            if (
                isinstance(subject, int)
                and not standing[self._intake.add_robot(robot), subject:][:1].any()
            ):
                self._ledger.resolve(robot, subject, event.t, event.t)

    def _score(self, robots: Array, samples: Samples) -> tuple[Scored, list[Outgoing]]:
        names, detector, fleet = self._intake.names, self._detector, self._fleet
        fleet.admit(names)
        fleet.start_runs(robots, samples.steps)
        verdict = detector.step(fleet.state, robots, samples)
        standing, changes = self.deployment.debounce(
            fleet.state["debounce"], robots, samples.t, verdict.codes, verdict.signals.get(PERIOD)
        )
        for row, subject, code, since in changes:
            robot, t = names[robots[row]], samples.t[row].item()
            if not code:
                self._ledger.resolve(robot, subject, t, since)
                continue
            diagnosis = detector.diagnoses[code - 1]
            severity = self.deployment.faults[code - 1].severity
            description = detector.describe(samples, verdict, row, subject)
            self._ledger.fire(robot, subject, diagnosis, severity, (t, since), description, since)
        for row, refusal in verdict.refused.items():
            self._count(names[robots[row]], refusal)
        outputs = [
            Outgoing(
                topics.outgoing(name, self._flow, names[robots[row]]),
                msgspec.json.encode(payload),
                late and (late[0], msgspec.json.encode(late[1])),
            )
            for name, row, payload, late in detector.outputs(samples, verdict, standing)
        ]
        return Scored(samples, verdict), outputs

    def _on_refusal(self, robot: str | None, refusal: Refusal) -> None:
        self._count(robot, refusal)
        if robot is not None and refusal.reason not in HARMLESS:
            self._health.refused(robot, refusal)

    def _count(self, robot: str | None, refusal: Refusal) -> None:
        self._rejected[refusal.reason] += 1
        if refusal.reason in HARMLESS:
            return
        if time.monotonic() - self._logged.get(refusal.reason, -math.inf) > _LOG_EVERY_SECONDS:
            self._logged[refusal.reason] = time.monotonic()
            _log.warning("%s: refused input from %r: %s", self._flow, robot, refusal.detail)
