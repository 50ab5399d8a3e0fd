"""Serves a camera model. Its subjects are the picture, the cycles, and the stream's usability."""

from typing import Any

import numpy as np

from nocicept.contract import UNDECIDED, Array, Diagnosis, Model, Output, Samples, State, Verdict
from nocicept.flows.camera import images, networks, wording
from nocicept.flows.camera.decider import Decider
from nocicept.flows.camera.forecaster import Forecaster
from nocicept.flows.camera.gatekeeper import Gatekeeper
from nocicept.flows.camera.settings import (
    BAD_DATA_CODE,
    FAULTS,
    PICTURE_FAULTS,
    PREDICTED_FAILURE,
    CameraSettings,
)
from nocicept.operators import texture

_PICTURE, _CYCLES, _STREAM = range(3)
_PLAN = ("mask", "pick", "place")


class CameraDetector:
    subjects = 3

    def __init__(self, model: Model, settings: CameraSettings) -> None:
        self.diagnoses = [Diagnosis(fault, None) for fault in FAULTS]
        device, self._timeout = (
            networks.device_named(settings.device),
            settings.cycle_timeout_seconds,
        )
        self._gatekeeper = Gatekeeper(model, device)
        self._decider = Decider(model.calibration["predictor"] and Forecaster(model, device))
        self._size = tuple(model.calibration["size"])
        self._usual = texture.Signs(*model.calibration["gate"]["usual"])
        # So that no cycle waits for the compiler.
        blank = np.zeros((images.HEIGHT, images.WIDTH, 3), np.uint8)
        self._gatekeeper.judge(self.new_state(1), 0, blank, True)

    def new_state(self, robots: int) -> State:
        cycles = np.fromiter(({} for _ in range(robots)), object)
        return self._gatekeeper.new_state(robots) | {"cycles": cycles}

    def step(self, state: State, robots: Array, samples: Samples) -> Verdict:
        signals = {
            "score": np.full(len(samples), np.nan),
            "decision": np.full(len(samples), None),
            "problem": np.full(len(samples), None),
        }
        verdict = Verdict(np.full((len(samples), self.subjects), UNDECIDED), signals)
        for row, robot in enumerate(robots.tolist()):
            self._score(state, robot, samples, verdict, row)
        return verdict

    def _score(
        self, state: State, robot: int, samples: Samples, verdict: Verdict, row: int
    ) -> None:
        values, codes, cycles = samples.values, verdict.codes[row], state["cycles"][robot]
        image, cycle, starts_run = (
            values["image"][row],
            values["cycle"][row],
            not samples.steps[row],
        )
        parts = {name: values[name][row] for name in _PLAN if values[name][row]}
        frame = refusal = None
        if image is not None:
            try:
                frame = images.working(images.decode(image, self._size))
            except images.Unusable as problem:
                refusal, parts["image"] = problem.refusal, (None, None, problem.refusal.reason)
            else:
                finding = self._gatekeeper.judge(state, robot, frame, starts_run)
                codes[_PICTURE], codes[_STREAM] = finding.code, 0
                verdict.signals["score"][row] = finding.score
                fault = PICTURE_FAULTS[finding.fault - 1] if finding.fault else None
                parts["image"] = image, fault, "frozen_frame" if finding.repeated else None
            if starts_run and "image" in cycles.get(str(cycle), {}).get("parts", ()):
                del cycles[str(cycle)]
        is_outcome = not parts and values["success"][row] is not None
        is_empty = not parts and any(values[name][row] is not None for name in _PLAN)
        if "pick" in parts or (cycle is not None and not is_outcome and not is_empty):
            decision, unusable = self._decider.hear(
                cycles, cycle, samples.t[row].item(), parts, frame
            )
            if decision:
                verdict.signals["decision"][row] = decision
                codes[_CYCLES] = PREDICTED_FAILURE * (decision["decision"] == "stop")
            refusal = refusal or unusable
        if refusal:
            verdict.refused[row] = verdict.signals["problem"][row] = refusal
            codes[_STREAM] = BAD_DATA_CODE

    def describe(
        self, samples: Samples, verdict: Verdict, row: int, subject: int
    ) -> tuple[str, dict[str, Any]]:
        if subject == _STREAM:
            reason, detail = verdict.signals["problem"][row]
            return f"Samples are being refused: {detail}.", {"reason": reason}
        if subject == _CYCLES:
            return wording.of_stop(verdict.signals["decision"][row])
        signs = texture.look(images.working(images.decode(samples.values["image"][row]))).signs()
        fault = PICTURE_FAULTS[verdict.codes[row, _PICTURE] - 1]
        return wording.of_picture(fault, signs, self._usual, verdict.signals["score"][row])

    def outputs(self, samples: Samples, verdict: Verdict, standing: Array) -> list[Output]:
        late = {"decision": "stop", "reason": "late"}
        return [
            Output("decisions", row, decision, (self._timeout, decision | late))
            for row, decision in enumerate(verdict.signals["decision"])
            if decision
        ]
