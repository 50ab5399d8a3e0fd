"""Scores one choice of settings, in a worker process: trains on most runs, and tries the rest."""

import logging
import signal
import time
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from nocicept.contract import InputError, Layout, Testbed, quietly
from nocicept.operators import runs
from nocicept.runtime import datasets, training
from nocicept.runtime.config import FlowConfig
from nocicept.runtime.datasets import Run
from nocicept.runtime.deployment import Deployment
from nocicept.runtime.evaluation import HEALTHY, OURS, Evaluation, Plan
from nocicept.runtime.trial_log import Trial, Values

_FOLDS = 3
_FAULTS = 200
_MOST_HEALTHY_ROWS = 200_000
_PER_FALSE_INCIDENT = 0.05


class Split(NamedTuple):
    config: FlowConfig
    layout: Layout
    training: list[Run]
    validation: list[Run]


_split: Split


def split(config: FlowConfig, corpus: training.Corpus) -> Split:
    """A third of the healthy data, and of each label's runs, is kept for validation."""
    by_faults = defaultdict(list)
    for run in corpus.runs:
        by_faults[frozenset(run.labels) - {"normal"}].append(run)
    healthy = [run.samples for run in by_faults.pop(frozenset(), [])]
    first, *others = runs.deal(healthy, _FOLDS)
    kept, taught = (
        [Run("", part, np.full(len(part), "normal", object)) for part in parts if len(part)]
        for parts in (first, [part for fold in others for part in fold])
    )
    for group in by_faults.values():
        for number, run in enumerate(group):
            (kept if number % _FOLDS == 1 else taught).append(run)
    labelled = any((run.labels != "normal").any() for run in kept)
    if not labelled and not (kept and isinstance(config.flow, Testbed)):
        raise InputError(
            "there is nothing to validate on. Add healthy runs, and two or more runs that are "
            "labelled with the same fault"
        )
    return Split(config, corpus.layout, taught, kept)


def prepare(given: Split) -> None:
    global _split
    _split = given
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logging.disable()


def try_settings(values: Values) -> Trial:
    """The loss is what F1 and accuracy fall short by, plus a price for false incidents."""
    config, began = _split.config.with_settings(values), time.monotonic()
    with threadpool_limits(1):
        try:
            model = training.fit(config.flow, _split.training, _split.layout, quietly)
        except InputError as error:
            raise InputError(f"with a third of the runs kept for validation: {error}") from None
        seconds = time.monotonic() - began
        evaluation = Evaluation(Deployment.of(config, model), through_dataflow=False)
        faulty = [run for run in _split.validation if (run.labels != "normal").any()]
        healthy = datasets.healthy_parts(
            [r for r in _split.validation if (r.labels == "normal").all()]
        )
        healthy = evaluation.on_cycles(healthy, quietly)
        evaluation.on_healthy(healthy, quietly)
        evaluation.on_labelled(faulty, quietly)
        if isinstance(config.flow, Testbed) and not faulty:
            evaluation.with_faults(
                runs.spread_over(healthy, _MOST_HEALTHY_ROWS, 5000), Plan(faults=_FAULTS), quietly
            )
    figures = {condition: methods[OURS] for condition, methods in evaluation.figures().items()}
    false = figures.pop(HEALTHY, {}).get("false_incidents") or 0
    if not figures:
        raise InputError("the runs are too short to put faults into. Record longer ones")
    missed = np.mean([1 - (each["f1"] or 0) for each in figures.values()])
    if evaluation.confusion:
        missed += 1 - (evaluation.confusion.figures()["accuracy"] or 0)
    if cycles := evaluation.cycle_figures():
        missed += 1 - (cycles["all"]["f1"] or 0)
    return Trial(values, float(missed + _PER_FALSE_INCIDENT * false), seconds)
