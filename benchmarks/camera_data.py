"""The camera benchmarks' recordings: real wrist-camera runs, and the simulated cell's history."""

import json
from base64 import b64encode

import cv2
import numpy as np

from benchmarks.workspace import DATA
from nocicept.contract import Samples
from nocicept.flows.camera import cell, images, scene, simulator
from nocicept.flows.camera.settings import INPUTS

CELL_SETTINGS = f"""hsv_ranges = {json.dumps(cell.HSV_RANGES)}
[flows.eyes.camera]
intrinsics = {list(scene.INTRINSICS)}
position = {list(scene.POSITION)}
orientation = {list(scene.ORIENTATION)}
"""


def run_of(frames, period=0.1):
    values = {each.name: np.full(len(frames), None) for each in INPUTS}
    values["image"] = np.fromiter(frames, object)
    order = np.arange(len(frames))
    return Samples(order * period, order.clip(0, 1), values)


def wrist_runs():
    """Each frame as a JPEG of quality 90."""
    found = []
    for path in sorted((DATA / "wrist-camera").glob("*.mp4")):
        video, frames = cv2.VideoCapture(str(path)), []
        while (read := video.read())[0]:
            frames.append(images.encode(read[1]))
        found.append(run_of(frames))
    return found


def cell_runs(seeds):
    """Each has its own table and light, and five healthy cycles, ten blurred and ten noisy."""
    return [simulator.cycles(FAULTS_OF_A_RUN, seed) for seed in seeds]


FAULTS_OF_A_RUN = ["normal"] * 5 + ["blur", "noise"] * 10


def messages_of(run, start=0.0, masks=True):
    """As a cell sends them: the frame, then the plan, then the outcome."""
    for row, t in enumerate((start + run.t).tolist()):
        own = {name: column[row] for name, column in run.values.items()}
        cycle = {"cycle": f"{start:.0f}-{own['cycle']}"}
        mask = {"mask": b64encode(own["mask"]).decode()} if masks else {}
        yield {"t": t, **cycle, "image": b64encode(own["image"]).decode()}
        yield {"t": t + 0.3, **cycle, **mask, "pick": own["pick"], "place": own["place"]}
        yield {"t": t + 6, **cycle, "success": own["success"]}


def write_history(path, runs, masks=True):
    """With no labels, and an hour between runs."""
    with path.open("w") as file:
        for number, run in enumerate(runs):
            for payload in messages_of(run, 3600.0 * number, masks):
                print(json.dumps({"topic": "factory/cell7/eye", "payload": payload}), file=file)
    return path
