"""Trains the failure predictor, and calibrates it on cycles from runs that it has not seen."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import expit
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from nocicept.contract import Array
from nocicept.flows.camera import networks
from nocicept.flows.camera.history import History
from nocicept.flows.camera.settings import CameraSettings
from nocicept.operators import gate
from nocicept.operators.descent import descend
from nocicept.operators.predictor import Predictor

_BATCH, _STEPS_AN_EPOCH = 32, (20, 300)
_WITHOUT_OWN_MASK = 0.25
"""So that a cycle whose mask is missing can still be judged."""


class TrainedPredictor(NamedTuple):
    network: Predictor
    platt: tuple[float, float]
    threshold: float
    held_out: Array
    """Each cycle's probability, from the member that did not see its run."""


def fit(
    history: History, settings: CameraSettings, on_step: Callable[[float], None]
) -> TrainedPredictor:
    device, rng = networks.device_named(settings.device), np.random.default_rng(settings.seed)
    views, numbers, failed, _, folds, *_ = history
    network = Predictor(numbers.shape[1])
    network.centre[:] = torch.from_numpy(usual_plan := numbers.mean(0))
    network.spread[:] = torch.from_numpy(numbers.std(0).clip(0.1 * numbers.std(0).max() + 1e-6))
    networks.placed(network, device)

    def loss() -> Tensor:
        rows = rng.integers(len(failed), size=_BATCH)
        masks = np.where(rng.random(_BATCH) < _WITHOUT_OWN_MASK, 0, -1)
        seen, planned = views[rows, masks], numbers[rows]
        if history.geometry.cameras is not None:
            _favour_close_ups(seen, planned, usual_plan, rng)
        logits = network(networks.tensor(seen, device), networks.tensor(planned, device))
        right = networks.tensor(failed[rows], device)[:, None].expand_as(logits)
        losses = binary_cross_entropy_with_logits(logits, right, reduction="none")
        return (losses * networks.tensor(gate.may_learn(folds[rows]), device)).mean()

    steps = settings.epochs * int(np.clip(len(failed) / _BATCH, *_STEPS_AN_EPOCH))
    descend(network, loss, steps, settings.learning_rate, on_step)
    logits = networks.in_batches(network, device, views[:, -1], numbers)
    logits = logits[np.arange(len(folds)), folds].astype(float)
    slope, intercept = platt(logits, failed)
    held_out = expit(slope * logits + intercept)
    threshold = threshold_for(held_out[failed], settings.failures_stopped)
    return TrainedPredictor(network, (slope, intercept), threshold, held_out)


def _favour_close_ups(views: Array, numbers: Array, usual: Array, rng: np.random.Generator) -> None:
    """Flips them, and often hides the rest, by which a cycle could be learnt by heart."""
    for axis in (2, 3):
        flipped = rng.random(views.shape[:2]) < 0.5
        flipped[:, 0] = False
        views[flipped] = np.flip(views[flipped], axis)
    views[rng.random(len(views)) < 0.5, 0] = 0
    numbers[rng.random(len(views)) < 0.5] = usual


def platt(logits: Array, failed: Array) -> tuple[float, float]:
    """The line from logit to log-odds. Platt's soft targets keep it finite on separable data."""
    targets = np.where(failed, 1 - 1 / (failed.sum() + 2), 1 / ((~failed).sum() + 2))

    def loss(line: Array) -> float:
        odds = line[0] * logits + line[1]
        return float((np.logaddexp(0, odds) - targets * odds).sum())

    slope, intercept = minimize(loss, [1.0, 0.0], bounds=[(1e-3, 10), (None, None)]).x
    return float(slope), float(intercept)


def threshold_for(of_failures: Array, share: float) -> float:
    """Stops this share of new failures, as a rank among the old ones, and all likely ones."""
    let_through = max(0, int((1 - share) * (len(of_failures) + 1)) - 1)
    return min(0.5, float(np.sort(of_failures)[let_through]))
