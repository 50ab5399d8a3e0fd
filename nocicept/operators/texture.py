"""What each tile of a frame looks like: its colour, and its detail at four scales.

Reconstruction error falls when a frame is blurred or dark, and shrinking a frame for a network
averages its noise away. Detail is measured from full resolution down, so both show here.

>>> frame = np.random.default_rng(0).integers(256, size=(480, 640, 3), dtype=np.uint8)
>>> sharp, blurred = look(frame), look(cv2.blur(frame, (9, 9)))
>>> sharp.tiles.shape, round(signs(sharp.tiles).grain), round(signs(blurred.tiles).grain)
((15, 15, 20), 98, 3)
"""

from typing import NamedTuple

import cv2
import numpy as np
from numba import njit

from nocicept.contract import Array

_TILE, _SCALES = 32, 4
_COLOURS, _KINDS_OF_DETAIL = 3, 3
CHANNELS = _COLOURS + _SCALES * _KINDS_OF_DETAIL
_FLOORS = np.array([8] * _COLOURS + [0.1, 0.1, 1] * _SCALES, np.float32)[:, None, None]
"""Added before the logarithm: less than this is lost in rounding."""
_PLAIN = np.array([[1, 1, 1, 0, 0, 0, 0, 0], [0, 0, 0, 1, 1, 0, 0, 0], [0, 0, 0, 0, 0, 0, 1, 1]])
_PLAIN = _PLAIN / _PLAIN.sum(1, keepdims=True)
"""From the first channels to brightness, the finest detail, and the next."""


class Signs(NamedTuple):
    """A frame in a few plain figures, in grey levels."""

    light: float
    edges: float
    grain: float
    whiteness: float
    """Grain over the next coarser detail: 2 for noise, and about 1 or less for a surface."""


class Usual(NamedTuple):
    """The signs of healthy frames: three medians, and the edges for their light of the softest."""

    light: float
    edges: float
    grain: float
    least_contrast: float

    @classmethod
    def of(cls, signs: Array) -> "Usual":
        light, edges, grain, _ = np.median(signs, 0).tolist()
        return cls(light, edges, grain, float(np.quantile(contrast(signs), 0.05)))


def contrast(signs: Array) -> Array:
    """For rows of Signs."""
    return signs[:, 1] / (signs[:, 0] + 1)


class Look(NamedTuple):
    tiles: Array
    """(CHANNELS, rows, columns), as logarithms."""
    thumbnail: Array
    """(3, 24, 32), for the autoencoder."""


def look(frame: Array) -> Look:
    """The sides of the BGR frame must be multiples of 32."""
    rows, columns = len(frame) // _TILE, frame.shape[1] // _TILE
    tiles, grey = (
        np.empty((CHANNELS, rows, columns), np.float32),
        cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY),
    )
    for scale, own in enumerate(tiles[_COLOURS:].reshape(_SCALES, -1, rows, columns)):
        grey = halve(grey) if scale else grey
        _bends(grey, own)
    small = halve(cv2.resize(frame, (4 * columns, 4 * rows)))
    tiles[:_COLOURS] = halve(small).transpose(2, 0, 1)
    return Look(np.log(tiles + _FLOORS), cv2.resize(small, (32, 24)).transpose(2, 0, 1))


def signs(tiles: Array) -> Signs:
    levels = (np.exp(tiles[:8]) - _FLOORS[:8]).reshape(8, -1).clip(0)
    light, fine, coarser = np.sort(_PLAIN @ levels)
    grain, surface = fine[len(fine) // 2], coarser[len(fine) // 2]
    found = light[-len(light) // 10], coarser[-4] - surface, grain, grain / (surface + 0.1)
    return Signs(*map(float, found))


def halve(frame: Array) -> Array:
    return cv2.resize(frame, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


@njit(cache=True)
def _bends(grey: Array, out: Array) -> None:
    """Each tile's mean second difference across and down, and the largest of either."""
    (height, width), side = grey.shape, len(grey) // out.shape[1]
    for row in range(out.shape[1]):
        across, down = np.zeros(width, np.int16), np.zeros(width, np.int16)
        most = np.zeros(width, np.int16)
        for y in range(row * side, (row + 1) * side):
            middle = min(max(y, 1), height - 2)
            above, line, below = grey[middle - 1], grey[middle], grey[middle + 1]
            for x in range(width - 2):
                twice = np.int16(2 * np.int16(line[x + 1]))
                level = abs(np.int16(np.int16(line[x]) + np.int16(line[x + 2]) - twice))
                upright = abs(np.int16(np.int16(above[x + 1]) + np.int16(below[x + 1]) - twice))
                across[x + 1] += level
                down[x + 1] += upright
                most[x + 1] = max(most[x + 1], max(level, upright))
        for column in range(out.shape[2]):
            sum_across = sum_down = largest = 0
            for x in range(column * side, (column + 1) * side):
                sum_across += across[x]
                sum_down += down[x]
                largest = max(largest, most[x])
            out[0, row, column], out[1, row, column] = sum_across / side**2, sum_down / side**2
            out[2, row, column] = largest
