"""A small servo arm, written apart from the product's simulator: shoulder, elbow, idle, gripper."""

import json

import numpy as np

RESOLUTION = 0.0015


def commands(seconds, seed, hertz=50, pace=1.0, reach=0.6):
    rng = np.random.default_rng(seed)
    t = np.arange(round(seconds * hertz)) / hertz
    waves = rng.uniform(0.3, 2.0, (3, 4, 1)) * pace * t + rng.uniform(0, 6, (3, 4, 1))
    planned = np.sin(waves).sum(0).T * reach / 2 + [0.2, 0.9, 0, 0.8]
    planned[:, 2] = 0.3
    return planned


def follow(planned, hertz=50, stop=None):
    """Lag, a speed limit, backlash and sag. `stop` is where an object halts the gripper."""
    motor, shaft, path = planned[0].copy(), planned[0].copy(), []
    for target in planned:
        motor += np.clip((target - motor) * (1 - np.exp(-1 / hertz / 0.07)), -3 / hertz, 3 / hertz)
        if stop is not None:
            motor[3] = max(motor[3], stop)
        shaft = np.clip(shaft, motor - 0.01, motor + 0.01)
        path.append(shaft + np.array([0, 0.03 * np.cos(shaft[1]), 0, 0]))
    return np.round(np.array(path) / RESOLUTION) * RESOLUTION


def samples(planned, joints=None, hertz=50, start=1000.0):
    joints = follow(planned, hertz) if joints is None else joints
    return [
        {"t": start + row / hertz, "tendons": planned[row].tolist(), "joints": joints[row].tolist()}
        for row in range(len(planned))
    ]


def healthy(seconds=12, seed=50, start=1000.0):
    return samples(commands(seconds, seed), start=start)


def biased(joint=1, rows=slice(200, 300), size=0.1, **how):
    made = healthy(**how)
    for sample in made[rows]:
        sample["joints"][joint] += size
    return made


def write(path, payloads, topic="factory/cell7/hand"):
    path.write_text("".join(json.dumps({"topic": topic, "payload": p}) + "\n" for p in payloads))
    return path
