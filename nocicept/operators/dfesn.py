"""A deep fuzzy echo state network, with one lane for each joint.

Each fuzzy layer is a reservoir whose read-out estimates the input's fuzzy memberships, and passes
them on beside the input. The last reservoir's read-out scores the classes: those of the whole arm
from the mean of the lanes, and those of one joint from its own. A softmax follows.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import njit

from nocicept.contract import Array, State
from nocicept.operators import reservoir
from nocicept.operators.reservoir import Reservoir

_SHARPNESS = 3.0
SURE = 2 * _SHARPNESS
"""The log-odds between a class that scores 1 and one that scores −1, as training asks."""
_CHUNK = 512
"""Rows at a time, so that their states stay in the cache."""


class Layer(NamedTuple):
    reservoir: Reservoir
    read_out: Array
    """(outputs, inputs + units)"""

    @property
    def inputs(self) -> int:
        return self.read_out.shape[1] - len(self.reservoir.bias)


@dataclass(frozen=True)
class Network:
    name: str
    """What its keys start with, in a model's weights and in a detector's state."""
    centre: Array
    scale: Array
    layers: list[Layer]
    lanes: int
    lane_classes: int
    """How many of the last read-out's outputs, at its end, are one class for each lane."""

    def new_state(self, robots: int) -> State:
        return {
            f"{self.name}.{depth}": reservoir.new_state(
                robots, self.lanes, len(layer.reservoir.bias)
            )
            for depth, layer in enumerate(self.layers)
        }

    def states(self, state: State, robots: Array, steps: Array, inputs: Array) -> Array:
        """What the last read-out sees: 1, the inputs, the memberships, and its own units."""
        widths = [layer.read_out.shape[1] for layer in self.layers]
        table = _standardised(inputs, self.centre, self.scale, max(widths))
        for depth, layer in enumerate(self.layers):
            own = state[f"{self.name}.{depth}"]
            reservoir.advance(own, robots, steps, table, layer.inputs, *layer.reservoir)
            if layer is not self.layers[-1]:
                _pass_on(table, layer.read_out, layer.inputs)
        return table if widths[-1] == max(widths) else table[..., : widths[-1]].copy()

    def step(self, state: State, robots: Array, steps: Array, inputs: Array) -> Array:
        """The probability of each class of the whole arm, then of each lane class by lane."""
        read_out, parts = self.layers[-1].read_out, []
        for start in range(0, len(inputs) or 1, _CHUNK):
            rows = slice(start, start + _CHUNK)
            table = self.states(state, robots[rows], steps[rows], inputs[rows])
            parts.append(_softmax(table, read_out, self.lane_classes))
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def to_weights(self) -> dict[str, Array]:
        shape = np.array([len(self.layers), self.lanes, self.lane_classes])
        weights = {"centre": self.centre, "scale": self.scale, "shape": shape}
        for depth, layer in enumerate(self.layers):
            parts = layer.reservoir._asdict() | {"read_out": layer.read_out}
            weights |= {f"layer{depth}.{name}": array for name, array in parts.items()}
        return {f"{self.name}.{key}": array for key, array in weights.items()}

    @classmethod
    def from_weights(cls, name: str, stored: Mapping[str, Array]) -> "Network":
        weights = {key.removeprefix(f"{name}."): array for key, array in stored.items()}
        depths, lanes, lane_classes = weights["shape"].tolist()
        layers = [
            Layer(
                Reservoir(*(weights[f"layer{depth}.{part}"] for part in Reservoir._fields)),
                weights[f"layer{depth}.read_out"],
            )
            for depth in range(depths)
        ]
        scaling = weights["centre"], weights["scale"]
        return cls(name, *scaling, layers, lanes, lane_classes)


@njit(cache=True)
def _standardised(inputs: Array, centre: Array, scale: Array, width: int) -> Array:
    rows, lanes, count = inputs.shape
    table = np.empty((rows, lanes, width), np.float32)
    for row in range(rows):
        for lane in range(lanes):
            given, out = inputs[row, lane], table[row, lane, 1:]
            table[row, lane, 0] = 1
            for k in range(count):
                out[k] = (given[k] - centre[k]) * scale[k]
    return table


@njit(cache=True, fastmath=True)
def _read(values: Array, read_out: Array) -> Array:
    """Each output for each row of `values`, four outputs a pass."""
    count, width = read_out.shape
    outputs = np.empty((len(values), count + 3), np.float32)
    for row in range(len(values)):
        for k in range(0, count, 4):
            k1, k2, k3 = min(k + 1, count - 1), min(k + 2, count - 1), min(k + 3, count - 1)
            a = b = c = d = np.float32(0)
            for i in range(np.uint64(width)):
                x = values[row, i]
                a, b = a + read_out[k, i] * x, b + read_out[k1, i] * x
                c, d = c + read_out[k2, i] * x, d + read_out[k3, i] * x
            outputs[row, k], outputs[row, k + 1], outputs[row, k + 2], outputs[row, k + 3] = (
                a,
                b,
                c,
                d,
            )
    return outputs


@njit(cache=True)
def _pass_on(table: Array, read_out: Array, inputs: int) -> None:
    """A fuzzy layer's outputs take the place of its units."""
    flat = table.reshape(-1, table.shape[2])
    outputs = _read(flat, read_out)
    for row in range(len(flat)):
        for k in range(len(read_out)):
            flat[row, inputs + k] = outputs[row, k]


@njit(cache=True, fastmath=True, error_model="numpy")
def _softmax(table: Array, read_out: Array, lane_classes: int) -> Array:
    rows, lanes, width = table.shape
    whole, scores = len(read_out) - lane_classes, _read(table.reshape(-1, width), read_out)
    chances = np.zeros((rows, whole + lane_classes * lanes))
    for row in range(rows):
        p = chances[row]
        for lane in range(lanes):
            for c in range(whole):
                p[c] += scores[row * lanes + lane, c] / lanes
            for c in range(lane_classes):
                p[whole + c * lanes + lane] = scores[row * lanes + lane, whole + c]
        highest, mass = p.max(), 0.0
        for c in range(len(p)):
            p[c] = np.exp(np.float32(_SHARPNESS * (p[c] - highest)))
            mass += p[c]
        for c in range(len(p)):
            p[c] /= mass
    return chances
