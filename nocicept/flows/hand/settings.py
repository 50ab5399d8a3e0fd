"""The hand flow's own keys in the config."""

from typing import Literal

from nocicept.contract import Fault
from nocicept.flows.arms import ArmSettings

SENSOR_FAULT = Fault("critical", confirm_seconds=0.05, clear_seconds=1.0, confirm_samples=5)
LATE_MISFIT = (4.0, 16.0)
"""A joint's `misfit`: if its error is all sensor noise, and if it is all the model's."""
DRIFT = Fault("warning", confirm_seconds=0.0, clear_seconds=0.0)


class HandSettings(ArmSettings, frozen=True):
    publish_joints: Literal["during_faults", "always"] = "during_faults"
    follow_wear: bool = True
