"""The simulated cell's own program: find a cube and its plate, plan, and carry the plan out.

It sees only the frame. Whether a pick succeeds follows from where the fingers end up.
"""

from typing import NamedTuple

import cv2
import numpy as np

from nocicept.contract import Array
from nocicept.flows.camera import scene
from nocicept.flows.camera.scene import CUBE, PLATE_RADIUS, Things
from nocicept.operators import waypoints
from nocicept.operators.colour_mask import colour_mask
from nocicept.operators.waypoints import PANDA

HSV_RANGES = [
    ((170, 99, 40), (10, 255, 255)),
    ((48, 99, 40), (76, 255, 255)),
    ((97, 99, 40), (122, 255, 255)),
]
HOME = np.array([1.9, -0.5, 0.0, -2.3, 0.0, 1.8, 0.8])
"""Out of the camera's view."""
_LIMITS = np.array(
    [
        [-2.8973, -1.7628, -2.8973, -3.0718, -2.8973, -0.0175, -2.8973],
        [2.8973, 1.7628, 2.8973, -0.0698, 2.8973, 3.7525, 2.8973],
    ]
)
_READY = np.array([0.0, 0.2, 0.0, -2.2, 0.0, 2.4, 0.8])
_FINGERS_DOWN = cv2.Rodrigues(np.pi * np.array([np.cos(np.pi / 8), -np.sin(np.pi / 8), 0]))[0]
FALLBACKS = np.array([[0.35, 0.0], [0.6, 0.25]])
"""Where the arm goes when it has found no cube, or no plate."""
_LEAST_AREA = 760
_CLEANING = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
_HOVER, _WAYPOINTS_A_LEG, _ATTEMPTS = 0.15, 3, 8
_OPENING, _FINGER, _REPEATABILITY = 0.08, 0.02, 0.0003


class Plan(NamedTuple):
    mask: Array
    pick: Array
    place: Array


def plan(frame: Array, colour: int, rng: np.random.Generator) -> Plan:
    """The largest blob of the colour is taken for the plate, and the next for the cube."""
    found = colour_mask(cv2.GaussianBlur(frame, (5, 5), 0), HSV_RANGES[colour : colour + 1])
    mask = cv2.morphologyEx(found, cv2.MORPH_OPEN, _CLEANING)
    _, _, blobs, centres = cv2.connectedComponentsWithStats(mask)
    areas, targets = blobs[1:, cv2.CC_STAT_AREA], FALLBACKS.copy()
    largest = [blob for blob in (-areas).argsort()[:2] if areas[blob] >= _LEAST_AREA]
    for blob, target, height in zip(largest, targets[::-1], (0.0, CUBE), strict=False):
        plane = scene.CAMERA @ np.array([[1, 0, 0], [0, 1, 0], [0, 0, height], [0, 0, 1]])
        ray = np.linalg.solve(plane, [*centres[1 + blob], 1])
        target[:] = ray[:2] / ray[2]
    return Plan(mask, *moves(targets[0], targets[1], rng))


def moves(cube: Array, plate: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Each planning starts from another posture, so the same targets get other joint angles."""
    goals = np.c_[[cube, cube, plate, plate], CUBE / 2 + np.array([_HOVER, 0, _HOVER, 0.005])]
    for _ in range(_ATTEMPTS):
        postures = np.repeat(_READY + rng.normal(0, 0.4, (2, 7)), 2, 0)
        stops = _inverse_kinematics(goals, postures)
        if np.abs(waypoints.tool_positions(PANDA, stops) - goals).max() < 1e-4:
            break
    shares = np.linspace(0, 1, _WAYPOINTS_A_LEG + 1)[1:, None]
    starts = np.r_[[HOME], stops[:-1]]
    legs = starts[:, None] + shares * (stops - starts)[:, None]
    pick, place = legs.reshape(2, -1, 7).round(4)
    return pick, place


def outcome(things: Things, colour: int, planned: Plan, rng: np.random.Generator) -> str:
    """`success`, `collision`, `miss` or `misplaced`. The fingers close along y."""
    ends = waypoints.tool_positions(PANDA, np.array([planned.pick[-1], planned.place[-1]]))
    grasp, release = ends[:, :2] + rng.normal(0, _REPEATABILITY, (2, 2))
    across, along = np.abs(things.cubes[:, :2] - grasp).T
    half = CUBE / 2 * (np.cos(things.turns) + np.abs(np.sin(things.turns)))
    in_line = across < half + _FINGER / 2
    if (in_line & (along + half > _OPENING / 2) & (along - half < _OPENING / 2 + _FINGER)).any():
        return "collision"
    if across[colour] > CUBE / 2 or along[colour] > _OPENING / 2:
        return "miss"
    # Closing centres the cube between the fingers, but not along their pads.
    left = release + np.array([things.cubes[colour, 0] - grasp[0], 0])
    on_plate = np.linalg.norm(left - things.plates[colour]) < PLATE_RADIUS - CUBE / 2
    return "success" if on_plate else "misplaced"


def _inverse_kinematics(goals: Array, joints: Array) -> Array:
    """Damped least squares, for the fingers pointing down at each goal."""
    for _ in range(60):
        poses = waypoints.frames(PANDA, joints.clip(*_LIMITS, out=joints))
        flange, axes = poses[:, -1, :3], poses[:, :, :3, 2]
        tool = flange[..., :3] @ PANDA.tool + flange[..., 3]
        turn = np.cross(flange[..., :3].mT, _FINGERS_DOWN.T).sum(1) / 2
        error = np.c_[goals - tool, turn]
        if np.abs(error).max() < 1e-5:
            break
        jacobian = np.dstack([np.cross(axes, tool[:, None] - poses[:, :, :3, 3]), axes]).mT
        pull = np.linalg.solve(jacobian @ jacobian.mT + 1e-3 * np.eye(6), error[..., None])
        joints = joints + (jacobian.mT @ pull)[..., 0].clip(-0.4, 0.4)
    return joints.clip(*_LIMITS)
