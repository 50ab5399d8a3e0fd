"""Runs every test of a reading against its expectation."""

from typing import Any

import numpy as np

from nocicept.contract import Array, State
from nocicept.flows.hand.expectation import Expected
from nocicept.flows.hand.settings import SENSOR_FAULT
from nocicept.operators import bat, contact, freeze, jump, lateness, noise, offset
from nocicept.operators.vote import Scores

_CEILING = 1.3
"""A cumulative sum stops at this multiple of its threshold, so that it soon drains."""


class Scorer:
    def __init__(self, calibration: dict[str, Any], period: float) -> None:
        self._period = period
        self._of = {name: np.array(values) for name, values in calibration["joints"].items()}
        self._limit = {name: np.array(values) for name, values in calibration["thresholds"].items()}
        self._ceilings = {name: _CEILING * self._limit[name] for name in ("noise", "late")}
        self._reach = np.array(calibration["ranges"]["joints"])
        self._delays = lateness.delays_for(period)
        self.lasting = SENSOR_FAULT.samples_to_confirm(period)

    def new_state(self, robots: int) -> State:
        shape = robots, len(self._of["sigma"])
        return {
            "bat": bat.new_state(*shape),
            "contact": contact.new_state(*shape),
            "offset": offset.new_state(*shape),
            "jump": jump.new_state(*shape),
            "noise": noise.new_state(*shape),
            "freeze": freeze.new_state(*shape),
            "lateness": lateness.new_state(*shape, self._delays),
        }

    def step(
        self, state: State, robots: Array, steps: Array, readings: Array, expected: Expected
    ) -> tuple[Scores, Array]:
        """Also returns the jump test's surprise, which only calibration needs."""
        of, rows, pair = self._of, (robots, steps), (readings, expected.joints)
        error = readings - expected.joints
        learned = expected.deviation * of["deviation_weight"]
        sigma = np.sqrt(learned**2 + of["least_sigma"] ** 2 + expected.doubt**2)
        level = bat.bat(state["bat"], *rows, error, sigma, of["sigma"], self._period)
        usual = of["gain"], of["at_rest"], of["per_activity"]
        jumps = jump.jump(state["jump"], *rows, *pair, expected.doubt, *usual, self.lasting)
        noisy, quiet = noise.noise(state["noise"], *rows, jumps.roughness, self._ceilings["noise"])
        afresh = (jumps.age == self.lasting) & (jumps.score > self._limit["jump"])
        afresh |= (noisy > self._limit["noise"]) | (steps == 0)[:, None]
        unexplained, trapped = contact.contact(
            state["contact"], robots, afresh, *pair, sigma, self._reach, self._period
        )
        late = self._delays, of["misfit"], self._ceilings["late"]
        scores = Scores(
            error,
            sigma,
            level,
            unexplained,
            trapped,
            offset.offset(
                state["offset"], *rows, expected.joints, error, sigma, unexplained, self._period
            ),
            jumps.score,
            jumps.age,
            jumps.size,
            jumps.error_before,
            noisy,
            quiet,
            *freeze.freeze(state["freeze"], *rows, *pair, sigma, of["gripper"]),
            *lateness.lateness(state["lateness"], *rows, afresh, *pair, sigma, *late),
        )
        return scores, jumps.surprise
