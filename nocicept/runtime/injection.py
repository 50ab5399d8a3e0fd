"""Puts faults into copies of healthy runs, and writes runs as messages."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from nocicept.connectors import recordings
from nocicept.contract import Array, Batch, Injection, InputError, Message, Samples, Testbed
from nocicept.operators import runs
from nocicept.runtime.config import FlowConfig
from nocicept.runtime.datasets import Run
from nocicept.runtime.deployment import Deployment


class Faulted(NamedTuple):
    samples: Samples
    injections: list[Injection]
    visible: list[Array]
    """For each injection, which of its rows show it."""

    def labels(self) -> Array:
        labels = np.full(len(self.samples), "normal", object)
        for each in self.injections:
            labels[each.rows] = f"{each.kind}:{each.channel}"
        return labels


def testbed(config: FlowConfig) -> Testbed:
    if not isinstance(config.flow, Testbed):
        raise InputError(f"a {config.kind} flow cannot inject faults, so it needs labelled data")
    return config.flow


def length_of(deployment: Deployment, kind: str, seconds: float) -> int:
    """The rows that a fault takes, if each of its parts lasts `seconds`."""
    kinds = testbed(deployment.config).fault_kinds
    for part in set(kind.split("+")) - kinds.keys():
        raise InputError(f"there is no fault {part!r}; the faults are {', '.join(kinds)}")
    rows = max(1, round(seconds / deployment.model.layout.period))
    return rows * sum(kinds[part] for part in kind.split("+"))


def apply(
    deployment: Deployment, run: Samples, injections: Sequence[Injection], rng: np.random.Generator
) -> Faulted:
    config, model = deployment.config, deployment.model
    copy = Samples(run.t, run.steps, {name: value.copy() for name, value in run.values.items()})
    visible = [testbed(config).inject(copy, model, each, rng) for each in injections]
    return Faulted(copy, list(injections), visible)


def write_copy(
    deployment: Deployment,
    healthy: Sequence[Run],
    path: Path,
    kind: str,
    channel: str,
    at: float,
    seconds: float,
    size: float | None,
) -> int:
    """Write the runs with one fault in each that is long enough. Returns how many were."""
    if path.suffix.lower() == ".mcap":
        raise InputError(f"{path}: only JSON Lines can hold the labels, so name a .jsonl file")
    if channel not in deployment.channels:
        raise InputError(f"there is no channel {channel!r}, only {', '.join(deployment.channels)}")
    start, length = round(at / deployment.model.layout.period), length_of(deployment, kind, seconds)
    long_enough = sum(len(run.samples) > start for run in healthy)
    if not long_enough:
        raise InputError(f"no run is as long as {at:g} s. Lower --at")
    rng = np.random.default_rng(0)
    with recordings.create(path) as write:
        for robot, run, _ in healthy:
            rows = slice(start, min(start + length, len(run)))
            planned = [Injection(kind, channel, rows, size)] if len(run) > start else []
            faulted = apply(deployment, run, planned, rng)
            for batch in as_batches(deployment.config, robot, faulted.samples, faulted.labels()):
                write(batch)
    return long_enough


def as_batches(
    config: FlowConfig, robot: str, samples: Samples, labels: Array | None = None
) -> Iterator[Batch]:
    """A message a sample."""
    codec, topic = config.codec(), config.topic.topic(robot)
    for start, part in runs.in_chunks(samples):
        own = ["normal"] * len(part) if labels is None else labels[start : start + len(part)]
        payloads = map(msgspec.json.encode, codec.encode(part))
        yield Batch([Message(topic, *pair) for pair in zip(payloads, own, strict=True)], None)
