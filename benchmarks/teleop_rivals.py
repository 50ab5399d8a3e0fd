"""Classifiers of a teleoperated arm's condition. The rivals have the paper's sizes.

A rival takes runs as arrays of angles, and for each a class at every row, or −1 to leave it out.
It returns a function from a run's angles to its classes.
"""

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import nn

from benchmarks.teleop_data import layout_of
from nocicept.contract import quietly
from nocicept.flows.teleop.flow import TeleopFlow
from nocicept.flows.teleop.settings import TeleopSettings
from nocicept.operators import fuzzy, reservoir, ridge

CLASSES, WINDOW = 9, 50


class Nocicept:
    """The flow, with no broker or files around it."""

    def __init__(self, runs, labels=None, **settings):
        flow = TeleopFlow(TeleopSettings(**settings))
        labels = labels or [np.full(len(run), "normal") for run in runs]
        self.model = flow.fit_labelled(runs, labels, layout_of(runs[0]), quietly)
        self.detector = flow.detector(self.model)
        self.names = ["normal", *map(str, self.detector.diagnoses)]

    def verdict(self, run):
        return self.detector.step(self.detector.new_state(1), np.zeros(len(run), int), run)

    def said(self, run):
        """The diagnosis that stands at each row."""
        return np.array(self.names)[self.verdict(run).codes[:, 0].clip(0)]

    def chances(self, run, names):
        """Whatever is none of the other names counts as normal."""
        chances = self.verdict(run).signals["chances"][:, [*map(self.names.index, names)]]
        chances[:, names.index("normal")] += 1 - chances.sum(1)
        return chances


def _echo_layer(inputs, targets, kept, units, spectral_radius):
    """Equations 9 to 15: no leak, no bias, and dense standard normal input weights."""
    width, rng = inputs[0].shape[1], np.random.default_rng(units)
    made = reservoir.random(width, units, spectral_radius, 0.01, width**0.5, (1, 1), rng, width)
    made.bias[:] = 0

    def states(run):
        table, rows = np.empty((len(run), 1, width + units), np.float32), np.arange(len(run))
        table[:, 0, :width] = run
        reservoir.advance(
            reservoir.new_state(1, 1, units), rows * 0, rows.clip(0, 1), table, width, *made
        )
        return table[:, 0, width:]

    parts = zip(inputs, targets, kept, strict=True)
    sums = sum(ridge.moments(states(run)[own].astype(float), y[own]) for run, y, own in parts)
    read_out = np.linalg.solve(sums[:, :units] + 1e-8 * np.eye(units), sums[:, units:])
    return lambda run: states(run) @ read_out


def _one_hot(classes):
    return [np.eye(CLASSES)[each] for each in classes], [each >= 0 for each in classes]


def esn(runs, classes):
    scores = _echo_layer(runs, *_one_hot(classes), 1000, 0.9)
    return lambda run: scores(run).argmax(1)


def paper_as_written(runs, classes):
    labels, kept = _one_hot(classes)
    points = np.vstack([run[own] for run, own in zip(runs, kept, strict=True)])
    centres = fuzzy.c_means(points[:: 1 + len(points) // 15_000], 30, 2.0, np.random.default_rng(0))
    nearest = [centres[fuzzy.memberships(run, centres, 2.0).argmax(1)] for run in runs]
    cleaned = _echo_layer(runs, nearest, kept, 100, 0.1)
    scores = _echo_layer([cleaned(run) for run in runs], labels, kept, 500, 0.1)
    return lambda run: scores(cleaned(run)).argmax(1)


def _windows(run):
    padded = np.r_[run[:1].repeat(WINDOW - 1, 0), run].astype(np.float32)
    return sliding_window_view(padded, WINDOW, axis=0)


def _trained(build, runs, classes, updates=4000):
    torch.manual_seed(0)
    network = build(runs[0].shape[1])
    x = torch.tensor(np.vstack([_windows(r)[c >= 0] for r, c in zip(runs, classes, strict=True)]))
    y = torch.tensor(np.concatenate([each[each >= 0] for each in classes]))
    optimiser = torch.optim.Adam(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=updates)
    for rows in torch.randint(len(x), (updates, 128)):
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(x[rows]), y[rows]).backward()
        optimiser.step()
        schedule.step()
    return lambda run: network(torch.tensor(_windows(run))).argmax(1).numpy()


def mlp(runs, classes):
    def build(width):
        hidden = nn.Linear(width * WINDOW, 80), nn.ReLU(), nn.Linear(80, 25), nn.ReLU()
        return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(25, CLASSES))

    return _trained(build, runs, classes)


def cnn(runs, classes):
    def build(width):
        filters = nn.Conv1d(width, 16, 5), nn.ReLU(), nn.Conv1d(16, 32, 5), nn.ReLU()
        dense = nn.Linear(32 * 10, 64), nn.ReLU(), nn.Linear(64, CLASSES)
        return nn.Sequential(*filters, nn.MaxPool1d(4), nn.Flatten(), *dense)

    return _trained(build, runs, classes)


class _Lstm(nn.Module):
    """It has 32 units, where the paper gave its LSTM only 4."""

    def __init__(self, width):
        super().__init__()
        self.cells, self.out = nn.LSTM(width, 32, batch_first=True), nn.Linear(32, CLASSES)

    def forward(self, windows):
        return self.out(self.cells(windows.transpose(1, 2))[0][:, -1])


def lstm(runs, classes):
    return _trained(_Lstm, runs, classes)


RIVALS = {"paper as written": paper_as_written, "ESN": esn, "MLP": mlp, "LSTM": lstm, "CNN": cnn}
