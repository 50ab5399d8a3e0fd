"""Measurements behind the figures in docs/. Run them with `make bench`."""
