"""From a JPEG in a JSON payload to its decision, on one core, against decoding it and no more.

Each message is its own call of the dataflow's step, as at a camera's real rate.
"""

import time

import cv2
import msgspec
import numpy as np

from nocicept.contract import Batch, Message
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
        decisions = sum(len(monitor.on_batch([[batch]])[0][0].outputs) for batch in batches)
        ours.append(time.process_time() - began)
        assert decisions == len(frames)
        began = time.process_time()
        for frame in frames:
            cv2.imdecode(np.frombuffer(frame, np.uint8), cv2.IMREAD_COLOR)
        peer.append(time.process_time() - began)
    size = np.mean([len(frame) for frame in frames]) / 1000
    ours, peer = (1000 * np.median(each) / len(frames) for each in (ours, peer))
    print(f"{name:44} {size:4.0f} kB  {ours:.2f} ms  decoding {peer:.2f} ms  {ours / peer:.2f}×")
