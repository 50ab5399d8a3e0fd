"""Camera faults for scoring the gate. They share no code with the ones that it trains on."""

import cv2
import numpy as np


def _gaussian_noise(sigma):
    return lambda frame, rng: (frame + rng.normal(0, sigma, frame.shape)).clip(0, 255)


def _covered(share, grey, noise=0):
    def change(frame, rng, corner):
        height, width = (round(side * share**0.5) for side in frame.shape[:2])
        top, left = (corner * (np.array(frame.shape[:2]) - (height, width))).astype(int)
        patch = grey + rng.normal(0, noise, (height, width, 3))
        frame[top : top + height, left : left + width] = patch.clip(0, 255)
        return frame

    return change


def _everywhere(change):
    return lambda frame, rng, _corner: change(frame, rng)


def _salt(frame, rng):
    return cv2.add(frame, rng.normal(0, 1.5, frame.shape).astype(np.int8).view(np.uint8))


def _defocus(frame, rng):
    return _gaussian_noise(1.5)(cv2.GaussianBlur(frame, (0, 0), 8), rng)


_WHOLE_FRAME = {
    "blur: box of 60 px": lambda frame, _: cv2.blur(frame, (60, 60)),
    "blur: Gaussian, σ 4 px": lambda frame, _: cv2.GaussianBlur(frame, (0, 0), 4),
    "blur: σ 8 px, then sensor noise": _defocus,
    "noise: the paper's": _salt,
    "noise: Gaussian, σ 15": _gaussian_noise(15),
    "dark: × 0.15": lambda frame, _: frame * 0.15,
    "dark: × 0.35": lambda frame, _: frame * 0.35,
}
FAULTS = {name: _everywhere(change) for name, change in _WHOLE_FRAME.items()} | {
    "occlusion: 25%, black": _covered(0.25, 0),
    "occlusion: 25%, mid grey": _covered(0.25, 128),
    "occlusion: 40%, dark grey with noise": _covered(0.4, 40, noise=2),
}
"""Each takes a frame, a generator, and where in the frame the fault lies, as two shares."""
