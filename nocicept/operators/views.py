"""The predictor's input: the whole frame with its point images, and a close-up of each point.

Whether a pick misses depends on what lies under its point. A close-up shows that directly, where
separate branches for the frame and the point would have to learn it for every position.

>>> frame, mask = np.zeros((240, 320, 3), np.uint8), np.zeros((240, 320), np.uint8)
>>> mask[50:70, 70:90] = 255
>>> views = views_of(frame, mask, points=np.array([(0.25, 0.25), (0.8, 0.5)]))
>>> views[1:, 3, 16, 16]  # the mask under the pick, and under the place
array([255,   0], dtype=uint8)
"""

import cv2
import numpy as np

from nocicept.contract import Array
from nocicept.operators import waypoints
from nocicept.operators.texture import halve

VIEWS, LAYERS, SIDE = 3, 8, 32
_SPOT_RADIUS = 1.0
_COORDINATES = np.indices((SIDE, SIDE)).transpose(1, 2, 0) * 256 // SIDE


def views_of(frame: Array, mask: Array, points: Array | None) -> Array:
    """`points` are the pick and the place, as shares of the frame's width and height.

    The whole view's layers are colour, mask, two point images and two coordinates. A close-up's are
    colour and mask at half the frame's scale, and again at a quarter.
    """
    near = cv2.merge([halve(frame), halve(mask)])
    wide = halve(near)
    views = np.zeros((VIEWS, SIDE, SIDE, LAYERS), np.uint8)
    views[0, ..., :4] = cv2.resize(halve(wide), (SIDE, SIDE))
    views[0, ..., 6:] = _COORDINATES
    if points is not None:
        points = points.clip(-1, 2)
        spots = waypoints.point_images(points * SIDE - 0.5, SIDE, SIDE, _SPOT_RADIUS)
        views[0, ..., 4:6] = 255 * spots.transpose(1, 2, 0)
        for view, point in zip(views[1:], points, strict=True):
            view[..., :4], view[..., 4:] = _around(near, point), _around(wide, point)
    return views.transpose(0, 3, 1, 2)


def _around(picture: Array, point: Array) -> Array:
    left, top = SIDE / 2 - point * picture.shape[1::-1]
    return cv2.warpAffine(picture, np.array([[1, 0, left], [0, 1, top]]), (SIDE, SIDE))
