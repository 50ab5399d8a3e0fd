"""The hand flow's own keys in the config."""

from typing import Annotated, Literal

from msgspec import Meta

from nocicept.contract import Fault, FlowSettings

SENSOR_FAULT = Fault("critical", confirm_seconds=0.05, clear_seconds=1.0, confirm_samples=5)


class HandSettings(FlowSettings, frozen=True):
    false_incidents_per_day: Annotated[float, Meta(gt=0, le=1000)] = 0.5
    grippers: list[str] | None = None
    publish_joints: Literal["during_faults", "always"] = "during_faults"
    seed: Annotated[int, Meta(ge=0)] = 0


def joint_names(count: int) -> list[str]:
    return [f"joint{index}" for index in range(count)]
