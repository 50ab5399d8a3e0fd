"""Trains the gate on healthy frames, and sets its thresholds on runs that it has not seen."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.ndimage import minimum_filter1d
from torch import Tensor
from torch.nn.functional import cross_entropy

from nocicept.contract import Array, Progress, Samples
from nocicept.flows.camera import examples, networks
from nocicept.flows.camera.examples import Examples
from nocicept.flows.camera.gatekeeper import odds_of_a_fault
from nocicept.flows.camera.settings import FAULTS, PICTURE_FAULTS, UNKNOWN, CameraSettings
from nocicept.operators import gate, repeats, runs, texture
from nocicept.operators.descent import descend

_MOST_FRAMES, _STRETCH = 3000, 100
_BATCH, _PASSES = 64, 1.2
"""The namer goes over its examples this often for each of the `epochs`."""
_AUTOENCODER_STEPS_A_VARIATION = 0.06
HIGHEST_HEALTHY = 2.5
"""A held-out frame that scores over this is more likely a bad one in the recordings."""
LEAST_REPEAT = 0.35
"""For this many seconds a repeated frame is only the latest one, sent again."""
_ERROR_MARGIN, _REPEATS_MARGIN = 2.0, 3


class TrainedGate(NamedTuple):
    weights: dict[str, Array]
    limits: dict[str, Any]
    worst: Array
    """For each of the namer's faults, the highest score that lasted in a held-out healthy run."""
    caught: float
    """The share of held-out variations with a fault that pass their threshold."""
    frames: int


def fit(
    healthy: Sequence[Samples], period: float, settings: CameraSettings, progress: Progress
) -> TrainedGate:
    dealt = runs.deal(runs.spread_over(healthy, _MOST_FRAMES, _STRETCH), gate.MEMBERS)
    used = runs.join([run for fold in dealt for run in fold])
    made = examples.make(
        used.values["image"],
        settings.variations,
        settings.seed,
        lambda done: progress("making faulty frames", 0.45 * done),
    )
    folds = np.repeat(range(gate.MEMBERS), [sum(map(len, fold)) for fold in dealt])[made.sources]
    namer, logits = _fit_namer(
        made, folds, settings, lambda done: progress("training the gate", 0.45 + 0.45 * done)
    )
    autoencoder, errors = _fit_autoencoder(
        made, folds, settings, lambda done: progress("training the autoencoder", 0.9 + 0.1 * done)
    )
    scores, names = odds_of_a_fault(logits), logits[:, 1:].argmax(1)
    worst = np.array(
        [
            _lasting(np.where(names == k, scores, 0)[: len(used)], PICTURE_FAULTS[k], period)
            for k in range(UNKNOWN)
        ]
    )
    healthy_scores = worst.clip(0, HIGHEST_HEALTHY)
    sample = made.tiles[: len(used) : 5].astype(np.float32)
    usual = texture.Usual.of(np.array([texture.signs(each) for each in sample]))
    limits = {
        "healthy_scores": healthy_scores.tolist(),
        "error": _ERROR_MARGIN * float(np.quantile(errors, 0.999)),
        "repeats": max(LEAST_REPEAT, _REPEATS_MARGIN * _longest_repeat(made.tiles, used)),
        "usual": list(usual),
    }
    caught = float((scores > healthy_scores[names] + settings.margin)[made.codes > 0].mean())
    weights = networks.stored(namer, sample[0]) | networks.stored(autoencoder, made.thumbnails[0])
    return TrainedGate(weights, limits, worst, caught, len(used))


def _fit_namer(
    made: Examples, folds: Array, settings: CameraSettings, on_step: Callable[[float], None]
) -> tuple[gate.Namer, Array]:
    """Also gives each example's logits from the member that did not see its run."""
    device, rng = networks.device_named(settings.device), np.random.default_rng(settings.seed)
    namer, sample = gate.Namer(len(PICTURE_FAULTS)), made.tiles[::10].astype(np.float32)
    namer.centre[:, 0, 0] = torch.from_numpy(sample.mean((0, 2, 3)))
    namer.spread[:, 0, 0] = torch.from_numpy(sample.std((0, 2, 3)).clip(0.05))
    networks.placed(namer, device)

    def loss() -> Tensor:
        rows = rng.integers(len(folds), size=_BATCH)
        tiles = networks.tensor(made.tiles[rows], device)
        logits = namer(tiles.flip([axis for axis in (2, 3) if rng.random() < 0.5]))
        right = torch.from_numpy(made.codes[rows]).to(device)[:, None].expand(-1, gate.MEMBERS)
        losses = cross_entropy(logits.mT, right, reduction="none", label_smoothing=0.002)
        return (losses * networks.tensor(gate.may_learn(folds[rows]), device)).mean()

    steps = round(_PASSES * settings.epochs * len(folds) / _BATCH)
    descend(namer, loss, steps, 2 * settings.learning_rate, on_step)
    logits = networks.in_batches(namer, device, made.tiles)
    return namer, logits[np.arange(len(folds)), folds]


def _fit_autoencoder(
    made: Examples, folds: Array, settings: CameraSettings, on_step: Callable[[float], None]
) -> tuple[gate.Autoencoder, Array]:
    """Also gives the errors on the healthy frames of held-out runs."""
    device, rng = networks.device_named(settings.device), np.random.default_rng(settings.seed)
    autoencoder = networks.placed(gate.Autoencoder(), device)
    taught, kept = (made.thumbnails[(made.codes == 0) & own] for own in (folds > 0, folds == 0))

    def loss() -> Tensor:
        rows = rng.integers(len(taught), size=_BATCH // 2)
        return autoencoder(networks.tensor(taught[rows], device)).mean()

    steps = round(_AUTOENCODER_STEPS_A_VARIATION * settings.variations)
    descend(autoencoder, loss, steps, 2 * settings.learning_rate, on_step)
    return autoencoder, networks.in_batches(autoencoder, device, kept)


def _lasting(scores: Array, fault: str, period: float) -> float:
    """The highest score that holds for as long as an incident takes."""
    return float(minimum_filter1d(scores, FAULTS[fault].samples_to_confirm(period)).max())


def _longest_repeat(tiles: Array, used: Samples) -> float:
    """A publisher that outruns its camera, or a video codec, sends some healthy frames twice."""
    memory, longest = repeats.new_state(1)[0], 0.0
    for own, t, step in zip(tiles, used.t.tolist(), used.steps, strict=False):
        memory *= bool(step)
        longest = max(longest, repeats.age(memory, own, t))
    return longest
