"""Immutable model versions, and which one is active."""

from nocicept.model_store.store import Manifest, ModelStore, TrainingData

__all__ = ["Manifest", "ModelStore", "TrainingData"]
