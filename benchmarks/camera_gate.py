"""The gate on real wrist-camera runs, and its false incidents on the simulated cell.

Run as `python -m benchmarks.camera_gate [real] [cell]`.
"""

import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import cv2
import numpy as np

from benchmarks.camera_data import run_of, wrist_runs
from benchmarks.camera_faults import FAULTS
from benchmarks.workspace import camera_config, write_runs
from nocicept.contract import quietly
from nocicept.flows.camera import images, simulator
from nocicept.flows.camera.gatekeeper import Gatekeeper
from nocicept.operators import debounce, texture
from nocicept.runtime import training
from nocicept.runtime.deployment import Deployment

FOLDS, FAULT_FRAMES, EVERY = 3, 20, 50


def trained_on(runs):
    with tempfile.TemporaryDirectory() as folder:
        flow = camera_config(folder).flows["eyes"]
        training.train(flow, [write_runs(flow, Path(folder, "healthy.jsonl"), runs)], quietly)
        return Deployment.load(flow)


def gate_codes(deployment, run):
    detector = deployment.detector
    return detector.step(detector.new_state(1), run.steps * 0, run).codes[:, 0]


def firings(deployment, codes):
    """The row and the fault of each alert."""
    rows = np.arange(len(codes))
    _, changes = deployment.debounce(debounce.new_state(1, 1), rows * 0, rows / 10, codes[:, None])
    return [
        (row, deployment.detector.diagnoses[code - 1].fault) for row, _, code, _ in changes if code
    ]


class Rivals:
    """Each flags what lies outside the range of 99.8% of the training frames."""

    def __init__(self, deployment, runs):
        self._gatekeeper = Gatekeeper(deployment.model, deployment.config.settings)
        seen = np.concatenate([self._measure(run) for run in runs])
        self._low, self._high = np.quantile(seen, [0.001, 0.999], axis=0)

    def _measure(self, run):
        rows = []
        for frame in map(images.decode, run.values["image"]):
            grey = cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)
            detail = cv2.meanStdDev(cv2.Laplacian(grey, cv2.CV_16S))[1].item()
            rows.append(
                (self._gatekeeper.error(texture.look(frame).thumbnail), detail, cv2.mean(grey)[0])
            )
        return np.array(rows)

    def codes(self, run):
        found, frames = self._measure(run), run.values["image"]
        outside = ((found < self._low) | (found > self._high))[:, 1:].any(1)
        return {
            "autoencoder alone": (found[:, 0] > self._high[0]).astype(int),
            "simple statistics": (outside | np.r_[False, frames[1:] == frames[:-1]]).astype(int),
        }


def with_faults(run, name, rng):
    frames = run.values["image"].copy()
    starts = range(rng.integers(10, 30), len(run) - FAULT_FRAMES, EVERY)
    for start in starts:
        corner = rng.random(2)
        for row in range(start, start + FAULT_FRAMES):
            if name == "frozen":
                frames[row] = frames[start - 1]
            else:
                changed = FAULTS[name](images.decode(frames[row]), rng, corner)
                frames[row] = images.encode(changed.astype(np.uint8))
    return run_of(frames), starts


def real(folds=range(FOLDS)):
    runs, rng, counts = wrist_runs(), np.random.default_rng(0), defaultdict(Counter)
    for fold in folds:
        taught = [run for number, run in enumerate(runs) if number % FOLDS != fold]
        deployment = trained_on(taught)
        rivals = Rivals(deployment, taught)
        for run in runs[fold::FOLDS]:
            for name in ["healthy", *FAULTS, "frozen"]:
                tried, starts = (run, []) if name == "healthy" else with_faults(run, name, rng)
                methods = {"gate": gate_codes(deployment, tried)} | rivals.codes(tried)
                for method, codes in methods.items():
                    fired, own = firings(deployment, codes), Counter(faults=len(starts))
                    for start in starts:
                        said = [k for row, k in fired if start <= row < start + FAULT_FRAMES]
                        own["caught"] += bool(said)
                        own["named"] += method == "gate" and said[-1:] == name.split(":")[:1]
                        own["false"] -= len(said)
                    own.update(false=len(fired), frames=len(codes), flagged=int((codes > 0).sum()))
                    for group in (name, *(["all", f"fold {fold}"] if starts else [])):
                        counts[method, group].update(own)
    for (method, group), own in sorted(counts.items()):
        print(f"{method:18} {group:38}", *(f"{k} {v}" for k, v in own.items()), sep="  ")


def cell(minutes=120):
    """Each five minutes has another table and light."""
    deployment = trained_on([simulator.stream(20, seed) for seed in range(12)])
    fired, flagged = [], 0
    for seed in range(1000, 1000 + minutes // 5):
        codes = gate_codes(deployment, simulator.stream(300, seed))
        fired, flagged = fired + firings(deployment, codes), flagged + (codes > 0).sum()
    print(f"{minutes} healthy simulated minutes: {flagged} frames flagged, incidents: {fired}")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["real", "cell"]:
        {"real": real, "cell": cell}[part]()
