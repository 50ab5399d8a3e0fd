"""Wear, creep and `adapt` on the hand flow.

Run as `python -m benchmarks.hand_wear [adapt] [tool] [creep] [healthy] [wear] [cost]`.
Errors on the simulated hand leave out the samples in which a joint presses on an object.
"""

import sys
import tempfile
import time
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks.workspace import DATA, hand_config, simulated_messages, write_runs
from nocicept.connectors import recordings
from nocicept.contract import Batch, Samples, quietly
from nocicept.flows.hand import simulator
from nocicept.operators import debounce, runs
from nocicept.runtime import datasets, training
from nocicept.runtime.deployment import Deployment
from nocicept.runtime.monitor import Monitor

ROBOT = "robot"


def trained(make_files):
    with tempfile.TemporaryDirectory() as folder:
        flow = hand_config(folder).flows["hands"]
        training.train(flow, make_files(flow, Path(folder)), quietly)
        return Deployment.load(flow)


@cache
def simulated():
    healthy = [simulator.simulate(100, seed) for seed in range(12)]
    return trained(lambda flow, folder: [write_runs(flow, folder / "healthy.jsonl", healthy)])


@cache
def real(name):
    return trained(lambda *_: recordings.find([DATA / name / "train"]))


def load(deployment, folder):
    files = recordings.find([DATA / folder])
    found = datasets.load(deployment.config, deployment.model.layout, files, quietly)
    return [run.samples for run in found]


def frozen(deployment):
    return Deployment.of(deployment.config.with_settings({"follow_wear": False}), deployment.model)


class Robot:
    """Scores one run after another, as the service would."""

    def __init__(self, deployment):
        self._deployment, detector = deployment, deployment.detector
        self.state, self._debounce = detector.new_state(1), debounce.new_state(1, detector.subjects)
        detector.enrol(self.state, 0, ROBOT)
        self.events, self.seconds = [], 0.0

    def expects(self, run):
        detector, period = self._deployment.detector, self._deployment.model.layout.period
        t = self.seconds + period * np.arange(len(run))
        verdicts = [
            detector.step(self.state, 0 * part.steps, part) for _, part in runs.in_chunks(run)
        ]
        verdict, self.seconds = runs.join_verdicts(verdicts), t[-1] + period
        for row, _, code, _ in self._deployment.debounce(
            self._debounce, 0 * run.steps, t, verdict.codes
        )[1]:
            self.events.append((t[row], str(detector.diagnoses[code - 1]) if code else "resolved"))
        return verdict.signals["expected"]


def with_joints(run, joints):
    return Samples(run.t, run.steps, run.values | {"joints": joints})


def with_truth(seconds, seed):
    """A run, where its joints would be with no noise, and which of those are free."""
    seen = {}

    def spy(free, objects, on_objects=simulator._on_objects):
        seen.update(free=free, held=on_objects(free, objects))
        return seen["held"]

    with mock.patch.object(simulator, "_on_objects", spy):
        return simulator.simulate(seconds, seed), seen["free"], seen["free"] == seen["held"]


def rms(errors):
    return float(np.sqrt(np.mean(np.square(errors))))


def adapted(deployment, given):
    model = deployment.config.flow.adapt(deployment.model, ROBOT, given, only_latest=False).model
    return Deployment.of(deployment.config, model)


def error_of(deployment, run, rows):
    robot = Robot(deployment)
    errors = robot.expects(run) - run.values["joints"]
    rows = rows & (runs.age(run.steps) > 50)[:, None]
    return rms(errors[rows]), sum(name != "resolved" for _, name in robot.events)


def adapt():
    def drifted(run):
        return with_joints(run, 1.1 * run.values["joints"] + 0.02)

    before = simulated()
    after = adapted(before, [drifted(simulator.simulate(120, 50))])
    run, _, free = with_truth(600, 51)
    print(
        "the paper's drift, error and incidents:",
        *(error_of(each, drifted(run), free) for each in (before, after)),
    )

    # Only the lower half of each joint's range is visited, and has changed.
    lowest, span = simulator._LOWEST, simulator._HIGHEST - simulator._LOWEST
    with mock.patch.object(simulator, "_HIGHEST", lowest + span / 2):
        after = adapted(before, [drifted(simulator.simulate(120, 52))])
        run, _, free = with_truth(600, 53)
    print("the changed half:", *(error_of(each, drifted(run), free) for each in (before, after)))
    for start in (0.55, 0.5):
        with mock.patch.object(simulator, "_LOWEST", lowest + start * span):
            run, _, free = with_truth(600, 54)
        print(
            f"unchanged, from {start:.0%}:",
            *(error_of(each, run, free) for each in (before, after)),
        )


