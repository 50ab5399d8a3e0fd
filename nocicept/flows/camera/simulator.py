"""Recordings of the simulated cell: a healthy stream, or cycles whose frames have faults."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import cv2
import numpy as np

from nocicept.contract import Array, Samples
from nocicept.flows.camera import cell, images, scene
from nocicept.flows.camera.settings import INPUTS
from nocicept.operators import waypoints

_PERIOD, _CYCLE_SECONDS = 0.1, 8.0
_FRAMES_A_WAYPOINT, _QUALITY = 3, 85


def stream(seconds: float, seed: int) -> Samples:
    """Ten frames a second of the arm at work, with pauses, and a new layout for each pick."""
    frames = islice(_film(np.random.default_rng([seed, 0])), round(seconds / _PERIOD))
    return _run([{"image": images.encode(frame, _QUALITY)} for frame in frames], _PERIOD)


def cycles(faults: Sequence[str], seed: int) -> Samples:
    """One frame a cycle, each `normal` or with the paper's `blur` or `noise`."""
    rng, rows = np.random.default_rng([seed, 1]), []
    stage = scene.Stage(rng)
    for number, fault in enumerate(faults):
        things, colour = scene.scatter(rng), int(rng.integers(3))
        frame = stage.photograph(things, gain=rng.uniform(0.9, 1.1))
        image = images.encode(_with_fault(frame, fault, rng), _QUALITY)
        # The cell has its own decoder, so its outcomes do not depend on ours.
        seen = cv2.imdecode(np.frombuffer(image, np.uint8), cv2.IMREAD_COLOR)
        planned = cell.plan(np.asarray(seen), colour, rng)
        rows.append(
            {
                "image": image,
                "cycle": number,
                "mask": cv2.imencode(".png", planned.mask)[1].tobytes(),
                "pick": planned.pick.tolist(),
                "place": planned.place.tolist(),
                "success": cell.outcome(things, colour, planned, rng) == "success",
            }
        )
    return _run(rows, _CYCLE_SECONDS)


def _with_fault(frame: Array, fault: str, rng: np.random.Generator) -> Array:
    if fault == "blur":
        return cv2.blur(frame, (int(rng.integers(50, 71)),) * 2)
    if fault == "noise":
        # The authors cast Gaussian noise to uint8, so that all of it below -1 saturates.
        noise = rng.standard_normal(frame.shape, np.float32) * rng.uniform(1.5, 3.0) ** 0.5
        return cv2.add(frame, noise.astype(np.int8).view(np.uint8))
    return frame


def _film(rng: np.random.Generator) -> Iterator[Array]:
    stage = scene.Stage(rng)
    while True:
        things, colour, gain = scene.scatter(rng), rng.integers(3), rng.uniform(0.9, 1.1)
        pick, place = cell.moves(things.cubes[colour, :2], things.plates[colour], rng)
        waiting = np.tile(cell.HOME, (int(rng.integers(1, 9)), 1))
        for path, carrying in ((np.r_[waiting, pick], 0), (np.r_[pick[-1:], place], 1)):
            for joints in _between(path):
                if carrying:
                    things.cubes[colour] = waypoints.tool_positions(waypoints.PANDA, joints)
                yield stage.photograph(things, joints, gain)
        for joints in _between(np.linspace(place[-1], cell.HOME, 4)):
            yield stage.photograph(things, joints, gain)


def _between(path: Array) -> Array:
    steps = np.linspace(path[:-1], path[1:], _FRAMES_A_WAYPOINT, endpoint=False, axis=1)
    return steps.reshape(-1, path.shape[1])


def _run(rows: list[dict[str, Any]], period: float) -> Samples:
    values = {i.name: np.fromiter((row.get(i.name) for row in rows), object) for i in INPUTS}
    order = np.arange(len(rows))
    return Samples((order * period).round(6), order.clip(0, 1), values)
