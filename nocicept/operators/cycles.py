"""Joins the parts of a work cycle, which may come in separate messages and in any order.

>>> cycles = {}
>>> file_under(cycles, 7, t=1.0, parts={"plan": "left"})["parts"]
{'plan': 'left'}
>>> file_under(cycles, "7", t=1.2, parts={"frame": "first"})["parts"]
{'plan': 'left', 'frame': 'first'}
>>> file_under(cycles, 7, t=1.3, parts={"frame": "second"})["parts"]
{'plan': 'left', 'frame': 'first'}
>>> file_under(cycles, 7, t=60.0, parts={"frame": "a retry"})["parts"]
{'frame': 'a retry'}
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nocicept.contract import Samples

Cycle = dict[str, Any]
"""Its `id`, the `t` that it was last named at, and its `parts`. Builtins, for checkpoints."""
_PAUSE_SECONDS = 1.0


def file_under(cycles: dict[str, Cycle], cycle_id: Any, t: float, parts: dict[str, Any]) -> Cycle:
    """The first of each part counts, so a stream may put the id on every frame.

    A part that comes again after a pause starts another cycle: a retry, or a counter that wrapped.
    """
    cycle = cycles.pop(str(cycle_id), None)
    again = cycle and parts.keys() & cycle["parts"] and abs(t - cycle["t"]) > _PAUSE_SECONDS
    if again or not cycle:
        cycle = {"id": cycle_id, "parts": {}}
    cycle["t"] = t
    for name, value in parts.items():
        cycle["parts"].setdefault(name, value)
    cycles[str(cycle_id)] = cycle
    return cycle


def gather(samples: Samples, inputs: Sequence[str]) -> Samples:
    """One robot's rows that have the main input. A cycle's first one gets all its other parts."""
    (main, key, *others), values = inputs, samples.copy().values
    cycles: dict[str, Cycle] = {}
    firsts = []
    for row, cycle_id in enumerate(samples.values[key]):
        own = {name: row for name in (main, *others) if values[name][row] not in (None, [], b"")}
        if cycle_id is None or not own:
            continue
        cycle = file_under(cycles, cycle_id, samples.t[row], own)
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
