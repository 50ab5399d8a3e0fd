"""The hand flow's serving side: expectation, tests and vote, for a whole fleet at once."""

from typing import Any

import numpy as np
from numba import njit

from nocicept.contract import UNDECIDED, Array, Diagnosis, Model, Output, Samples, State, Verdict
from nocicept.flows.hand import wording
from nocicept.flows.hand.expectation import Expectation
from nocicept.flows.hand.scoring import Scorer
from nocicept.flows.hand.settings import HandSettings
from nocicept.operators import plausible, vote
from nocicept.operators.sensors import joint_names

_STOPPING = 2.0


class HandDetector:
    """Its subjects are the joints, then the stream as a whole."""

    def __init__(self, model: Model, settings: HandSettings) -> None:
        self._period, self._always = model.layout.period, settings.publish_joints == "always"
        self._names = joint_names(model.layout.widths["joints"])
        self.diagnoses = [Diagnosis("sensor_fault", name) for name in self._names]
        self.diagnoses.append(Diagnosis("bad_data", None))
        self.subjects = len(self.diagnoses)
        self._expectation = Expectation(model.weights, model.layout)
        self._scorer = Scorer(model.calibration, self._period)
        limits = [model.calibration["thresholds"][name] for name in vote.THRESHOLDS]
        self._thresholds = np.array(
            list(zip(*limits, strict=True)), [(name, "f8") for name in vote.THRESHOLDS]
        )
        self._ranges = {name: np.array(ends) for name, ends in model.calibration["ranges"].items()}
        self._plausible = {name: plausible.widened(ends) for name, ends in self._ranges.items()}

    def new_state(self, robots: int) -> State:
        own = {
            "vote": vote.new_state(robots, len(self._names)),
            "stream": plausible.new_state(robots),
        }
        return self._expectation.new_state(robots) | self._scorer.new_state(robots) | own

    def step(self, state: State, robots: Array, samples: Samples) -> Verdict:
        readings, lasting = samples.values["joints"], self._scorer.lasting
        expected = self._expectation.step(state, robots, samples)
        scores, _ = self._scorer.step(state, robots, samples.steps, readings, expected)
        findings = vote.vote(
            state["vote"], robots, samples.steps, scores, self._thresholds, lasting, self._period
        )
        codes, blind = _codes(
            state["stream"],
            robots,
            findings,
            scores.frozen > _STOPPING,
            plausible.outside(samples.values["tendons"], self._plausible["tendons"]),
            plausible.outside(readings, self._plausible["joints"]),
            round(plausible.SUSPECT_SECONDS / self._period),
        )
        signals = {"expected": expected.joints, "sigma": scores.sigma, "delay": scores.delay}
        return Verdict(codes, signals | {"finding": findings, "blind": blind})

    def describe(
        self, samples: Samples, verdict: Verdict, row: int, subject: int
    ) -> tuple[str, dict[str, Any]]:
        if subject == len(self._names):
            if verdict.signals["blind"][row]:
                return plausible.GAPS
            values = {name: samples.values[name][row] for name in self._ranges}
            return plausible.out_of_range(values, self._ranges) or wording.MOST_JOINTS
        at = {
            name: verdict.signals[name][row, subject].item()
            for name in ("finding", "expected", "sigma", "delay")
        }
        reading = samples.values["joints"][row, subject].item()
        delay = at["delay"] * self._period
        return wording.bad_joint(
            self._names[subject], at["finding"], reading, at["expected"], at["sigma"], delay
        )

    def outputs(self, samples: Samples, verdict: Verdict, standing: Array) -> list[Output]:
        faulty = standing[:, :-1] > 0
        rows = np.flatnonzero((faulty.any(1) | self._always) & (standing[:, -1] == 0))
        if not len(rows):
            return []
        readings = samples.values["joints"][rows]
        replaced = faulty[rows] | np.isnan(readings)
        joints = np.where(replaced, verdict.signals["expected"][rows], readings)
        names = np.array(self._names)
        return [
            Output("joints", row, {"t": t, "joints": vector, "reconstructed": names[own].tolist()})
            for row, t, vector, own in zip(
                rows.tolist(), samples.t[rows].tolist(), joints.tolist(), replaced, strict=True
            )
        ]


@njit(cache=True)
def _codes(
    state: Array,
    robots: Array,
    findings: Array,
    stopping: Array,
    far_tendons: Array,
    far_joints: Array,
    suspect_for: int,
) -> tuple[Array, Array]:
    """Sensors fail one at a time. When most seem to at once, the stream is what is wrong."""
    rows, joints = findings.shape
    codes = np.zeros((rows, joints + 1), np.int64)
    blind = np.zeros(rows, np.bool_)
    for row in range(rows):
        s, faulty, stopped = state[robots[row]], 0, 0
        for joint, finding in enumerate(findings[row]):
            if finding >= vote.UNSURE:
                codes[row, joint] = UNDECIDED
            elif finding != vote.FINE:
                codes[row, joint] = joint + 1
            faulty += codes[row, joint] > 0
            # When a bus freezes, the fastest joint shows it first and the rest are close behind.
            stopped += codes[row, joint] <= 0 and stopping[row, joint]
        most = faulty > 0 and faulty + stopped > max(2, joints // 2)
        odd = far_tendons[row] > 0 or far_joints[row] > 1 or most
        bad, blind[row] = plausible.watch(s, findings[row, 0] == vote.WARMING, odd, suspect_for)
        codes[row, joints] = (joints + 1) * bad
        if s.suspect:
            codes[row, :joints] = UNDECIDED
    return codes, blind
