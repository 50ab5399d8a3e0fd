"""Config, plugin look-up, the dataflow and its processes."""
