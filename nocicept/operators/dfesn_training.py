"""Fits a deep fuzzy echo state network in one pass over a stream of labelled blocks.

Every read-out is a ridge regression on streamed normal equations. The last one is solved again
after each block, and takes from the next only the rows that it scores short of ±1. That is
Newton's method for a squared hinge loss: rows that are already clear stop pulling the boundary.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from nocicept.contract import Array
from nocicept.operators import fuzzy, reservoir, ridge
from nocicept.operators.dfesn import Layer, Network

_FUZZINESS = 1.5
"""The usual 2 makes all the memberships equal when there are dozens of inputs."""
_CLUSTERED_POINTS = 3000
_FORGETTING = 2
"""Block k counts k to this power, since early blocks were picked by a poor read-out."""
_CHUNK = 2048


class Shape(NamedTuple):
    fuzzy_layers: int
    fuzzy_size: int
    clusters: int
    reservoir_size: int
    spectral_radius: float
    sparsity: float
    input_scale: float
    slowest_leak: float
    penalty: float


class Block(NamedTuple):
    inputs: Array
    """(rows, lanes, inputs)"""
    steps: Array
    classes: Array
    """In the order of the network's output."""
    weights: Array
    """0 for a row that only drives the reservoirs."""
    fold: int


def fit(
    name: str,
    blocks: Iterator[Block],
    classes: tuple[int, int],
    shape: Shape,
    rng: np.random.Generator,
) -> tuple[Network, dict[int, Network]]:
    """Returns the network, and for each fold one whose read-out has not seen it.

    `classes` counts those of the whole arm and those of a lane.
    """
    first = next(blocks)
    network = _with_fuzzy_layers(blank(name, first, classes[1]), first, shape, rng)
    network = _deepened(network, shape.reservoir_size, sum(classes), shape, rng)
    sums: dict[int, Array] = {}
    total, mass = np.zeros(()), 0.0
    for done, block in enumerate(chain([first], blocks), 1):
        worth = done**_FORGETTING
        own = _normal_equations(network, block._replace(weights=worth * block.weights))
        sums[block.fold], total = own + sums.get(block.fold, 0), own + total
        mass += worth * block.weights.sum()
        network = _solved(network, total, shape.penalty * mass)
    penalty = shape.penalty * mass * (1 - 1 / len(sums))
    others = {fold: total - own for fold, own in sums.items() if len(sums) > 1}
    return network, {fold: _solved(network, rest, penalty) for fold, rest in others.items()}


def blank(name: str, block: Block, lane_classes: int) -> Network:
    """A network with no layers, which standardises inputs such as these."""
    counted = block.inputs[block.weights > 0]
    centre, scale = counted.mean((0, 1)), 1 / (counted.std((0, 1)) + 0.05)
    return Network(name, centre, scale, [], counted.shape[1], lane_classes)


def _with_fuzzy_layers(
    network: Network, block: Block, shape: Shape, rng: np.random.Generator
) -> Network:
    count = block.inputs.shape[2]
    points = block.inputs[block.weights > 0].reshape(-1, count)
    few = (points[rng.choice(len(points), _CLUSTERED_POINTS)] - network.centre) * network.scale
    for _ in range(shape.fuzzy_layers):
        centres = fuzzy.c_means(few, shape.clusters, _FUZZINESS, rng)
        spread = fuzzy.memberships(few, centres, _FUZZINESS).std() + 1e-6
        network = _deepened(network, shape.fuzzy_size, shape.clusters, shape, rng)
        sums = np.zeros(())
        for table, _, _ in states(network, block):
            rows = table.reshape(-1, table.shape[2])
            shares = fuzzy.memberships(rows[:, 1 : 1 + count], centres, _FUZZINESS)
            sums = sums + ridge.moments(rows, (shares - 1 / len(centres)) / spread)
        network = reading(network, ridge.solve(sums, shape.penalty * len(points)))
    return network


def _deepened(
    network: Network, units: int, outputs: int, shape: Shape, rng: np.random.Generator
) -> Network:
    inputs = 1 + len(network.centre) + sum(len(layer.read_out) for layer in network.layers)
    dynamics = shape.spectral_radius, shape.sparsity, shape.input_scale, (shape.slowest_leak, 1.0)
    made = reservoir.random(inputs, units, *dynamics, rng)
    unfitted = np.zeros((outputs, inputs + units), np.float32)
    return replace(network, layers=[*network.layers, Layer(made, unfitted)])


def reading(network: Network, read_out: Array) -> Network:
    last = network.layers[-1]._replace(read_out=read_out)
    return replace(network, layers=[*network.layers[:-1], last])


def _solved(network: Network, sums: Array, penalty: float) -> Network:
    return reading(network, np.vstack([ridge.solve(each, penalty) for each in sums]))


def states(network: Network, block: Block) -> Iterator[tuple[Array, Array, Array]]:
    """The last layer's states, classes and weights, at the rows that count."""
    state = network.new_state(1)
    for start in range(0, len(block.steps), _CHUNK):
        rows = slice(start, start + _CHUNK)
        steps, counted = block.steps[rows], block.weights[rows] > 0
        table = network.states(state, np.zeros_like(steps), steps, block.inputs[rows])
        if counted.any():
            yield table[counted], block.classes[rows][counted], block.weights[rows][counted]


def _normal_equations(network: Network, block: Block) -> Array:
    """Those of each output, from the rows that it scores short of its target."""
    read_out, lanes = network.layers[-1].read_out, network.lanes
    whole, width = len(read_out) - network.lane_classes, read_out.shape[1]
    of_lanes = whole + np.arange(network.lane_classes * lanes).reshape(-1, lanes).T
    sums = np.zeros((len(read_out), width, width + 1))
    for table, classes, weights in states(network, block):
        is_it = classes[:, None] == np.arange(whole)
        _add_short(sums[:whole], read_out[:whole], table.mean(1), is_it, weights)
        is_it = (classes[:, None, None] == of_lanes).reshape(
            len(table) * lanes, network.lane_classes
        )
        _add_short(
            sums[whole:], read_out[whole:], table.reshape(-1, width), is_it, weights.repeat(lanes)
        )
    return sums


def _add_short(sums: Array, read_out: Array, rows: Array, is_it: Array, weights: Array) -> None:
    targets = np.where(is_it, 1, -1)
    if len(read_out) and not read_out.any():
        # Before the first solve every row is short, so the outputs share their XᵀX.
        shared = ridge.moments(rows, targets, weights)
        sums[..., :-1] += shared[:, : len(shared)]
        sums[..., -1] += shared[:, len(shared) :].T
        return
    for own, target, score in zip(sums, targets.T, read_out @ rows.T, strict=True):
        short = target * score < 1
        own += ridge.moments(rows[short], target[short, None], weights[short])