def tool():
    """Each of the other tool's five runs is scored after adapting to the other four."""
    before, found = real("cable-jaw"), []
    other = load(before, "cable-jaw/other-tool")
    for run in other:
        after = adapted(before, [each for each in other if each is not run])
        found.append([*error_of(before, run, True), *error_of(after, run, True)])
    found = np.array(found)
    print(
        f"tool change: {rms(found[:, 0]):.4f} → {rms(found[:, 2]):.4f} rad, incidents",
        found[:, 1::2].sum(0),
    )


def creeping(deployment, work, joint, rate=0.1):
    """After ten healthy minutes, for 90 more. Returns each event and the error at its time."""
    robot, period = Robot(deployment), deployment.model.layout.period
    while robot.seconds < 6000:
        run = next(work)
        joints = run.values["joints"].copy()
        joints[:, joint] += (
            rate / 3600 * (robot.seconds + period * np.arange(len(run)) - 600).clip(0)
        )
        robot.expects(with_joints(run, joints))
    return [(name, round(float(rate / 3600 * (t - 600)), 3)) for t, name in robot.events]


def creep():
    for joint, rate in ((0, 0.1), (5, -0.1), (10, 0.1), (15, -0.1)):
        work = (simulator.simulate(600, 100 * joint + k) for k in range(100, 200))
        print(f"simulated joint{joint}:", creeping(simulated(), work, joint, rate), flush=True)
    arm = real("so101-arm")
    unseen, rng = load(arm, "so101-arm/test"), np.random.default_rng(0)
    for joint in range(6):
        work = (unseen[k] for k in rng.integers(len(unseen), size=10_000))
        print(f"so101 joint{joint}:", creeping(arm, work, joint, 0.1 * (-1) ** joint), flush=True)


def healthy(hours=24):
    """All twelve of the real arm's tasks, over and over in random order."""
    arm, rng = real("so101-arm"), np.random.default_rng(7)
    robot, tasks = Robot(arm), load(arm, "so101-arm")
    while robot.seconds < hours * 3600:
        robot.expects(tasks[rng.integers(len(tasks))])
    print(f"{hours} h of the healthy real arm:", robot.events)


def wear(hours=24):
    """Each joint's zero and scale move steadily, to at most 0.012 rad by the end."""
    rng, errors = np.random.default_rng(0), []
    robots = [Robot(each) for each in (frozen(simulated()), simulated())]
    zero, slope = rng.choice([-1, 1], (2, simulator.JOINTS)) * [[0.008], [0.004]]
    middle, half = (
        (simulator._HIGHEST + simulator._LOWEST) / 2,
        (simulator._HIGHEST - simulator._LOWEST) / 2,
    )
    for number in range(hours * 6):
        run, truth, free = with_truth(600, 5000 + number)
        share = (number + np.linspace(0, 1, len(run))[:, None]) / (hours * 6)
        worn = share * (zero + slope * (truth - middle) / half)
        run = with_joints(run, run.values["joints"] + worn)
        free[:50] = False
        expected = [robot.expects(run) for robot in robots]
        errors.append(
            [
                [rms((each - to)[free]) for each in expected]
                for to in (truth + worn, run.values["joints"])
            ]
        )
    for name, part in (("all", np.array(errors)), ("last hour", np.array(errors[-6:]))):
        for against, own in zip(("true angle", "reading"), part.transpose(1, 2, 0), strict=True):
            print(
                f"wear, {name}, against the {against}: frozen {rms(own[0]):.4f}, "
                f"followed {rms(own[1]):.4f}"
            )
    print(
        "events, frozen and followed:",
        *(len(robot.events) for robot in robots),
        robots[1].events[:6],
    )
    print(
        "updates",
        robots[1].state["wear"]["updates"].sum(),
        "discarded",
        robots[1].state["wear"]["discarded"].sum(),
    )


def cost(robots=64, seconds=20):
    """In batches of one sample a robot, as they come live."""
    on = simulated()
    streams = [simulated_messages(on.config, f"cell{n}", seconds, n) for n in range(robots)]
    batches = [Batch(list(tick), None) for tick in zip(*streams, strict=True)]
    taken = {}
    for deployment in (frozen(on), on) * 4:
        monitor, began = Monitor(deployment, None), time.process_time()
        for batch in batches:
            monitor.score([batch])
        seconds = time.process_time() - began
        taken[deployment is on] = min(taken.get(deployment is on, np.inf), seconds)
    print(f"{taken[False] / taken[True]:.0%} of the throughput with `follow_wear` off")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["adapt", "tool", "creep", "healthy", "wear", "cost"]:
        globals()[part]()
