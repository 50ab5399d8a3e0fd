"""Judges one frame: healthy, or which fault it has."""

import math
import zlib
from typing import NamedTuple

import numpy as np

from nocicept.contract import UNDECIDED, Array, Model, State
from nocicept.flows.camera.serving import served
from nocicept.flows.camera.settings import FROZEN, PICTURE_FAULTS, UNKNOWN
from nocicept.operators import texture

MARKS = 8
"""A stuck driver may go round its last few buffers."""
_NAMING_SECONDS = 0.5
_BLANKING = [1 + PICTURE_FAULTS.index(name) for name in ("dark", "occlusion", "unknown")]
"""These can leave nothing in the frame that could change."""


class Finding(NamedTuple):
    code: int
    """For the incident. UNDECIDED is a frame that is neither clearly healthy nor clearly bad."""
    fault: int
    """For a cycle, which cannot wait for a clearer frame."""
    score: float
    repeated: bool
    tiles: Array


def odds_of_a_fault(logits: Array) -> Array:
    """As a logarithm. The first class is healthy."""
    return np.logaddexp.reduce(logits[..., 1:], -1) - logits[..., 0]


def mark_of(tiles: Array) -> int:
    """Equal for equal pixels. A live sensor's noise changes it, however still the scene."""
    return zlib.crc32(tiles.astype(np.float16).tobytes()) + 1


class Gatekeeper:
    def __init__(self, model: Model, device: str) -> None:
        self._limits = model.calibration["gate"]
        self._namer, self.error = (
            served(k, model.weights, device) for k in ("namer", "autoencoder")
        )

    def new_state(self, robots: int) -> State:
        return {
            "marks": np.zeros((robots, MARKS), np.int64),
            "repeats": np.zeros(robots, np.int64),
            "names": np.zeros((robots, UNKNOWN)),
            "was_bad": np.zeros(robots, bool),
        }

    def judge(self, state: State, robot: int, frame: Array, since: float) -> Finding:
        """`since` is the seconds since the run's last frame: infinite for its first."""
        look, names, marks = texture.look(frame), state["names"][robot], state["marks"][robot]
        if since == math.inf:
            # The marks stay: a camera that froze during a break must not pass as fresh after it.
            state["repeats"][robot] = state["was_bad"][robot] = 0
        logits = self._namer(look.tiles).mean(0)
        score = float(odds_of_a_fault(logits))
        # The name follows the last few frames, or one that wavers would never be confirmed.
        fading = math.exp(-since / _NAMING_SECONDS)
        names[:] = fading * names + logits[1:] - logits[1:].max() if score > 0 else 0
        name = 1 + int(names.argmax())
        if score > self._limits["scores"][name - 1]:
            code = name
        elif self.error(look.thumbnail) > self._limits["error"]:
            code = UNKNOWN
        else:
            code = UNDECIDED if score > 0 else 0

        if (mark := mark_of(look.tiles)) in marks.tolist():
            state["repeats"][robot] += 1
        else:
            marks[:], state["repeats"][robot] = [mark, *marks[:-1]], 0
        repeated = bool(state["repeats"][robot] > self._limits["repeats"])
        code = FROZEN if repeated and code not in _BLANKING else code
        fault = name * bool(state["was_bad"][robot]) if code == UNDECIDED else code
        state["was_bad"][robot] = fault > 0
        return Finding(code, fault, score, repeated, look.tiles)
