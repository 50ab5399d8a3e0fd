"""Compiled code is cached on disk, and processes with different models share that cache."""

import sys

import numpy as np
from numba.core import dispatcher, types

from nocicept.operators import lateness


def test_no_kernel_takes_a_record_whose_size_varies():
    """Numba can cache two such variants under one name, and then runs the wrong one."""
    for hertz in (10, 50, 100):
        delays, column, rows = lateness.delays_for(1 / hertz), np.ones((1, 1)), np.zeros(1, int)
        signals, limits = (column == 0, column, column, column), (np.ones(1), np.ones(1))
        lateness.lateness(lateness.new_state(1, 1, delays), rows, rows, *signals, delays, *limits)
    modules = [module for name, module in sys.modules.items() if name.startswith("nocicept.")]
    kernels = [k for m in modules for k in vars(m).values() if isinstance(k, dispatcher.Dispatcher)]
    assert any(kernel.signatures for kernel in kernels)
    for kernel in kernels:
        for argument in zip(*kernel.signatures, strict=True):
            kinds = {getattr(each, "dtype", each) for each in argument}
            assert sum(isinstance(kind, types.Record) for kind in kinds) <= 1, kernel
