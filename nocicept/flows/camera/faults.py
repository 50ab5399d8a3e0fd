"""Puts a fault into a run's frames, for `inject`, `evaluate` and the demo."""

from contextlib import suppress

import numpy as np

from nocicept.contract import Array, Injection, InputError, Samples
from nocicept.flows.camera import images, variations

_SIZES = {
    "blur": ((2, 300), (20, 70), "a width in pixels of a frame 640 wide"),
    "noise": ((1, 255), (12, 50), "a standard deviation in grey levels"),
    "dark": ((0.001, 1), (0.1, 0.35), "the share of light that is left"),
    "occlusion": ((0.001, 1), (0.25, 0.6), "the share that is covered"),
}
"""What may be asked for, what is drawn from otherwise, and what it means."""


def inject(run: Samples, injection: Injection, rng: np.random.Generator) -> Array:
    frames, rows = run.values["image"], injection.rows
    before = frames[rows].copy()
    if injection.kind == "frozen":
        frames[rows] = np.array([frames[max(0, rows.start - 1)]], object)
    else:
        (least, most), usual, meaning = _SIZES[injection.kind]
        size = injection.size or rng.uniform(*usual)
        if not least <= size <= most:
            raise InputError(f"the size of {injection.kind} is {meaning}: {least} to {most}")
        change = variations.FAULTS[injection.kind](rng, size)
        for row in range(rows.start, rows.stop):
            with suppress(images.Unusable):
                frames[row] = images.encode(change(images.decode(frames[row])))
    # What came of the healthy frame says nothing about this one.
    run.values["success"][rows] = None
    return frames[rows] != before
