"""The hand flow's detection figures, on runs that training never saw.

Usage: python -m benchmarks.hand_detection [simulated] [so101-arm] [cable-jaw] [false-incidents]
"""

import sys
import tempfile
import time
from pathlib import Path

from benchmarks import hand_rivals
from benchmarks.workspace import DATA, hand_config, write_simulated
from nocicept.connectors import recordings
from nocicept.contract import quietly
from nocicept.flows.hand.simulator import NOISE, simulate
from nocicept.runtime import datasets, training
from nocicept.runtime.deployment import Deployment
from nocicept.runtime.evaluation import OURS, Evaluation, Plan

TEST_SEEDS = 10_000
HEALTHY_HOURS = 72
SHOWN = (
    "f1",
    "f1_all_samples",
    "faults",
    "caught",
    "caught_within_100_ms",
    "median_delay_seconds",
    "false_incidents",
    "hours",
    "reconstruction_median_error",
)


def trained(folder, name):
    flow = hand_config(folder).flows["hands"]
    if name in ("simulated", "false-incidents"):
        files = [write_simulated(flow, Path(folder, "healthy.jsonl"), 100, range(12))]
    else:
        files = recordings.find([DATA / name / "train"])
    start = time.monotonic()
    training.train(flow, files, quietly)
    print(f"\n## {name}: trained in {time.monotonic() - start:.0f} s")
    return Deployment.load(flow), files


def runs_in(deployment, files):
    loaded = datasets.load(deployment.config, deployment.model.layout, files, quietly)
    return [run.samples for run in loaded]


def show(evaluation, title, only=None):
    print(f"\n{title}\n\n| data | method | {' | '.join(SHOWN)} |")
    for condition, methods in evaluation.figures().items():
        for method, figures in methods.items():
            cells = ["-" if figures[key] is None else f"{figures[key]:.4g}" for key in SHOWN]
            if only in (None, method):
                print(f"| {condition} | {method} | {' | '.join(cells)} |", flush=True)


def detection(deployment, files, test, bias):
    healthy = runs_in(deployment, files)
    rivals = {
        "deterministic LSTM": hand_rivals.deterministic_lstm(healthy),
        "paper as written": hand_rivals.paper_as_written(healthy),
    }
    evaluation = Evaluation(deployment, rivals)
    evaluation.on_healthy(test, quietly)
    evaluation.with_faults(test, Plan(("distortion", "loss", "compound"), 0.05), quietly)
    evaluation.with_faults(test, Plan(["bias"], bias, faults=400), quietly)
    show(evaluation, f"Size 0.05 rad, but bias {bias:g} rad")
    evaluation = Evaluation(deployment)
    evaluation.with_faults(test, Plan(size=0.1, faults=200), quietly)
    show(evaluation, "Size 0.1 rad", only=OURS)


def false_incidents(deployment):
    evaluation = Evaluation(deployment)
    for run in range(HEALTHY_HOURS * 6):
        evaluation.on_healthy([simulate(600, 3 * TEST_SEEDS + run)], quietly)
    show(evaluation, "Healthy")


def main(names):
    for name in names or ("simulated", "so101-arm", "cable-jaw", "false-incidents"):
        with tempfile.TemporaryDirectory() as folder:
            deployment, files = trained(folder, name)
            if name == "false-incidents":
                false_incidents(deployment)
            elif name == "simulated":
                test = [simulate(120, TEST_SEEDS + run) for run in range(24)]
                detection(deployment, files, test, bias=6 * NOISE)
            else:
                test = runs_in(deployment, recordings.find([DATA / name / "test"]))
                detection(deployment, files, test, bias=0.1)


if __name__ == "__main__":
    main(sys.argv[1:])
