"""Runs for the teleop benchmarks: simulated, real, and real with faults applied to them.

The faults here share no code with the product's synthesiser, and use no fitted model.
"""

import json
from typing import NamedTuple

import numpy as np

from benchmarks.workspace import DATA
from nocicept.contract import Diagnosis, Layout, Samples
from nocicept.flows.teleop.simulator import PERIOD, Failure, simulate

SENSORS = ("follower_sensor", "leader_sensor")
NINE = [
    *(Diagnosis(kind, None) for kind in ("normal", "communication", "actuator")),
    *(Diagnosis(kind, f"joint{joint}") for kind in SENSORS for joint in range(3)),
]
LOSSES = (0.3, 0.8)
CHANGED = 0.01
"""In radians, of the follower's reading."""


class Trial(NamedTuple):
    samples: Samples
    truth: Diagnosis
    onset: int
    shown: int
    """The first row at which the fault has changed the motion."""


def as_run(joints, leader, period):
    rows = np.arange(len(joints))
    return Samples(rows * period, np.minimum(rows, 1), {"joints": joints, "leader": leader})


def layout_of(run):
    period = float(np.median(np.diff(run.t)))
    return Layout(period, {name: each.shape[1] for name, each in run.values.items()})


def follower_alone(run):
    return Samples(run.t, run.steps, {"joints": run.values["joints"]})


def simulated_trials(each, seed, losses=LOSSES, onsets=(2, 12), classes=NINE):
    """`each` runs of 30 s for every class. A fault lasts to the end of its run."""
    rng = np.random.default_rng(seed)
    for truth in classes:
        for _ in range(each):
            healthy = simulate(30, seed := seed + 1)
            if truth.fault == "normal":
                yield Trial(healthy, truth, 0, 0)
                continue
            onset, joint = round(rng.uniform(*onsets) / PERIOD), int((truth.channel or "0")[-1])
            failure = Failure(truth.fault, slice(onset, None), joint, rng.uniform(*losses))
            run = simulate(30, seed, failure)
            changed = np.abs(run.values["joints"] - healthy.values["joints"]).max(1) > CHANGED
            yield Trial(run, truth, onset, int(changed.argmax()) if changed.any() else len(run))


def with_noise(run, kind, decibels, spread, rng):
    """`spread` is each joint's standard deviation in healthy work. Both arms get the noise."""
    shape = run.values["joints"].shape
    draw = {
        "Gaussian": lambda: rng.normal(size=shape),
        "uniform": lambda: rng.uniform(-1, 1, shape) * np.sqrt(3),
        "impulse": lambda: rng.choice([-1, 0, 1], shape, p=[0.025, 0.95, 0.025]) / np.sqrt(0.05),
    }[kind]
    size = spread * 10 ** (-decibels / 20)
    return Samples(run.t, run.steps, {k: v + size * draw() for k, v in run.values.items()})


def _read(path, leader):
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    columns = (np.array([each["payload"][key] for each in lines]) for key in ("joints", leader))
    return as_run(*columns, 0.02), lines[0].get("label")


def so101(part):
    paths = sorted((DATA / "so101-arm" / part).iterdir())
    return [_read(path, "tendons")[0] for path in paths]


def servo_arm():
    """Each run with its label."""
    return [_read(path, "leader") for path in sorted((DATA / "servo-arm-faults").glob("*.jsonl"))]


def lerobot(version):
    import pyarrow.parquet  # The tests use this module, and go without the `bench` extra.

    found = []
    for path in sorted((DATA / "formats" / f"lerobot-{version}/data").rglob("*.parquet")):
        table = {k: np.array(v) for k, v in pyarrow.parquet.read_table(path).to_pydict().items()}
        for episode in np.unique(table["episode_index"]):
            own = table["episode_index"] == episode
            found.append(as_run(table["observation.state"][own], table["action"][own], 1 / 30))
    return found


def _chase(start, targets, seconds, period):
    path = np.empty_like(targets)
    for row, target in enumerate(targets):
        start = path[row] = start + (target - start) * (1 - np.exp(-period / seconds))
    return path


def applied_trials(run, each, rng, seconds=4.0):
    """A stretch of the run with one fault to its end, `each` times for each of the four kinds.

    A fault counts if it moves some joint by 5% of that joint's range in the run (and of a typical
    joint's) for a second.
    """
    period = layout_of(run).period
    lead, length = round(3 / period), round(seconds / period)
    spans = np.ptp(run.values["joints"], axis=0)
    least = 0.05 * np.maximum(spans, np.median(spans))
    for kind in ("communication", "actuator", *SENSORS):
        for _ in range(each):
            at = int(rng.integers(round(1 / period), len(run) - length))
            part, onset = run[max(0, at - lead) : at + length].as_run().copy(), min(at, lead)
            joints, joint = part.values["joints"], int(rng.integers(len(spans)))
            healthy, before = joints[onset:].copy(), joints[onset - 1]
            if kind == "communication":
                joints[onset:] = before
            elif kind == "actuator":
                loss = rng.uniform(*LOSSES)
                joints[onset:] = _chase(before, healthy, 0.3 * loss / (1 - loss), period)
            elif kind == "follower_sensor":
                joints[onset:, joint] = 0
            else:
                part.values["leader"][onset:, joint] = 0
                joints[onset:, joint] = _chase(before[joint], np.zeros(length), 0.15, period)
            moved = (np.abs(joints[onset:] - healthy) > least).any(1)
            if moved.sum() * period >= 1:
                truth = Diagnosis(kind, f"joint{joint}" if kind in SENSORS else None)
                yield Trial(part, truth, onset, onset + int(moved.argmax()))
