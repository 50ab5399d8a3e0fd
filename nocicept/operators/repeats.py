"""How long ago a frame was first seen, if it is one of the last few.

A live sensor's noise changes every frame, however still the scene. A stuck driver repeats one
buffer, or goes round several.

>>> memory, a, b = new_state(1)[0], np.zeros(3), np.ones(3)
>>> [age(memory, frame, t) for frame, t in ((a, 1.0), (b, 2.0), (a, 3.0), (a, 4.5))]
[0.0, 0.0, 2.0, 3.5]
"""

import zlib

import numpy as np

from nocicept.contract import Array

_REMEMBERED = 8


def new_state(robots: int) -> Array:
    """A checksum and a time for each remembered frame."""
    return np.zeros((robots, _REMEMBERED, 2))


def age(memory: Array, tiles: Array, t: float) -> float:
    mark = 1 + zlib.crc32(tiles.astype(np.float16).tobytes())
    for seen, first_t in memory.tolist():
        if seen == mark:
            return abs(t - first_t)
    memory[1:] = memory[:-1]
    memory[0] = mark, t
    return 0.0
