"""Stateful steps, arrays in and out.

A step takes the rows of many robots at once, each robot's rows in time order. `robots` gives
each row's index into `state`, which is updated in place, and `steps` is `Samples.steps`.
All-zero state is a robot that has not been seen yet.

A cached kernel must not take a record whose fields vary in size. Numba names the code for each
record type by a per-process counter, so two processes can cache different code under one name.
"""
