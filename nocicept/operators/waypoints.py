"""Waypoints2Img: from joint angles to the tool's position, to a pixel, to a point image.

Many joint vectors put a redundant arm's tool in one place. The point image is the same for all.

>>> tool_positions(PANDA, np.array([[0, 0, 0, -np.pi / 2, 0, np.pi / 2, 0]])).round(4) + 0
array([[0.5545, 0.    , 0.5211]])
>>> overhead = projection((600, 600, 320, 240), position=(0.5, 0, 1), orientation=(1, 0, 0, 0))
>>> pixels(overhead, np.array([[0.6, 0.1, 0.0]])).round()
array([[380., 180.]])
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from nocicept.contract import Array


class Chain(NamedTuple):
    """An arm of revolute joints."""

    dh: Array
    """A row a joint: a, d, α, and what is added to the joint's angle."""
    modified: bool
    """Craig's convention, in which a and α come before the joint."""
    tool: Array
    """The tool's point in the last joint's frame."""


_QUARTER = np.pi / 2
PANDA = Chain(
    np.array(
        [
            [0, 0.333, 0, 0],
            [0, 0, -_QUARTER, 0],
            [0, 0.316, _QUARTER, 0],
            [0.0825, 0, _QUARTER, 0],
            [-0.0825, 0.384, -_QUARTER, 0],
            [0, 0, _QUARTER, 0],
            [0.088, 0.107, _QUARTER, 0],
        ]
    ),
    modified=True,
    tool=np.array([0, 0, 0.1034]),
)
"""The last frame is the flange, and the tool is between the Franka Hand's fingertips."""


def frames(chain: Chain, joints: Array) -> Array:
    """(..., joints) angles to the (..., joints, 4, 4) pose of each joint's frame in the base's."""
    a, d, twist, offset = chain.dh.T
    along_z, along_x = _screw(2, joints + offset, d), _screw(0, twist, a)
    poses = along_x @ along_z if chain.modified else along_z @ along_x
    for joint in range(1, len(chain.dh)):
        poses[..., joint, :, :] = poses[..., joint - 1, :, :] @ poses[..., joint, :, :]
    return poses


def tool_positions(chain: Chain, joints: Array) -> Array:
    last = frames(chain, joints)[..., -1, :3, :]
    return last[..., :3] @ chain.tool + last[..., 3]


def projection(
    intrinsics: Sequence[float], position: Sequence[float], orientation: Sequence[float]
) -> Array:
    """A pinhole camera's 3×4 matrix, from fx, fy, cx, cy and its pose in the arm's base.

    The orientation is the x, y, z, w of the optical frame: x right, y down, z forward.
    """
    fx, fy, cx, cy = intrinsics
    turn = Rotation.from_quat(orientation).as_matrix().T
    lens = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
    return lens @ np.c_[turn, -turn @ position]


def pixels(camera: Array, positions: Array) -> Array:
    """A point behind the camera lands far outside the picture."""
    seen = positions @ camera[:, :3].T + camera[:, 3]
    return np.where(seen[..., 2:] > 1e-9, seen[..., :2] / np.maximum(seen[..., 2:], 1e-9), -1e4)


def point_images(points: Array, width: int, height: int, radius: float) -> Array:
    """(..., 2) pixels to (..., height, width) pictures with a soft spot of height 1 at each."""
    across = np.exp(-0.5 * ((np.arange(width) - points[..., :1]) / radius) ** 2)
    down = np.exp(-0.5 * ((np.arange(height) - points[..., 1:]) / radius) ** 2)
    return down[..., :, None] * across[..., None, :]


def _screw(axis: int, angle: Array, shift: Array) -> Array:
    """A turn about an axis and a shift along it."""
    first, second = (axis + 1) % 3, (axis + 2) % 3
    pose = np.zeros((*angle.shape, 4, 4))
    pose[..., axis, axis] = pose[..., 3, 3] = 1
    pose[..., first, first] = pose[..., second, second] = np.cos(angle)
    pose[..., second, first] = np.sin(angle)
    pose[..., first, second] = -pose[..., second, first]
    pose[..., axis, 3] = shift
    return pose
