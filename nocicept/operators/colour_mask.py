"""Which pixels lie in any of some HSV ranges, on OpenCV's scales: hue to 179, the rest to 255.

A range whose hue runs backwards goes round through 0, as red does.

>>> red_green_magenta = np.array([[(0, 0, 255), (0, 255, 0), (40, 0, 255)]], np.uint8)
>>> colour_mask(red_green_magenta, [((170, 100, 100), (10, 255, 255))])
array([[255,   0, 255]], dtype=uint8)
"""

from collections.abc import Sequence

import cv2
import numpy as np

from nocicept.contract import Array

HsvRange = tuple[tuple[int, int, int], tuple[int, int, int]]


def colour_mask(frame: Array, ranges: Sequence[HsvRange]) -> Array:
    hsv = cv2.cvtColor(frame, cv2.COLOR_BGR2HSV)
    mask: Array = np.zeros(frame.shape[:2], np.uint8)
    for low, high in ranges:
        hues = [(low[0], high[0])] if low[0] <= high[0] else [(low[0], 179), (0, high[0])]
        for first, last in hues:
            mask |= cv2.inRange(hsv, np.array([first, *low[1:]]), np.array([last, *high[1:]]))
    return mask
