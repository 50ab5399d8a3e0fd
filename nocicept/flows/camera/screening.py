"""Finds the frames that may be taken for healthy, without asking the gate.

A recording of a cell at work has its bad frames in it, and no labels. Plain signs find them: each
cycle's frame is compared with the clearest ones.
"""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from nocicept.contract import Array, Refusal, Samples
from nocicept.flows.camera import images
from nocicept.operators import runs, texture
from nocicept.operators.texture import Usual

Size = tuple[int, int]
_MOST_GRAIN, _WHITE = 12.0, 1.4
_OF_THE_SOFTEST, _OF_THE_SHARPEST = 0.6, 0.3
"""The least contrast: as a share of trusted frames', or else of the cycles' own."""
_LEAST_LIGHT = 0.5
_NIGHT_CYCLES, _NIGHT_FAILURES = 15, 0.1
_TRUSTED_FRAMES = 200


def usual_size(given: Sequence[Samples]) -> Size | None:
    sizes = Counter[Size]()
    for image in (image for run in given for image in run.values["image"]):
        with suppress(images.Unusable):
            sizes[images.size_of(image)] += 1
    return sizes.most_common(1)[0][0] if sizes else None


def readable(given: Sequence[Samples], size: Size | None) -> tuple[list[Samples], list[Refusal]]:
    refused = []

    def decodes(image: bytes) -> bool:
        try:
            images.decode(image, size)
        except images.Unusable as problem:
            refused.append(problem.refusal)
            return False
        return True

    return only(
        given, [np.fromiter(map(decodes, run.values["image"]), bool) for run in given]
    ), refused


def only(given: Sequence[Samples], kept: Sequence[Array]) -> list[Samples]:
    return [run[rows].as_run() for run, rows in zip(given, kept, strict=True) if rows.any()]


def clear_parts(given: Sequence[Samples], usual: Usual | None = None) -> list[Samples]:
    """Runs without cycles are trusted, and show what is `usual` if that is not known."""
    cycles = [np.flatnonzero([each is not None for each in run.values["cycle"]]) for run in given]
    frames = [run.values["image"] for run in given]
    suspects = [image for own, rows in zip(frames, cycles, strict=True) for image in own[rows]]
    if not suspects:
        return list(given)
    trusted = [
        image for own, rows in zip(frames, cycles, strict=True) if not len(rows) for image in own
    ]
    if trusted and not usual:
        usual = Usual.of(_signs(trusted[:: 1 + len(trusted) // _TRUSTED_FRAMES]))
    outcomes = np.concatenate(
        [run.values["success"][rows] for run, rows in zip(given, cycles, strict=True)]
    )
    failed = np.array([each is False for each in outcomes])
    ends = np.cumsum([len(rows) for rows in cycles])
    verdicts = np.split(_clear(_signs(suspects), failed, usual), ends[:-1])
    # The frames between two cycles stand or fall with both.
    kept = [
        np.interp(range(len(run)), rows, clear) == 1 if len(rows) else np.ones(len(run), bool)
        for run, rows, clear in zip(given, cycles, verdicts, strict=True)
    ]
    return only(given, kept)


def _signs(frames: Sequence[bytes]) -> Array:
    looks = (texture.look(images.working(images.decode(each))) for each in frames)
    return np.array([texture.signs(look.tiles) for look in looks])


def _clear(suspects: Array, failed: Array, usual: Usual | None) -> Array:
    light, _, grain, whiteness = suspects.T
    calm = (grain < max(_MOST_GRAIN, 2 * usual.grain if usual else 0)) | (whiteness < _WHITE)
    if not calm.any():
        # With nothing to compare, grain in every frame is the camera's nature.
        calm[:] = usual is None
    contrast = texture.contrast(suspects)
    best = np.quantile(contrast[calm], 0.98) if calm.any() else 0
    least = _OF_THE_SOFTEST * usual.least_contrast if usual else _OF_THE_SHARPEST * best
    sharp = calm & (contrast >= least)
    if not sharp.any():
        return sharp
    daylight = max(np.quantile(light[sharp], 0.75), usual.light if usual else 0)
    dim = light[sharp] < _LEAST_LIGHT * daylight
    for rows in runs.unchanging(dim):
        # A long dim stretch in which the cell works as well as ever is its night.
        if len(own := failed[sharp][rows]) >= _NIGHT_CYCLES and own.mean() <= _NIGHT_FAILURES:
            dim[rows] = False
    sharp[sharp] = ~dim
    # Plain signs miss some faults, and a failure is one more reason for doubt.
    return sharp & ~failed
