"""From one flow's messages to samples in order: routing, decoding, and each robot's clock."""

from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np

from nocicept.contract import Array, Batch, Cyclic, Layout, Refusal, Samples
from nocicept.operators.arrivals import Arrivals
from nocicept.operators.clock import Clock, Outcome, Row
from nocicept.runtime.config import FlowConfig

MOST_ROBOTS = 2000
_LONGEST_NAME = 128
_NOT_OURS, _OVER_LIMIT = -1, -2
_OVER_LIMIT_REFUSAL = Refusal(
    "too_many_robots",
    f"a flow takes {MOST_ROBOTS} robots, with names of up to {_LONGEST_NAME} characters",
)


class Intake:
    """Robots are known by their index in `names`."""

    def __init__(
        self,
        config: FlowConfig,
        layout: Layout,
        on_sample: Callable[[str, float], None],
        on_refusal: Callable[[str | None, Refusal], None],
        keep_labels: bool = False,
    ) -> None:
        self._config, self._period, self._keep_labels = config, layout.period, keep_labels
        self._on_sample, self._on_refusal = on_sample, on_refusal
        self._widths = layout.widths
        self._codec = config.codec(layout)
        self.names: list[str] = []
        self._timeout = config.flow.cycle_timeout if isinstance(config.flow, Cyclic) else None
        self.clocks: list[Any] = []
        """Each is a Clock, or the Arrivals of a Cyclic flow."""
        self.reminders = 0
        """How many of the waiting rows are no sample, but say that a cycle's time is up."""
        self._by_name: dict[str, int] = {}
        self._by_topic: dict[str, int] = {}
        self._robots: list[int] = []
        self._rows: list[Row] = []
        self._steps: list[int] = []

    def add_robot(self, name: str) -> int:
        if name not in self._by_name:
            self._by_name[name] = len(self.names)
            self.names.append(name)
            self.clocks.append((Arrivals if self._timeout else Clock)(self._period))
        return self._by_name[name]

    def push(self, batch: Batch) -> None:
        keep_labels, timeout = self._keep_labels, self._timeout
        decode, by_topic, clocks = self._codec.decode, self._by_topic, self.clocks
        if timeout and batch.received:
            for each, arrivals in enumerate(clocks):
                self._remind(each, arrivals.due(batch.received, timeout))
        for topic, payload, label in batch.messages:
            robot = by_topic.get(topic)
            if robot is None:
                robot = self._route(topic)
            if robot < 0:
                if robot == _OVER_LIMIT:
                    self._on_refusal(None, _OVER_LIMIT_REFUSAL)
                continue
            for row in decode(payload):
                if type(row) is Refusal:
                    self._on_refusal(self.names[robot], row)
                elif timeout:
                    # A typed recording has no receive clock, so the robot's own stands in.
                    now = batch.received or row[0]
                    self._remind(robot, clocks[robot].due(now, timeout))
                    self._accept_part(robot, row, label, clocks[robot].push(row, now))
                else:
                    self._accept(robot, clocks[robot].push((*row, label) if keep_labels else row))
        if batch.ends_run:
            for robot, clock in enumerate(clocks):
                (self._remind if timeout else self._accept)(robot, clock.end_run())

    def waiting(self) -> int:
        return len(self._rows)

    def take(self) -> tuple[Array, Samples] | None:
        """The rows that are ready, and their robots. Labels come as the value `label`."""
        if not self._rows:
            return None
        rows = [row[:-1] for row in self._rows] if self._keep_labels else self._rows
        samples = self._codec.stack(rows, self._steps)
        if self._keep_labels:
            samples.values["label"] = np.array([row[-1] for row in self._rows], object)
        robots = np.array(self._robots)
        self._robots, self._rows, self._steps, self.reminders = [], [], [], 0
        return robots, samples

    def snapshot(self) -> dict[str, dict[str, Any]]:
        clocks = ({k: copy(value) for k, value in vars(clock).items()} for clock in self.clocks)
        return dict(zip(self.names, clocks, strict=True))

    def restore(self, saved: dict[str, dict[str, Any]], widths: dict[str, int] | None) -> None:
        """A clock holds rows of the model that it ran under, so another shape starts it afresh."""
        for name, fields in saved.items():
            clock = self.clocks[self.add_robot(name)]
            if widths in (None, self._widths):
                vars(clock).update(fields, period=self._period)

    def _route(self, topic: str) -> int:
        name = self._config.robot(topic)
        if name is None:
            robot = _NOT_OURS
        elif len(name) > _LONGEST_NAME or (
            name not in self._by_name and len(self.names) >= MOST_ROBOTS
        ):
            return _OVER_LIMIT
        else:
            robot = self.add_robot(name)
        if len(self._by_topic) < 10 * MOST_ROBOTS:
            self._by_topic[topic] = robot
        return robot

    def _accept(self, robot: int, outcomes: list[Outcome]) -> None:
        for row, steps in outcomes:
            if isinstance(steps, int):
                self._robots.append(robot)
                self._rows.append(row)
                self._steps.append(steps)
                self._on_sample(self.names[robot], row[0])
            else:
                refusal = Refusal(steps, self._explain(steps, robot, row[0]))
                self._on_refusal(self.names[robot], refusal)

    def _accept_part(self, robot: int, row: Row, label: str, steps: int | str) -> None:
        if row[1] is None and isinstance(steps, int):
            # Plans and outcomes must not hide a camera's silence.
            self._queue_unheard(robot, row, label)
        else:
            self._accept(robot, [((*row, label) if self._keep_labels else row, steps)])

    def _remind(self, robot: int, due: list[tuple[float, Any]]) -> None:
        for t, cycle in due:
            self._queue_unheard(robot, (t, None, cycle, *[None] * len(self._codec.inputs[2:])))
            self.reminders += 1

    def _queue_unheard(self, robot: int, row: Row, label: str = "normal") -> None:
        self._robots.append(robot)
        self._rows.append((*row, label) if self._keep_labels else row)
        self._steps.append(1)

    def _explain(self, reason: str, robot: int, t: float) -> str:
        if reason == "missing_field":
            main, cycle, *parts = (f"`{self._config.key(i.name)}`" for i in self._codec.inputs)
            return f"a sample has no {main}, nor a {cycle} with any of {', '.join(parts)}"
        if reason == "rate":
            rate = f"than the model's {1 / self._period:.3g} Hz"
            if self.clocks[robot].pace < 1:
                return f"samples come faster {rate}"
            return f"samples come slower {rate}, or most are lost, or `t` is not in exact seconds"
        if reason == "clock_stopped":
            return f"`t` has stopped at {t}"
        if reason == "time_jump":
            return f"a sample's time, {t}, is far from those around it"
        return f"the sample at {t} came twice, or too late"
