"""The predictor's input: the whole frame with its point images, and a close-up of each point.

Whether a pick misses depends on what lies under its point. A close-up shows that directly, where
separate branches for the frame and the point would have to learn it for every position.
"""

import cv2
import numpy as np

from nocicept.contract import Array
from nocicept.flows.camera.images import HEIGHT, WIDTH
from nocicept.operators import waypoints
from nocicept.operators.predictor import LAYERS, SIDE, VIEWS
from nocicept.operators.texture import halve

_SPOT_RADIUS = 1.0
_COORDINATES = np.indices((SIDE, SIDE)).transpose(1, 2, 0) * 256 // SIDE


def views_of(frame: Array, mask: Array, points: Array | None) -> Array:
    """The frame is at half the working size. `points` are the pick's and the place's pixels."""
    near = halve(cv2.merge([frame, mask]))
    wide = halve(near)
    views = np.zeros((VIEWS, SIDE, SIDE, LAYERS), np.uint8)
    views[0, ..., :4] = cv2.resize(wide, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    views[0, ..., 6:] = _COORDINATES
    if points is not None:
        shares = ((points + 0.5) / (WIDTH, HEIGHT)).clip(-1, 2)
        spots = waypoints.point_images(shares * SIDE - 0.5, SIDE, SIDE, _SPOT_RADIUS)
        views[0, ..., 4:6] = 255 * spots.transpose(1, 2, 0)
        for view, share in zip(views[1:], shares, strict=True):
            view[..., :4], view[..., 4:] = _around(near, share), _around(wide, share)
    return views.transpose(0, 3, 1, 2)


def _around(picture: Array, share: Array) -> Array:
    corner = SIDE / 2 - share * picture.shape[1::-1]
    return cv2.warpAffine(picture, np.c_[np.eye(2), corner], (SIDE, SIDE))
