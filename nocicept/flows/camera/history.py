"""The predictor's examples: a cell's past cycles with a bad frame, a plan and an outcome."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from nocicept.contract import Array, InputError, Samples
from nocicept.flows.camera import geometry, images
from nocicept.flows.camera.forecaster import mask_for
from nocicept.flows.camera.gatekeeper import Gatekeeper
from nocicept.flows.camera.geometry import Geometry
from nocicept.flows.camera.settings import CameraSettings
from nocicept.operators import gate, runs
from nocicept.operators.colour_mask import HsvRange
from nocicept.operators.columns import columns
from nocicept.operators.texture import halve
from nocicept.operators.views import views_of

_VIVID: list[HsvRange] = [((0, 100, 40), (179, 255, 255))]
_MOST_CYCLES, _CALIBRATING_CYCLES = 20_000, 200


class History(NamedTuple):
    views: Array
    """(cycles, masks, ...): with the HSV mask, and with the cell's own if it sends them."""
    numbers: Array
    failed: Array
    faults: Array
    folds: Array
    geometry: Geometry
    hsv_ranges: list[HsvRange]
    largest_angle: float


def finished_cycles(given: Sequence[Samples]) -> list[Samples]:
    """Each run's rows that have a plan and an outcome."""
    found = []
    for run in given:
        parts = zip(*(run.values[name] for name in ("pick", "place", "success")), strict=True)
        whole = np.array([bool(pick and place) and ok is not None for pick, place, ok in parts])
        found += [run[whole].as_run()] if whole.any() else []
    return runs.spread_over(found, _MOST_CYCLES, 50) if found else []


def read(
    finished: Sequence[Samples],
    gatekeeper: Gatekeeper,
    size: tuple[int, int],
    settings: CameraSettings,
    progress: Callable[[float], None],
) -> History:
    dealt = [[run for run in fold if len(run)] for fold in runs.deal(finished, gate.MEMBERS)]
    every = runs.join([run for fold in dealt for run in fold]).values
    folds = np.repeat(range(gate.MEMBERS), [sum(map(len, fold)) for fold in dealt])
    [(joints, _)] = Counter(len(plan[-1]) for plan in every["pick"]).most_common(1)
    ranges = settings.hsv_ranges or _VIVID
    place = _checked(geometry.configured(settings, joints, size), every, size, ranges)
    takes_masks = np.mean([bool(mask) for mask in every["mask"]]) > 0.5

    def rows() -> Iterator[tuple[Any, ...]]:
        for row, fold in enumerate(folds):
            with suppress(images.Unusable):
                frame = images.working(images.decode(every["image"][row], size))
                if fault := gatekeeper.judge(gatekeeper.new_state(1), 0, frame, 0.0, np.inf).fault:
                    numbers, points = place.locate(
                        place.ends(every["pick"][row], every["place"][row])
                    )
                    half, masks = halve(frame), [None, every["mask"][row]][: 1 + takes_masks]
                    views = [views_of(half, mask_for(half, each, ranges), points) for each in masks]
                    yield views, numbers, not every["success"][row], fault, fold

    found = columns(rows(), len(folds), progress) or [np.zeros(0, int)] * 5
    angles = [abs(each) for plan in (*every["pick"], *every["place"]) for each in plan[-1]]
    return History._make([*found, place, ranges, float(np.nanquantile([0, *angles], 0.99))])


def _checked(
    place: Geometry, every: dict[str, Array], size: tuple[int, int], ranges: list[HsvRange]
) -> Geometry:
    """Holds a configured camera against the successful picks, or finds one from them."""
    successes, ends, blobs = np.flatnonzero(every["success"]), [], []
    for row in successes[:: max(1, len(successes) // _CALIBRATING_CYCLES)] if place.chain else ():
        with suppress(images.Unusable):
            half = halve(images.working(images.decode(every["image"][row], size)))
            mask = mask_for(half, every["mask"][row], ranges)
            ends.append(place.ends(every["pick"][row], every["place"][row]))
            blobs.append(geometry.blobs_in(mask))
    if not ends:
        return place
    if place.cameras is None:
        return place._replace(
            cameras=geometry.found_cameras(place.positions(np.array(ends)), blobs)
        )
    picks = np.array([place.locate(each)[1] for each in ends])[:, 0]
    inside = ((picks >= 0) & (picks < 1)).all(1).mean()
    if inside < 0.5:
        raise InputError(
            f"through `camera`, only {inside:.0%} of the successful picks are in the picture. "
            "Check its pose, `arm`, and that plans are in radians; or leave `camera` out to have "
            "it found"
        )
    return place
