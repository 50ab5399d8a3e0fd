"""A configured flow together with a model of it, ready to score."""

from dataclasses import dataclass

import numpy as np

from nocicept.contract import Array, Detector, InputError, Model, Samples
from nocicept.operators import debounce
from nocicept.runtime.config import FlowConfig


@dataclass(frozen=True)
class Deployment:
    config: FlowConfig
    version: str
    identity: str
    """Differs between models even if a version's name is used again."""
    model: Model
    detector: Detector
    confirm: Array
    clear: Array

    @classmethod
    def load(cls, config: FlowConfig, version: str | None = None) -> "Deployment":
        version = config.store.resolve(version)
        manifest, model = config.store.load(version)
        if manifest.kind != config.kind:
            raise InputError(
                f"model {version} of flow {config.name} is a {manifest.kind} model, but the config "
                f'says kind = "{config.kind}". Train a new one and promote it'
            )
        detector, period = config.flow.detector(model), model.layout.period
        faults = [config.flow.faults[diagnosis.fault] for diagnosis in detector.diagnoses]
        confirm = np.array([0, *(fault.samples_to_confirm(period) for fault in faults)])
        clear = np.array([0, *(fault.samples_to_clear(period) for fault in faults)])
        return cls(
            config, version, f"{version} {manifest.created}", model, detector, confirm, clear
        )

    @property
    def channels(self) -> dict[str, int]:
        """The code of each diagnosis that names a channel."""
        diagnoses = enumerate(self.detector.diagnoses, 1)
        return {each.channel: code for code, each in diagnoses if each.channel}

    def debounce(
        self, state: Array, robots: Array, t: Array, codes: Array
    ) -> tuple[Array, list[tuple[int, int, int, float]]]:
        return debounce.debounce(state, robots, t, codes, self.confirm, self.clear)

    def warm_up(self) -> None:
        """Score one made-up row, so that no real one waits for the compiler."""
        values = {name: np.zeros((1, width)) for name, width in self.model.layout.widths.items()}
        if all(each.type is None for each in self.config.flow.inputs):
            robots, samples = np.zeros(1, int), Samples(np.zeros(1), np.zeros(1, int), values)
            verdict = self.detector.step(self.detector.new_state(1), robots, samples)
            state = debounce.new_state(1, self.detector.subjects)
            self.debounce(state, robots, samples.t, verdict.codes)
