"""What the gate learns from: the healthy frames, and copies of them with and without faults."""

from collections.abc import Callable
from itertools import chain
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed

from nocicept.contract import Array
from nocicept.flows.camera import images, variations
from nocicept.flows.camera.settings import PICTURE_FAULTS
from nocicept.operators import texture
from nocicept.operators.columns import columns

_SHARES = np.array([0.36, 0.17, 0.08, 0.12, 0.22, 0.05])
"""Of harmless changes, then of each fault. The hard ones get more."""
_DARK, _BLACK = 1 + PICTURE_FAULTS.index("dark"), 30
_FROM_ONE_FRAME = 4


class Examples(NamedTuple):
    tiles: Array
    thumbnails: Array
    codes: Array
    sources: Array
    """Which healthy frame each came from."""


def make(frames: Array, count: int, seed: int, progress: Callable[[float], None]) -> Examples:
    """The frames themselves come first, in order, and then `count` variations."""
    order = np.resize(
        np.random.default_rng(seed).permutation(len(frames)), count // _FROM_ONE_FRAME
    )
    jobs = [delayed(_unchanged)(frames, source) for source in range(len(frames))]
    jobs += [delayed(_varied)(frames, source, [seed, job]) for job, source in enumerate(order)]
    total = len(frames) + len(order) * _FROM_ONE_FRAME
    rows = chain.from_iterable(Parallel(-1, "threading", return_as="generator")(jobs))
    return Examples(*columns(rows, total, progress))


_Row = tuple[Array, Array, int, int]


def _row(frame: Array, code: int, source: int) -> _Row:
    look = texture.look(images.working(frame))
    return look.tiles.astype(np.float16), look.thumbnail, code, source


def _unchanged(frames: Array, source: int) -> list[_Row]:
    return [_row(images.decode(frames[source]), 0, source)]


def _varied(frames: Array, source: int, seed: list[int]) -> list[_Row]:
    rng = np.random.default_rng(seed)
    frame, other = (_at_most_working(frames[k]) for k in (source, rng.integers(len(frames))))
    rows, changed = [], variations.harmless(frame, other, rng)
    for code in rng.choice(len(_SHARES), _FROM_ONE_FRAME, p=_SHARES).tolist():
        if code:
            name = PICTURE_FAULTS[code - 1]
            # More light and then less would be no fault at all.
            plain = name == "dark" or rng.random() < 0.6
            made = variations.FAULTS[name](rng)(frame if plain else changed)
            # A frame with no light in it is dark, whatever took the light away.
            code = _DARK if made.max() < _BLACK else code
        else:
            made, changed = changed, variations.harmless(frame, other, rng)
        if rng.random() < 0.85:
            made = images.decode(images.encode(made, int(rng.integers(60, 99))))
        rows.append(_row(made, code, source))
    return rows


def _at_most_working(data: bytes) -> Array:
    frame = images.decode(data)
    return images.working(frame) if frame[..., 0].size > images.WIDTH * images.HEIGHT else frame
