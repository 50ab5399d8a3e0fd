"""Joins the parts of a work cycle, which may come in separate messages and in any order.

>>> cycles = {}
>>> file_under(cycles, 7, t=1.0, parts={"plan": "left"}, pause=5)["parts"]
{'plan': 'left'}
>>> file_under(cycles, "7", t=1.2, parts={"frame": "first"}, pause=5)["parts"]
{'plan': 'left', 'frame': 'first'}
>>> file_under(cycles, 7, t=1.3, parts={"frame": "second"}, pause=5)["parts"]
{'plan': 'left', 'frame': 'first'}
>>> file_under(cycles, 7, t=60.0, parts={"frame": "a retry"}, pause=5)["parts"]
{'frame': 'a retry'}
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nocicept.contract import Samples

Cycle = dict[str, Any]
"""Its `id`, whether that is used `again`, the `t` that last named it, and its `parts`."""


def file_under(
    cycles: dict[str, Cycle], cycle_id: Any, t: float, parts: dict[str, Any], pause: float
) -> Cycle:
    """The first of each part counts, so a stream may put the id on every frame.

    A message that brings nothing new after a pause uses the id again, as a counter that wraps does.
    """
    cycle = cycles.pop(str(cycle_id), None)
    again = cycle and parts.keys() <= cycle["parts"].keys() and abs(t - cycle["t"]) > pause
    if again or not cycle:
        cycle = {"id": cycle_id, "again": bool(again), "parts": {}}
    cycle["t"] = t
    for name, value in parts.items():
        cycle["parts"].setdefault(name, value)
    cycles[str(cycle_id)] = cycle
    return cycle


def gather(samples: Samples, inputs: Sequence[str], pause: float) -> Samples:
    """One robot's rows that have the main input. A cycle's first one gets all its other parts."""
    (main, key, *others), values = inputs, samples.copy().values
    cycles: dict[str, Cycle] = {}
    firsts = []
    for row, cycle_id in enumerate(samples.values[key]):
        own = {name: row for name in (main, *others) if values[name][row] not in (None, [], b"")}
        if cycle_id is None or not own:
            continue
        cycle = file_under(cycles, cycle_id, samples.t[row], own, pause)
        if cycle["parts"].get(main) == row:
            firsts.append((row, cycle["parts"]))
        else:
            for name in (key, *others):
                values[name][row] = None
    for row, parts in firsts:
        for name, source in parts.items():
            values[name][row] = samples.values[name][source]
    has_main = np.array([each is not None for each in values[main]])
    return Samples(samples.t, samples.steps, values)[has_main]
