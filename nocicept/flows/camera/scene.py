"""Draws the simulated colour-match cell: a cube and a plate of each colour, from overhead."""

from dataclasses import dataclass

import cv2
import numpy as np

from nocicept.contract import Array
from nocicept.flows.camera.images import HEIGHT, WIDTH
from nocicept.operators import waypoints

INTRINSICS, POSITION, ORIENTATION = (900, 900, 320, 240), (0.5, 0.0, 1.1), (0.7071, 0.7071, 0, 0)
CAMERA = waypoints.projection(INTRINSICS, POSITION, ORIENTATION)
CUBE, PLATE_RADIUS = 0.05, 0.06
_PAINT = np.array([(35, 35, 195), (55, 160, 40), (190, 85, 25)])
"""Red, green and blue, in BGR."""
_CORNERS = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * CUBE / 2
_RIM = np.exp(2j * np.pi * np.arange(48) / 48).view(float).reshape(-1, 2)
_SUBPIXEL_BITS = 4


@dataclass
class Things:
    """In the arm's base, with a row for each colour."""

    cubes: Array
    """The centre of each: x, y and z."""
    turns: Array
    plates: Array
    paint: Array


def scatter(rng: np.random.Generator) -> Things:
    """Anywhere in reach, with room for the fingers around each cube."""
    radii = np.repeat([PLATE_RADIUS + 0.01, 0.055], 3)
    while True:
        places = rng.uniform((0.32, -0.3), (0.68, 0.3), (64, 6, 2))
        apart = np.linalg.norm(places[:, None] - places[:, :, None], axis=-1) + np.eye(6)
        if len(free := places[(apart > radii + radii[:, None]).all((1, 2))]):
            cubes = np.c_[free[0, 3:], np.full(3, CUBE / 2)]
            paint = _PAINT + rng.normal(0, 6, (3, 3))
            return Things(cubes, rng.uniform(-0.3, 0.3, 3), free[0, :3], paint)


class Stage:
    """One run's table, lamp and sensor."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        grain = sum(
            rng.uniform(0.3, 1) * depth * _cloud(rng, round(cells * rng.uniform(0.3, 1)), cells)
            for cells, depth in ((8, 9), (40, 6), (240, 6))
        )
        wood = rng.uniform(80, 170) * np.array([rng.uniform(0.82, 1), 1, rng.uniform(1, 1.15)])
        self._table = (wood + np.asarray(grain)[..., None]).clip(0, 255).astype(np.uint8)
        self._sun = rng.normal(0, 0.2, 2)
        lamp = rng.uniform(0.7, 1.1) * rng.uniform(0.95, 1.05, 3)
        light = (1 + 0.1 * _cloud(rng, 3, 2).clip(-2, 2))[..., None] * lamp
        self._light = (128 * light).clip(0, 255).astype(np.uint8)
        self._noise = rng.normal(0, rng.uniform(1.5, 3), (HEIGHT + 64, WIDTH + 64, 3))
        self._noise = self._noise.round().astype(np.int8)

    def photograph(self, things: Things, joints: Array | None = None, gain: float = 1.0) -> Array:
        frame = self._table.copy()
        for centre, paint in zip(things.plates, things.paint, strict=True):
            _fill(frame, centre + PLATE_RADIUS * _RIM, 0.004, paint)
            _fill(frame, centre + 0.8 * PLATE_RADIUS * _RIM, 0.002, 0.9 * paint)
        for cube, turn, paint in zip(things.cubes, things.turns, things.paint, strict=True):
            outline = (
                cube[:2] + _CORNERS @ cv2.getRotationMatrix2D((0, 0), -57.3 * turn, 1)[:, :2].T
            )
            _fill(frame, outline + self._sun * CUBE, 0, 0.6 * self._table[0, 0])
            for height, shade in ((-0.5, 0.6), (0, 0.65), (0.5, 1)):
                _fill(frame, outline, cube[2] + height * CUBE, shade * paint)
        if joints is not None:
            _draw_arm(frame, joints)
        frame = cv2.multiply(cv2.GaussianBlur(frame, (3, 3), 0.7), self._light, scale=gain / 128)
        down, across = self._rng.integers(64, size=2)
        noise = self._noise[down : down + HEIGHT, across : across + WIDTH]
        return cv2.add(frame, noise, dtype=cv2.CV_8U)


def _cloud(rng: np.random.Generator, across: int, down: int) -> Array:
    cells = rng.standard_normal((down, max(2, across)), np.float32)
    return cv2.resize(cells, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)


def _fill(frame: Array, outline: Array, height: float, colour: Array) -> None:
    seen = waypoints.pixels(CAMERA, np.c_[outline, np.full(len(outline), height)])
    corners = (seen * 2**_SUBPIXEL_BITS).round().astype(np.int32)
    cv2.fillConvexPoly(frame, corners, colour.tolist(), cv2.LINE_AA, _SUBPIXEL_BITS)


def _draw_arm(frame: Array, joints: Array) -> None:
    """Each link is a shaded capsule, the lowest first."""
    origins = waypoints.frames(waypoints.PANDA, joints)[:, :3, 3]
    points = np.r_[origins, waypoints.tool_positions(waypoints.PANDA, joints)[None]]
    seen = waypoints.pixels(CAMERA, points).round().astype(int).tolist()
    heights = (points[1:, 2] + points[:-1, 2]) / 2
    for link in heights.argsort():
        width = 0.09 * INTRINSICS[0] / (POSITION[2] - heights[link])
        for share in np.linspace(1, 0.2, 5):
            grey = (235 - 110 * share**2) * (0.35 if link == len(heights) - 1 else 1)
            cv2.line(frame, seen[link], seen[link + 1], (grey,) * 3, round(share * width))
        cv2.circle(frame, seen[link + 1], round(0.3 * width), (45,) * 3, 5, cv2.LINE_AA)
