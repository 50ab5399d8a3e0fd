"""Says what a calibration can and cannot vouch for."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nocicept.contract import Samples
from nocicept.flows.hand.settings import joint_names

_CONFIDENT = -math.log(0.05)
"""With no event seen, the 95% bound on the number expected."""
_POORLY_PREDICTED = 0.1
_OTHER_UNITS = 20


def notes(
    calibration: dict[str, Any], runs: Sequence[Samples], hours: float, budget: float
) -> list[str]:
    joints = {name: np.array(values) for name, values in calibration["joints"].items()}
    limit = {name: np.array(values) for name, values in calibration["thresholds"].items()}
    names = np.array(joint_names(len(joints["sigma"])))
    jump = np.maximum(limit["jump"] * joints["at_rest"], limit["step"])
    offset = np.minimum(limit["offset"], limit["level"]) * joints["sigma"]
    shown, needed = _CONFIDENT * 24 / hours, _CONFIDENT * 24 / budget
    said = [
        f"Thresholds aim at {budget:g} false incidents a robot-day, and come from "
        f"{hours * 60:.3g} minutes of held-out data.",
        "That is enough to check the aim."
        if shown <= budget
        else f"That much can only vouch for fewer than {shown:,.0f} a day (95% confidence); the "
        f"rest is extrapolated. Checking the aim takes {needed:,.0f} robot-hours, so `replay` a "
        "long healthy recording before you page anyone.",
        "It cannot vouch for loads, speeds or robots that the recordings lack.",
        f"The smallest faults that it should catch, in your units: a sudden jump of {_span(jump)}, "
        f"and a drift of {_span(offset)} once the joint has moved both ways.",
    ]
    ranges = np.ptp(calibration["ranges"]["joints"], axis=0)
    still = ranges <= 12 * joints["at_rest"]
    if still.any():
        said.append(
            f"Never moved in training: {', '.join(names[still])}. Train again with them in use, "
            "or they go largely unwatched when they move."
        )
    if (poor := ~still & (joints["sigma"] > _POORLY_PREDICTED * ranges)).any():
        said.append(
            f"Poorly predicted from the drive: {', '.join(names[poor])}. Only sudden faults will "
            "show there. Check that `tendons` holds what moves them."
        )
    sizes = [np.abs(run.values["joints"]).max() for run in runs]
    if max(sizes) > _OTHER_UNITS * min(sizes) > 0:
        said.append(
            f"Readings reach {max(sizes):.3g} in one run and only {min(sizes):.3g} in another. If "
            "their units differ, this model is of little use: train on one kind."
        )
    return said


def _span(sizes: Any) -> str:
    low, high = f"{sizes.min():.2g}", f"{sizes.max():.2g}"
    return low if low == high else f"{low} to {high} by joint"
