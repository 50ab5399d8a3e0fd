"""Finds the frames that the gate may take for healthy.

A recording of a cell at work has its bad frames in it, and no labels. There is no gate yet to find
them, so plain signs do: each cycle's frame is compared with the clearest ones.
"""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed

from nocicept.contract import Array, Refusal, Samples
from nocicept.flows.camera import images
from nocicept.operators import runs, texture

_MOST_GRAIN, _WHITE = 12.0, 1.4
_LEAST_EDGES, _LEAST_LIGHT = 0.3, 0.5
"""As shares of a clear frame's."""
_TRUSTED_FRAMES = 200


class Screened(NamedTuple):
    healthy: list[Samples]
    doubtful: int
    """Cycles whose frames looked bad."""
    refused: list[Refusal]


def usual_size(given: Sequence[Samples]) -> tuple[int, int] | None:
    sizes = Counter[tuple[int, int]]()
    for image in (image for run in given for image in run.values["image"]):
        with suppress(images.Unusable):
            sizes[images.size_of(image)] += 1
    return sizes.most_common(1)[0][0] if sizes else None


def screen(
    given: Sequence[Samples], labels: Sequence[Array], size: tuple[int, int] | None
) -> Screened:
    every = runs.join(given)
    normal = np.concatenate(labels) == "normal"
    of_cycle = np.array([cycle is not None for cycle in every.values["cycle"]])
    run_of = np.repeat(range(len(given)), [len(run) for run in given])
    trusted = np.flatnonzero(normal & ~np.isin(run_of, run_of[of_cycle]))
    trusted = trusted[:: max(1, len(trusted) // _TRUSTED_FRAMES)]
    measured = of_cycle & normal
    measured[trusted] = of_cycle.any()
    found = Parallel(-1, "threading")(
        delayed(_check)(image, size, wanted)
        for image, wanted in zip(every.values["image"], measured, strict=True)
    )
    refused = [each for each in found if isinstance(each, Refusal)]
    kept = normal & [not isinstance(each, Refusal) for each in found]
    suspects, clear = np.flatnonzero(of_cycle & kept), np.ones(0, bool)
    if len(suspects):
        clear = _clear(
            *(np.array([found[row] for row in rows]) for rows in (suspects, trusted[kept[trusted]]))
        )
        # The frames between two cycles stand or fall with both.
        after = suspects.searchsorted(np.arange(len(every)))
        for nearest in (
            after.clip(0, len(suspects) - 1),
            (after - ~of_cycle).clip(0, len(suspects) - 1),
        ):
            kept &= clear[nearest] | (run_of[suspects[nearest]] != run_of)
    healthy = [
        part.as_run()
        for number, run in enumerate(given)
        if len(part := run[kept[run_of == number]])
    ]
    return Screened(healthy, int((~clear).sum()), refused)


def _check(
    image: bytes, size: tuple[int, int] | None, wanted: bool
) -> Refusal | texture.Signs | None:
    try:
        frame = images.decode(image, size)
    except images.Unusable as problem:
        return problem.refusal
    return texture.signs(texture.look(images.working(frame)).tiles) if wanted else None


def _clear(suspects: Array, trusted: Array) -> Array:
    light, edges, grain, whiteness = suspects.T
    usual = texture.Signs(*np.median(trusted, 0)) if len(trusted) else None
    calm = (grain < max(_MOST_GRAIN, 2 * usual.grain if usual else 0)) | (whiteness < _WHITE)
    if not calm.any():
        # With nothing to compare, grain in every frame is the camera's nature.
        calm[:] = usual is None
    best = np.quantile(edges[calm], 0.98) if calm.any() else 0
    sharp = calm & (edges >= _LEAST_EDGES * max(best, usual.edges if usual else 0))
    return sharp & (light >= _LEAST_LIGHT * np.median(light[sharp] if sharp.any() else light))
