"""From recordings to a model: the gate, and the predictor if there are enough outcomes."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from nocicept.contract import Array, InputError, Layout, Model, Progress, Samples
from nocicept.flows.camera import gate_training, history, networks, predictor_training, screening
from nocicept.flows.camera.figures import of_decisions
from nocicept.flows.camera.gatekeeper import Gatekeeper
from nocicept.flows.camera.settings import PICTURE_FAULTS, CameraSettings

_LEAST_FRAMES = 50
_LEAST_CYCLES, _LEAST_OF_EACH, _LEAST_OF_A_FAULT = 100, 20, 30
_MOST_UNSEEN = 0.1
_NO_PREDICTOR = "There is no predictor, so every cycle with a bad frame gets `stop`"
_log = logging.getLogger(__name__)


def fit(
    given: Sequence[Samples],
    labels: Sequence[Array],
    layout: Layout,
    settings: CameraSettings,
    progress: Progress,
) -> Model:
    networks.device_named(settings.device)
    torch.manual_seed(settings.seed)
    finished = history.finished_cycles(given)
    share = 0.55 if finished else 1.0
    model = _with_gate(
        given, labels, layout, settings, lambda doing, done: progress(doing, share * done)
    )
    if not finished:
        note = f"{_NO_PREDICTOR}. It learns from cycles with `pick`, `place` and an outcome."
        return replace(model, notes=[*model.notes, note])
    return _with_predictor(
        model, finished, settings, lambda doing, done: progress(doing, share + (1 - share) * done)
    )


def _with_gate(
    given: Sequence[Samples],
    labels: Sequence[Array],
    layout: Layout,
    settings: CameraSettings,
    progress: Progress,
) -> Model:
    progress("checking the frames", 0)
    size = screening.usual_size(given)
    usable, refused = screening.readable(
        screening.only(given, [each == "normal" for each in labels]), size
    )
    examples = {refusal.reason: refusal.detail for refusal in reversed(refused)}
    if not size or len(refused) > sum(map(len, usable)):
        raise InputError(f"most of the frames cannot be used: {refused[0].detail}")
    for reason, count in Counter(refusal.reason for refusal in refused).items():
        _log.warning("skipped %d frames: %s", count, examples[reason])
    labelled = any((each != "normal").any() for each in labels)
    healthy = usable if labelled else screening.clear_parts(usable)
    frames = sum(map(len, healthy))
    doubtful = sum(map(len, usable)) - frames
    if frames < _LEAST_FRAMES:
        left_out = f", after leaving out {doubtful} that look bad" if doubtful else ""
        raise InputError(
            f"too little to train on: {frames} healthy frames{left_out}. Record at least "
            f"{_LEAST_FRAMES}; a few minutes of varied work is a good start"
        )
    trained = gate_training.fit(healthy, layout.period, settings, progress)
    calibration = {"size": list(size), "gate": trained.limits, "predictor": None}
    notes = [
        f"The gate learnt from {trained.frames:,} healthy frames of {size[0]}×{size[1]}, and its "
        "thresholds lie above how they scored when held out. It cannot vouch for light, views or "
        "cameras that they lack, so `replay` a long healthy recording before you page anyone."
    ]
    if doubtful:
        notes.append(
            f"It left out {doubtful:,} frames of cycles that failed, or that look blurred, noisy "
            "or dark. A recording without `cycle` is taken whole."
        )
    for code in np.flatnonzero(trained.worst > gate_training.HIGHEST_HEALTHY):
        notes.append(
            f"Some of these frames look like `{PICTURE_FAULTS[code]}` to a gate that has not seen "
            "their run. If they are bad, train without them; if not, record more runs like them."
        )
    if (repeats := trained.limits["repeats"]) > gate_training.LEAST_REPEAT:
        notes.append(
            f"Some healthy frames repeat exactly, so `frozen` takes {repeats:.3g} s to show."
        )
    return Model(
        layout, trained.weights, calibration, {"made_faults_caught": trained.caught}, notes
    )


def _with_predictor(
    model: Model, finished: Sequence[Samples], settings: CameraSettings, progress: Progress
) -> Model:
    gatekeeper = Gatekeeper(model, settings)
    size = model.calibration["size"]
    past = history.read(
        finished,
        gatekeeper,
        tuple(size),
        settings,
        lambda done: progress("reading cycles", 0.3 * done),
    )
    cycles, failures = len(past.failed), int(past.failed.sum())
    counts = Counter(PICTURE_FAULTS[code - 1] for code in past.faults)
    faults = sorted(name for name, count in counts.items() if count >= _LEAST_OF_A_FAULT)
    if cycles < _LEAST_CYCLES or min(failures, cycles - failures) < _LEAST_OF_EACH or not faults:
        note = (
            f"{_NO_PREDICTOR}. {cycles} cycles have a bad frame, a usable plan and an outcome, and "
            f"{failures} of them failed. It takes {_LEAST_CYCLES}, with {_LEAST_OF_EACH} of each "
            "outcome."
        )
        return replace(model, notes=[*model.notes, note])
    trained = predictor_training.fit(
        past, settings, lambda done: progress("training the predictor", 0.3 + 0.7 * done)
    )
    fitted = {
        "geometry": past.geometry.as_json(),
        "hsv_ranges": past.hsv_ranges,
        "takes_masks": past.views.shape[1] > 1,
        "faults": faults,
        "largest_angle": past.largest_angle,
        "platt": trained.platt,
        "threshold": trained.threshold,
    }
    held_out = of_decisions(past.failed, trained.held_out >= trained.threshold, trained.held_out)
    scores = {k: held_out[k] or 0.0 for k in ("f1", "failures_stopped", "needless_stops_avoided")}
    notes = [
        f"The predictor learnt from {cycles:,} cycles with a bad frame, of which {failures:,} "
        f"failed. It judges {', '.join(faults)}; any other bad frame gets `stop`. Stopping from "
        f"a probability of {trained.threshold:.2g}, it stopped {scores['failures_stopped']:.0%} of "
        f"the held-out failures and let {scores['needless_stops_avoided']:.0%} of the rest go on."
    ]
    every_failure = sum(each is False for run in finished for each in run.values["success"])
    if (unseen := every_failure - failures) > _MOST_UNSEEN * every_failure:
        notes.append(
            f"{unseen:,} other cycles failed on frames that the gate passes, so their like will "
            "get `continue`. If those frames are bad, label them, or train with more healthy ones."
        )
    if past.geometry.cameras is None:
        notes.append(
            "It does not know where a plan points in the picture, so it misses more. Give "
            "`camera`, or masks from which to find it, and `arm` unless that is a Panda."
        )
    elif not settings.camera:
        notes.append("It found the camera's view from the masks. Train again if the camera moves.")
    return Model(
        model.layout,
        model.weights | networks.stored(trained.network, past.views[0, 0], past.numbers[0]),
        model.calibration | {"predictor": fitted},
        model.scores | scores,
        model.notes + notes,
    )
