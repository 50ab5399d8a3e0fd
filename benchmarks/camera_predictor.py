"""The failure predictor on the simulated cell: as shipped, ablated, and as the paper has it.

4,000 cycles with a bad frame, and 1,000 healthy ones, in 200 runs. 160 runs train, and 40 test.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from scipy.special import expit

from benchmarks import camera_paper
from benchmarks.camera_data import CELL_SETTINGS, FAULTS_OF_A_RUN, cell_runs, write_history
from benchmarks.workspace import camera_config
from nocicept.flows.camera import cell, history, networks, predictor_training
from nocicept.flows.camera.figures import of_decisions
from nocicept.flows.camera.gatekeeper import Gatekeeper
from nocicept.flows.camera.geometry import Geometry
from nocicept.operators import runs
from nocicept.runtime.deployment import Deployment

COMMAND = [sys.executable, "-m", "nocicept"]
IS_BAD = np.array(FAULTS_OF_A_RUN) != "normal"
MASK_LAYERS = [(0, 3), (1, 3), (1, 7), (2, 3), (2, 7)]


def show(name, figures):
    f1 = " / ".join(f"{figures[k]['f1']:.3f}" for k in ("blur", "noise", "bad"))
    both = figures["bad"]
    print(
        f"{name:34} F1 {f1}  failures stopped {both['failures_stopped']:.1%}  "
        f"needless stops avoided {both['needless_stops_avoided']:.1%}  Brier {both['brier_score']}",
        flush=True,
    )


def as_shipped(name, folder, settings, taught, tests, masks):
    """Through the command line, from unlabelled recordings of frames, plans and outcomes."""
    folder.mkdir()
    flow = camera_config(folder, settings=settings).flows["eyes"]
    write_history(folder / "train.jsonl", taught, masks)
    began = time.monotonic()
    child = subprocess.Popen(
        [*COMMAND, "train", "eyes", "train.jsonl"], cwd=folder, stdout=sys.stderr
    )
    peak = os.wait4(child.pid, 0)[2].ru_maxrss / 2**20
    print(f"{name}: trained in {time.monotonic() - began:.0f} s and {peak:.2f} GB")
    for test in tests:
        write_history(folder / "test.jsonl", test, masks)
        command = [*COMMAND, "evaluate", "eyes", "test.jsonl", "--fault", "frozen", "--json"]
        figures = json.loads(subprocess.check_output(command, cwd=folder))["cycles"]
        show(f"{name}, {figures['bad']['cycles']} bad frames", figures)
    return Deployment.load(flow)


def show_own(name, test, probabilities, threshold):
    failed = ~test.values["success"].astype(bool)
    faults = np.resize(np.array(FAULTS_OF_A_RUN)[IS_BAD], len(failed))
    groups = {"blur": faults == "blur", "noise": faults == "noise", "bad": faults != ""}
    parts = failed, probabilities >= threshold, probabilities
    show(name, {k: of_decisions(*(each[own] for each in parts)) for k, own in groups.items()})


def ablate(past, joints, mask=True, points=True, plan=True):
    views = past.views.copy()
    for view, layer in () if mask else MASK_LAYERS:
        views[:, :, view, layer] = 0
    if not points:
        views[:, :, 1:] = views[:, :, 0, 4:6] = 0
        past = past._replace(numbers=joints * plan, geometry=past.geometry._replace(cameras=None))
    return past._replace(views=views)


def ablations(deployment, taught, tested):
    settings, sets = deployment.config.settings, []
    for given in (taught, tested):
        gatekeeper, size = Gatekeeper(deployment.model, settings), (640, 480)
        rows = runs.join([run for fold in runs.deal(given, 3) for run in fold])
        past = history.read(given, gatekeeper, size, settings, lambda _: None)
        assert len(past.failed) == len(rows), "the gate let a bad frame through"
        plans = zip(rows.values["pick"], rows.values["place"], strict=True)
        sets.append((past, np.array([pick[-1] + place[-1] for pick, place in plans]), rows))
    for name, without in {
        "frame only": {"mask": False, "points": False, "plan": False},
        "frame and mask": {"points": False, "plan": False},
        "frame and point images": {"mask": False},
        "without Waypoints2Img": {"points": False},
    }.items():
        torch.manual_seed(0)
        learnt, unseen = (ablate(past, joints, **without) for past, joints, _ in sets)
        trained = predictor_training.fit(learnt, settings, lambda _: None)
        inputs = unseen.views[:, 0], unseen.numbers
        logits = networks.in_batches(trained.network, torch.device("cpu"), *inputs).mean(1)
        show_own(name, sets[1][2], expit(np.polyval(trained.platt, logits)), trained.threshold)


def sloppy_runs(seeds):
    """This cell takes any speck for the cube, and aims with an error of its own."""
    moves = cell.moves

    def roughly(cube, plate, rng):
        return moves(cube + rng.normal(0, 0.005, 2), plate + rng.normal(0, 0.013, 2), rng)

    with mock.patch.multiple(cell, _LEAST_AREA=60, moves=roughly):
        return cell_runs(seeds)


def main():
    with tempfile.TemporaryDirectory() as folder:
        tests = [sloppy_runs(range(1160, 1200))]
        as_shipped(
            "sloppy cell", Path(folder, "a"), "", sloppy_runs(range(1000, 1160)), tests, True
        )
    taught, tested = cell_runs(range(1000, 1160)), cell_runs(range(1160, 1200))
    failed = ~np.array([run.values["success"] for run in taught + tested], bool)
    print({k: failed[:, np.array(FAULTS_OF_A_RUN) == k].mean() for k in {*FAULTS_OF_A_RUN}})
    with tempfile.TemporaryDirectory() as folder:
        tests = tested, cell_runs(range(2000, 2200))
        shipped = as_shipped("configured", Path(folder, "a"), CELL_SETTINGS, taught, tests, False)
        as_shipped("default config", Path(folder, "b"), "", taught, tests, True)
    del tests
    taught, tested = ([run[IS_BAD].as_run() for run in each] for each in (taught, tested))
    ablations(shipped, taught, tested)
    place = Geometry.from_json(shipped.model.calibration["predictor"]["geometry"])
    test = runs.join(tested)
    plans = zip(test.values["pick"], test.values["place"], strict=True)
    ends = np.array([place.positions(place.ends(*plan))[:, :2] for plan in plans])
    gave_up = (np.abs(ends - cell.FALLBACKS).max(2) < 0.001).any(1)
    show_own("rule: the cell found nothing", test, gave_up.astype(float), 0.5)
    show_own(
        "the paper's network", test, camera_paper.probabilities(runs.join(taught), test, place), 0.5
    )


if __name__ == "__main__":
    main()
