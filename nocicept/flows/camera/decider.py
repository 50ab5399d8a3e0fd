"""Gives each cycle one decision, as soon as there is enough to go on."""

from typing import Any

from nocicept.contract import Array, Refusal
from nocicept.flows.camera import images
from nocicept.flows.camera.forecaster import Forecaster
from nocicept.operators.arrivals import MOST_OPEN
from nocicept.operators.cycles import Cycle, file_under

Decision = dict[str, Any]
_REMEMBERED = 2 * MOST_OPEN
_GOING_ON = ("healthy_frame", "likely_to_succeed")


class Decider:
    """A cycle's `image` part is its bytes, its fault, and a reason if it must stop in any case."""

    def __init__(self, forecaster: Forecaster | None) -> None:
        self._forecaster = forecaster

    def hear(
        self,
        cycles: dict[str, Cycle],
        cycle_id: Any,
        t: float,
        parts: dict[str, Any],
        frame: Array | None,
    ) -> tuple[Decision | None, Refusal | None]:
        """No parts means that the cycle's time is up. `frame` is this message's, if decoded."""
        if cycle_id is None:
            cycle: Cycle | None = {"id": None, "parts": parts}
        else:
            cycle = file_under(cycles, cycle_id, t, parts) if parts else cycles.get(str(cycle_id))
        if len(cycles) > _REMEMBERED:
            del cycles[next(iter(cycles))]
        if not cycle:
            return None, None
        decision, refusal = None, None
        if not cycle.get("decided"):
            known, last_chance = cycle["parts"], cycle_id is None or not parts
            own_frame = frame if known.get("image") is parts.get("image") else None
            try:
                reason, probability = self._weigh(known, own_frame, last_chance)
            except images.Unusable as problem:
                refusal = problem.refusal
                reason, probability = refusal.reason, None
            if not reason:
                return None, None
            decision = {
                "t": t,
                "cycle": cycle["id"],
                "decision": "continue" if reason in _GOING_ON else "stop",
                "reason": reason,
                "failure_probability": probability,
                "fault": known["image"][1] if "image" in known else None,
            }
        cycle.update(decided=True, parts=dict.fromkeys(cycle["parts"]))
        return decision, refusal

    def _weigh(
        self, parts: dict[str, Any], frame: Array | None, last_chance: bool
    ) -> tuple[str | None, float | None]:
        if "image" not in parts:
            return "no_frame" if last_chance else None, None
        image, fault, hopeless = parts["image"]
        if hopeless or not fault:
            return hopeless or "healthy_frame", None
        if not self._forecaster:
            return "no_predictor", None
        if fault not in self._forecaster.faults:
            return "untrained_fault", None
        if not parts.keys() >= {"pick", "place"}:
            return "no_plan" if last_chance else None, None
        frame = images.working(images.decode(image)) if frame is None else frame
        probability = self._forecaster.probability(frame, parts)
        likely = "succeed" if probability < self._forecaster.threshold else "fail"
        return f"likely_to_{likely}", round(probability, 4)
