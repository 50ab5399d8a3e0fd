"""Where a plan's last waypoints are: in the arm's base, and in the picture."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from nocicept.contract import Array, InputError
from nocicept.flows.camera.images import HEIGHT, WIDTH, Unusable
from nocicept.flows.camera.settings import Arm, CameraSettings
from nocicept.operators import waypoints
from nocicept.operators.waypoints import PANDA, Chain

_PANDA_WIDTHS = (7, 8, 9)
"""Its joints, and perhaps its fingers."""
_MOST_BLOBS, _LEAST_AREA = 8, 12
_NEAR, _LEAST_SPREAD, _LEAST_AGREEING = 10.0, 15.0, 0.6


class Geometry(NamedTuple):
    joints: int
    chain: Chain | None
    cameras: Array | None
    """A 3×4 projection into the working frame for the pick, and one for the place."""

    def ends(self, pick: Sequence[Sequence[float]], place: Sequence[Sequence[float]]) -> Array:
        for name, plan in (("pick", pick), ("place", place)):
            if len(plan[-1]) != self.joints or not all(abs(each) < 1e6 for each in plan[-1]):
                wanted = f"a list of waypoints, each of {self.joints} joint angles"
                raise Unusable("bad_plan", f"`{name}` is not {wanted}")
        return np.array([pick[-1], place[-1]])

    def positions(self, ends: Array) -> Array:
        assert self.chain
        return waypoints.tool_positions(self.chain, ends[..., : len(self.chain.dh)])

    def locate(self, ends: Array) -> tuple[Array, Array | None]:
        """The numbers that the predictor takes, and the two points as shares of the frame."""
        if not self.chain:
            return ends.ravel(), None
        positions = self.positions(ends)
        if self.cameras is None:
            # Nothing has confirmed the chain, so the joints go in too.
            return np.r_[positions.ravel(), ends.ravel()], None
        pairs = zip(self.cameras, positions, strict=True)
        pixels = np.array([waypoints.pixels(*pair) for pair in pairs])
        return positions.ravel(), (pixels + 0.5) / (WIDTH, HEIGHT)

    def as_json(self) -> dict[str, Any]:
        chain = self.chain and [
            self.chain.dh.tolist(),
            self.chain.modified,
            self.chain.tool.tolist(),
        ]
        cameras = None if self.cameras is None else self.cameras.tolist()
        return {"joints": self.joints, "chain": chain, "cameras": cameras}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "Geometry":
        chain, cameras = saved["chain"], saved["cameras"]
        chain = chain and Chain(np.array(chain[0]), chain[1], np.array(chain[2]))
        return cls(saved["joints"], chain, cameras and np.array(cameras))


def configured(settings: CameraSettings, joints: int, size: tuple[int, int]) -> Geometry:
    arm, camera = settings.arm or Arm(), settings.camera
    if arm.dh:
        if len(arm.dh) > joints:
            raise InputError(f"`dh` has {len(arm.dh)} rows, but the plans have {joints} joints")
        chain = Chain(
            np.array(arm.dh), arm.convention == "modified", np.array(arm.tool or (0, 0, 0))
        )
    elif joints in _PANDA_WIDTHS:
        chain = PANDA._replace(tool=np.array(arm.tool or PANDA.tool))
    elif camera:
        raise InputError(f"the plans have {joints} joints, so this is no Panda. Give `arm.dh`")
    else:
        return Geometry(joints, None, None)
    if not camera:
        return Geometry(joints, chain, None)
    matrix = waypoints.projection(camera.intrinsics, camera.position, camera.orientation)
    return Geometry(
        joints, chain, np.array([np.diag([WIDTH / size[0], HEIGHT / size[1], 1]) @ matrix] * 2)
    )


def blobs_in(mask: Array) -> Array:
    """The centres of the largest ones, in the working frame."""
    _, _, found, centres = cv2.connectedComponentsWithStats((mask > 127).view(np.uint8))
    areas = found[1:, cv2.CC_STAT_AREA]
    largest = [blob for blob in (-areas).argsort()[:_MOST_BLOBS] if areas[blob] >= _LEAST_AREA]
    return (centres[1:][largest] + 0.5) * WIDTH / mask.shape[1] - 0.5


def found_cameras(positions: Array, blobs: Sequence[Array]) -> Array | None:
    """Picks that succeeded were aimed at something in the mask, which shows how the camera sees.

    `positions` is (cycles, 2, 3). A place that never varies takes the picks' projection.
    """
    every = np.concatenate(blobs)
    # A fixture that is always in the mask would agree with any plan.
    neighbours = (np.linalg.norm(every[:, None] - every, axis=2) < _NEAR).sum(1)
    cycles = np.repeat(range(len(blobs)), [len(each) for each in blobs])
    moving = neighbours < max(5, 0.3 * len(blobs))
    pick, place = (_plane(positions[:, k], cycles[moving], every[moving]) for k in (0, 1))
    return None if pick is None else np.array([pick, pick if place is None else place])


def _plane(positions: Array, cycles: Array, centres: Array) -> Array | None:
    """Every blob of a cycle is offered as its match, and RANSAC finds the ones that agree."""
    if len(cycles) < 8:
        return None
    plane, fits = cv2.findHomography(
        positions[cycles, :2], centres, cv2.RANSAC, _NEAR, maxIters=50_000
    )
    if plane is None:
        return None
    agreeing = fits.ravel() > 0
    if len({*cycles[agreeing]}) < _LEAST_AGREEING * len(positions):
        return None
    if np.linalg.norm(centres[agreeing].std(0)) < _LEAST_SPREAD:
        return None
    facing = np.sign(np.median(positions[:, :2] @ plane[2, :2] + plane[2, 2]))
    return np.insert(plane * facing, 2, 0, axis=1)
