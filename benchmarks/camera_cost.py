"""From a JPEG in a JSON payload to its decision, on one core, against decoding it and no more.

Each message is its own call of the dataflow's step, as at a camera's real rate.
"""

import tempfile
import time
from pathlib import Path

import cv2
import msgspec
import numpy as np

from benchmarks.camera_data import (
    CELL_SETTINGS,
    FAULTS_OF_A_RUN,
    cell_runs,
    wrist_runs,
    write_history,
)
from benchmarks.camera_gate import trained_on
from benchmarks.workspace import camera_config
from nocicept.contract import Batch, Message, quietly
from nocicept.operators import runs
from nocicept.runtime import training
from nocicept.runtime.deployment import Deployment
from nocicept.runtime.monitor import Monitor


def compare(name, deployment, run, rows, plans="together", rounds=5):
    """`plans` is None, `together` with the frame, or `apart` in a later message."""
    frames = run.values["image"][rows]
    messages = []
    for number, row in enumerate(rows):
        about = {"t": number * deployment.model.layout.period, "cycle": number}
        frame = about | {"image": run.values["image"][row]}
        plan = about | {k: run.values[k][row] for k in ("pick", "place")}
        messages += {None: [frame], "together": [frame | plan], "apart": [frame, plan]}[plans]
    batches = [Batch([Message("factory/a/eye", msgspec.json.encode(m))], 1.0) for m in messages]
    ours, peer = [], []
    for _ in range(rounds):
        monitor, began = Monitor(deployment, None), time.process_time()
        decisions = sum(len(monitor.score([batch]).outputs) for batch in batches)
        ours.append(time.process_time() - began)
        assert decisions == len(frames)
        began = time.process_time()
        for frame in frames:
            cv2.imdecode(np.frombuffer(frame, np.uint8), cv2.IMREAD_COLOR)
        peer.append(time.process_time() - began)
    size = np.mean([len(frame) for frame in frames]) / 1000
    ours, peer = (1000 * np.median(each) / len(frames) for each in (ours, peer))
    print(f"{name:44} {size:4.0f} kB  {ours:.2f} ms  decoding {peer:.2f} ms  {ours / peer:.2f}×")


def main():
    wrist = wrist_runs()
    unseen = runs.join(wrist[2::3])
    compare("gate, real frames", trained_on(wrist[::3]), unseen, range(len(unseen)), None)
    with tempfile.TemporaryDirectory() as folder:
        flow = camera_config(folder, settings=CELL_SETTINGS).flows["eyes"]
        past = write_history(Path(folder, "history.jsonl"), cell_runs(range(30)), masks=False)
        training.train(flow, [past], quietly)
        deployment = Deployment.load(flow)
    unseen = runs.join(cell_runs(range(1160, 1180)))
    faults = np.resize(FAULTS_OF_A_RUN, len(unseen))
    compare("gate, simulated frames", deployment, unseen, np.flatnonzero(faults == "normal"), None)
    for fault in ("blur", "noise"):
        for plans in ("together", "apart"):
            name = f"with the predictor, {fault}, plan {plans}"
            compare(name, deployment, unseen, np.flatnonzero(faults == fault), plans)


if __name__ == "__main__":
    main()
