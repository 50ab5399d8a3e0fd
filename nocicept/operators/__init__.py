"""Stateful steps, arrays in and out.

A step takes the rows of many robots at once, each robot's rows in time order. `robots` gives
each row's index into `state`, which is updated in place, and `steps` is `Samples.steps`.
All-zero state is a robot that has not been seen yet.
"""
