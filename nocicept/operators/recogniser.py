"""A shallow echo state network for classes of which there are only a few runs.

Its units do not mix inputs. Each watches one input pass one level, and leaks so slowly that it
holds the share of recent time spent above it. A ridge reads them out.

>>> rng, steps = np.random.default_rng(0), np.minimum(np.arange(400), 1)
>>> def run(size): return np.abs(rng.normal(0, size, (400, 1, 1))).astype(np.float32)
>>> blocks = (Block(run(1 + 3 * c), steps, np.full(400, c), np.ones(400), 0) for c in [1, 0] * 5)
>>> network, _ = fit("spread", blocks, 2, 0.02)
>>> [int(network.step(network.new_state(1), steps * 0, steps, run(size))[-1].argmax())
...  for size in (1, 4)]
[0, 1]
"""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from nocicept.contract import Array
from nocicept.operators import ridge
from nocicept.operators.dfesn import Layer, Network
from nocicept.operators.dfesn_training import Block, blank, reading, states
from nocicept.operators.reservoir import Reservoir

_LEVELS = (-0.7, 0.0, 1.0)
"""In standard deviations."""
_STEEPNESS = 2.0
_MEMORY_SECONDS = 6.0
_PENALTY = 0.005


def fit(
    name: str, blocks: Iterator[Block], classes: int, period: float
) -> tuple[Network, dict[int, Network]]:
    """Returns the network, and for each fold one that has not seen it. Blocks have one lane."""
    first = next(blocks)
    network, inputs = blank(name, first, lane_classes=0), first.inputs.shape[2]
    units = inputs * len(_LEVELS)
    made = Reservoir(
        sources=np.tile(np.arange(1, 1 + inputs, dtype=np.uint32), len(_LEVELS)),
        offsets=np.zeros(1, np.uint32),
        diagonals=np.full((1, units), _STEEPNESS, np.float32),
        bias=np.repeat(_LEVELS, inputs).astype(np.float32) * -_STEEPNESS,
        leak=np.full(units, period / _MEMORY_SECONDS, np.float32),
    )
    network.layers.append(Layer(made, np.zeros((classes, 1 + inputs + units), np.float32)))
    sums: dict[int, Array] = {}
    for block in chain([first], blocks):
        for table, truth, weights in states(network, block):
            own = ridge.moments(table[:, 0], 2 * np.eye(classes)[truth] - 1, weights)
            sums[block.fold] = own + sums.get(block.fold, 0)

    def solved(own: Array) -> Network:
        # The first column is all ones, so its square is the weight of all the rows.
        return reading(network, ridge.solve(own, _PENALTY * own[0, 0]))

    total = np.sum([*sums.values()], axis=0)
    return solved(total), {fold: solved(total - own) for fold, own in sums.items() if len(sums) > 1}
