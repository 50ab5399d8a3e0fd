"""Scores decisions against the outcomes that followed."""

import numpy as np

from nocicept.contract import Array, Samples, Verdict
from nocicept.operators.tally import ratio

Figures = dict[str, float | None]


def of_decisions(failed: Array, stopped: Array, probabilities: Array) -> Figures:
    """A probability is NaN where the predictor did not run."""
    hits, errors = (failed & stopped).sum(), (probabilities - failed)[~np.isnan(probabilities)]
    return {
        "cycles": len(failed),
        "failures": int(failed.sum()),
        "f1": ratio(2 * hits, failed.sum() + stopped.sum()) if failed.any() else None,
        "failures_stopped": ratio(hits, failed.sum()),
        "needless_stops_avoided": ratio((~failed & ~stopped).sum(), (~failed).sum()),
        "brier_score": ratio(np.square(errors).sum(), len(errors)),
    }


def by_fault(samples: Samples, verdict: Verdict) -> dict[str, Figures]:
    """`all` is every cycle with an outcome, and `bad` those that the gate passed on."""
    known = np.array([success is not None for success in samples.values["success"]])
    if not known.any():
        return {}
    # A cycle that is still waiting for its plan will be stopped.
    waiting = {"decision": "stop", "fault": "no plan", "failure_probability": None}
    decisions = [each or waiting for each in verdict.signals["decision"][known]]
    failed = ~samples.values["success"][known].astype(bool)
    stopped = np.array([each["decision"] == "stop" for each in decisions])
    probabilities = np.array([each["failure_probability"] for each in decisions], float)
    faults = np.array([each["fault"] or each.get("reason") for each in decisions])
    groups = {str(name): faults == name for name in np.unique(faults)}
    groups |= {"bad": faults != "healthy_frame", "all": np.ones(len(faults), bool)}
    return {
        k: of_decisions(failed[own], stopped[own], probabilities[own]) for k, own in groups.items()
    }
