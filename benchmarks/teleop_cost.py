"""The cost of fitting and of stepping an echo state network, beside ReservoirPy's.

Usage: python -m benchmarks.teleop_cost
"""

import time
from functools import partial

import numpy as np
from reservoirpy.nodes import Reservoir, Ridge

from benchmarks.teleop_data import NINE, simulated_trials
from benchmarks.teleop_rivals import Nocicept
from nocicept.contract import Samples
from nocicept.flows.teleop.settings import TeleopSettings
from nocicept.flows.teleop.simulator import simulate
from nocicept.operators import dfesn_training, fuzzy
from nocicept.operators.dfesn_training import Block

ROBOTS, STEPS = 64, 500
PAPERS = TeleopSettings(fuzzy_size=100, reservoir_size=500, clusters=30, sparsity=0.01)


def least_seconds(work):
    work()
    times = []
    for _ in range(5):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def reservoirpy(inputs, memberships, classes, shape):
    """Two reservoirs and their read-outs. It has no clustering, so it is given the memberships."""
    first, second = (
        Reservoir(
            units,
            sr=shape.spectral_radius,
            rc_connectivity=shape.sparsity,
            input_connectivity=min(1, 3 / inputs.shape[1]),
            seed=0,
        )
        for units in (shape.fuzzy_size, shape.reservoir_size)
    )
    states = first.run(inputs)
    middle = Ridge(1e-6, name="middle").fit(states, memberships)
    last = Ridge(1e-6, name="last").fit(second.run(middle.run(states)), np.eye(len(NINE))[classes])
    return first >> middle >> second >> last


def ours(inputs, classes, shape):
    rows = np.arange(len(inputs))
    block = Block(
        inputs[:, None].astype(np.float32), (rows % 1500).clip(0, 1), classes, np.ones(len(rows)), 0
    )
    return dfesn_training.fit(
        "network", iter([block]), (len(NINE), 0), shape, np.random.default_rng(0)
    )[0]


def stepping(step, state, rows):
    """Microseconds a sample, when each call has one row from each robot."""
    robots = np.arange(ROBOTS)
    return (
        least_seconds(lambda: [step(state, robots, *row) for row in rows])
        / len(rows)
        / ROBOTS
        * 1e6
    )


def show(work, theirs, own):
    print(f"| {work} | {theirs:.3g} | {own:.3g} | {theirs / own:.1f}× |")


def main():
    angles = np.vstack([t.samples.values["joints"] for t in simulated_trials(1, 0, onsets=(0, 0))])
    classes = np.arange(len(NINE)).repeat(1500)
    shares = fuzzy.memberships(
        angles, fuzzy.c_means(angles, 30, 2.0, np.random.default_rng(0)), 2.0
    )
    fits = (
        partial(reservoirpy, angles, shares, classes, PAPERS),
        partial(ours, angles, classes, PAPERS),
    )
    theirs, own = map(least_seconds, fits)
    show(f"fit on {len(angles):,} samples, 100 + 500 units, s", theirs, own)

    peer, network = (fit() for fit in fits)
    theirs = least_seconds(lambda: [peer.step(row) for row in angles[:STEPS]]) / STEPS * 1e6
    fleet = angles[: ROBOTS * 200].astype(np.float32).reshape(200, ROBOTS, 1, 3)
    own = stepping(
        network.step, network.new_state(ROBOTS), [(np.ones(ROBOTS, int), x) for x in fleet]
    )
    show("step, 100 + 500 units, µs", theirs, own)

    shape = TeleopSettings()
    lanes = TeleopSettings(fuzzy_size=3 * shape.fuzzy_size, reservoir_size=3 * shape.reservoir_size)
    peer = reservoirpy(angles, shares[:, : 3 * shape.clusters], classes, lanes)
    theirs = least_seconds(lambda: [peer.step(row) for row in angles[:STEPS]]) / STEPS * 1e6
    detector = Nocicept([simulate(90, seed) for seed in range(6)]).detector
    runs = [simulate(STEPS / 50, 100 + robot) for robot in range(ROBOTS)]
    values = {name: np.stack([run.values[name] for run in runs], 1) for name in runs[0].values}
    rows = [
        [
            Samples(
                np.zeros(ROBOTS),
                np.full(ROBOTS, min(row, 1)),
                {k: v[row] for k, v in values.items()},
            )
        ]
        for row in range(STEPS)
    ]
    own = stepping(detector.step, detector.new_state(ROBOTS), rows)
    show("step, the whole default detector, µs", theirs, own)


if __name__ == "__main__":
    main()
