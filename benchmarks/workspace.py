"""A scratch config with one flow, and the places that data comes from."""

import os
from functools import partial
from pathlib import Path

from nocicept.connectors import recordings
from nocicept.runtime import config, injection

DATA = Path(os.environ.get("NOCICEPT_DATA", Path(__file__).parents[2] / "shared/data"))


def _config(flow, folder, broker_port=1883, metrics_port=9464, settings=""):
    path = Path(folder, "nocicept.toml")
    path.write_text(
        f'[mqtt]\nurl = "mqtt://127.0.0.1:{broker_port}"\n'
        f'[metrics]\nlisten = "127.0.0.1:{metrics_port}"\n{flow}{settings}'
    )
    return config.load(path)


hand_config = partial(_config, '[flows.hands]\nkind = "hand"\ntopic = "factory/{robot}/hand"\n')
teleop_config = partial(_config, '[flows.arms]\nkind = "teleop"\ntopic = "factory/{robot}/arm"\n')
camera_config = partial(_config, '[flows.eyes]\nkind = "camera"\ntopic = "factory/{robot}/eye"\n')


def write_runs(flow, path, runs, labels=None):
    with recordings.create(path) as write:
        for number, run in enumerate(runs):
            for batch in injection.as_batches(flow, f"run{number}", run, labels and labels[number]):
                write(batch)
    return path


def write_simulated(flow, path, seconds, seeds):
    return write_runs(flow, path, (flow.flow.simulate(seconds, seed) for seed in seeds))


def simulated_messages(flow, robot, seconds, seed):
    batches = injection.as_batches(flow, robot, flow.flow.simulate(seconds, seed))
    return [message for batch in batches for message in batch.messages]
