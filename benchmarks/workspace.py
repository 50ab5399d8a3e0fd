"""A scratch config with one hand flow, and the places that data comes from."""

import os
from pathlib import Path

from nocicept.connectors import recordings
from nocicept.runtime import config, injection

DATA = Path(os.environ.get("NOCICEPT_DATA", Path(__file__).parents[2] / "shared/data"))


def hand_config(folder, broker_port=1883, metrics_port=9464):
    path = Path(folder, "nocicept.toml")
    path.write_text(
        f'[mqtt]\nurl = "mqtt://127.0.0.1:{broker_port}"\n'
        f'[metrics]\nlisten = "127.0.0.1:{metrics_port}"\n'
        '[flows.hands]\nkind = "hand"\ntopic = "factory/{robot}/hand"\n'
    )
    return config.load(path)


def write_simulated(flow, path, seconds, seeds):
    with recordings.create(path) as write:
        for seed in seeds:
            for batch in injection.as_batches(
                flow, f"run{seed}", flow.flow.simulate(seconds, seed)
            ):
                write(batch)
    return path


def quietly(doing, done):
    """A progress callback that shows nothing."""
