"""From recordings to a stored model version."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import msgspec

from nocicept.contract import InputError, Progress
from nocicept.model_store import TrainingData
from nocicept.operators import runs
from nocicept.runtime import datasets
from nocicept.runtime.config import FlowConfig


def train(config: FlowConfig, files: Sequence[Path], progress: Progress) -> str:
    """Returns the new version. Samples labelled as anything but `normal` are left out."""
    layout = datasets.find_layout(config, files)
    loaded = datasets.load(config, layout, files, lambda doing, done: progress(doing, done / 10))
    healthy = [part for run in loaded for part in runs.without(run.samples, run.labels != "normal")]
    if not healthy:
        raise InputError(f"{files[0]}: every sample is labelled as a fault. Train on healthy data")
    model = config.flow.fit(healthy, layout, lambda doing, done: progress(doing, 0.1 + 0.9 * done))
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    names = [path.name for path in files]
    data = TrainingData(names, digest.hexdigest(), sum(map(len, healthy)), len(healthy))
    return config.store.add(config.kind, model, msgspec.to_builtins(config.settings), data)
