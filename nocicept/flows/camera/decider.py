"""Gives each cycle one decision, as soon as there is enough to go on."""

from typing import Any, NamedTuple

from nocicept.contract import Array, Refusal
from nocicept.flows.camera.forecaster import Forecaster
from nocicept.flows.camera.images import Unusable
from nocicept.operators.arrivals import MOST_OPEN
from nocicept.operators.cycles import Cycle, file_under

Decision = dict[str, Any]
Parts = dict[str, Any]
Answer = tuple[Decision | None, Refusal | None]
_REMEMBERED = 2 * MOST_OPEN
_WAITING = ("no_frame", "no_plan")
_GOING_ON = ("healthy_frame", "likely_to_succeed")


class Seen(NamedTuple):
    """What a cycle keeps of its frame."""

    fault: str | None = None
    half: Array | None = None
    """The frame at half the working size, if it is bad."""
    hopeless: str | None = None
    """A reason to stop whatever the plan."""


class Decider:
    """Its state is a robot's recent cycles. A cycle's `image` part is a Seen, as a plain tuple."""

    def __init__(self, forecaster: Forecaster | None, timeout: float) -> None:
        self._forecaster, self._timeout = forecaster, timeout

    def hear(self, cycles: dict[str, Cycle], cycle_id: Any, t: float, parts: Parts) -> Answer:
        if cycle_id is None:
            return self._answer({"id": None, "parts": parts}, t, last_chance=True)
        cycle = file_under(cycles, cycle_id, t, parts, self._timeout)
        if len(cycles) > _REMEMBERED:
            del cycles[next(iter(cycles))]
        return self._answer(cycle, t, last_chance=False)

    def time_out(self, cycles: dict[str, Cycle], cycle_id: Any, t: float) -> Answer:
        cycle = cycles.get(str(cycle_id))
        if not cycle:
            return None, None
        parts = cycle["parts"]
        if "image" not in parts and ("success" in parts or cycle["again"]):
            # An outcome or a second plan, of a cycle that is over. No robot is waiting.
            del cycles[str(cycle_id)]
            return None, None
        return self._answer(cycle, t, last_chance=True)

    def _answer(self, cycle: Cycle, t: float, last_chance: bool) -> Answer:
        parts, decision, refusal = cycle["parts"], None, None
        if not cycle.get("decided"):
            seen = Seen(*parts.get("image", ()))
            try:
                reason, probability = self._weigh(seen, parts)
            except Unusable as problem:
                refusal, reason, probability = problem.refusal, problem.refusal.reason, None
            if reason in _WAITING and not last_chance:
                return None, None
            decision = {
                "t": t,
                "cycle": cycle["id"],
                "decision": "continue" if reason in _GOING_ON else "stop",
                "reason": reason,
                "failure_probability": probability,
                "fault": seen.fault,
            }
        cycle.update(decided=True, parts=dict.fromkeys(parts))
        return decision, refusal

    def _weigh(self, seen: Seen, parts: Parts) -> tuple[str, float | None]:
        if "image" not in parts:
            return "no_frame", None
        if seen.hopeless or seen.half is None:
            return seen.hopeless or "healthy_frame", None
        if not self._forecaster:
            return "no_predictor", None
        if seen.fault not in self._forecaster.faults:
            return "untrained_fault", None
        if not parts.keys() >= {"pick", "place"}:
            return "no_plan", None
        probability = self._forecaster.probability(seen.half, parts)
        likely = "succeed" if probability < self._forecaster.threshold else "fail"
        return f"likely_to_{likely}", round(probability, 4)
