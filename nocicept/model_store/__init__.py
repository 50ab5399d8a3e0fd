"""Immutable model versions, and which one is active."""

from nocicept.model_store.store import Lineage, Manifest, ModelStore, TrainingData

__all__ = ["Lineage", "Manifest", "ModelStore", "TrainingData"]
