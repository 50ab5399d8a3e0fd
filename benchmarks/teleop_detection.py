"""The teleop flow's diagnosis figures, on runs that training never saw.

Usage: python -m benchmarks.teleop_detection [simulated] [rivals] [noise] [real] [strangers] [tune]
"""

import json
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks import teleop_data as data
from benchmarks.teleop_data import NINE, follower_alone, simulated_trials
from benchmarks.teleop_rivals import RIVALS, Nocicept
from benchmarks.workspace import teleop_config, write_runs
from nocicept.contract import quietly
from nocicept.flows.teleop.arm import signals_of
from nocicept.flows.teleop.simulator import PERIOD, simulate
from nocicept.runtime.deployment import Deployment
from nocicept.runtime.evaluation import Evaluation, Plan

TEST_SEEDS, LABELLED_SEEDS, HEALTHY_SEEDS = 1_000_000, 2_000_000, 3_000_000
SETTLING = round(1 / PERIOD)
NAMES = np.array([*map(str, NINE)])
VIEWS = {"with leader": lambda run: run, "follower alone": follower_alone}


def healthy_runs():
    return [simulate(90, seed) for seed in range(12)]


def score(title, said, view, trials=None):
    """Accuracy is the mean over classes, from 1 s after the fault first changes the motion."""
    counts, delays = defaultdict(Counter), []
    for run, truth, _, shown in trials or simulated_trials(50, TEST_SEEDS):
        answers = said(view(run))[shown:]
        counts[str(truth)].update(answers[SETTLING:].tolist())
        if truth.fault != "normal" and (right := answers == str(truth)).any():
            delays.append(right.argmax() * PERIOD)
    shares = {name: row[name] / row.total() for name, row in counts.items()}
    kinds = defaultdict(list)
    for name, share in shares.items():
        kinds[name.partition(":")[0]].append(share)
    cells = ", ".join(f"{kind} {np.mean(own):.3f}" for kind, own in kinds.items())
    delay = np.median(delays) if delays else np.nan
    print(f"| {title} | {np.mean([*shares.values()]):.4f} | {cells} | {delay:.2f} s |", flush=True)


def incidents(model, run):
    faulty = model.said(run) != "normal"
    return int((faulty[1:] & ~faulty[:-1]).sum())


def false_incidents(model, view, hours):
    runs = (view(simulate(600, HEALTHY_SEEDS + n)) for n in range(6 * hours))
    print(f"    false incidents in {hours} h: {sum(incidents(model, run) for run in runs)}")


def classes_of(trial):
    classes = np.full(len(trial.samples), NINE.index(trial.truth))
    classes[: trial.shown], classes[: trial.onset] = -1, 0
    return classes


def simulated():
    labelled = list(simulated_trials(10, LABELLED_SEEDS))
    labels = [
        np.where(np.arange(len(t.samples)) >= t.onset, str(t.truth), "normal") for t in labelled
    ]
    for name, view in VIEWS.items():
        model = Nocicept([*map(view, healthy_runs())])
        score(f"{name}, healthy runs only", model.said, view)
        false_incidents(model, view, 72)
        for loss in (0.1, 0.2):
            weak = simulated_trials(50, TEST_SEEDS, (loss, loss), classes=[NINE[2]])
            score(f"    actuators that lose {loss:.0%}", model.said, view, weak)
        model = Nocicept([view(trial.samples) for trial in labelled], labels)
        score(f"{name}, 90 labelled runs", model.said, view)
        false_incidents(model, view, 24)
    view = VIEWS["with leader"]
    score("with leader, no fuzzy layer", Nocicept(healthy_runs(), fuzzy_layers=0).said, view)


def rivals():
    labelled = list(simulated_trials(10, LABELLED_SEEDS))
    papers = [follower_alone(t.samples) for t in simulated_trials(1, LABELLED_SEEDS, onsets=(0, 0))]
    papers = [signals_of(run) for run in papers]
    held = np.random.default_rng(0).uniform(size=(len(papers), len(papers[0]))) < 0.2
    truth = np.arange(len(papers))[:, None]
    for method, rival in RIVALS.items():
        classify = rival(papers, list(np.where(held, -1, truth)))
        right = (np.array([*map(classify, papers)]) == truth)[held]
        print(f"| {method}, the paper's nine runs, split at random | {right.mean():.4f} |")
        score("    the same model, on new runs", partial(_named, classify), follower_alone)
        for name, view in VIEWS.items():
            runs = [signals_of(view(trial.samples)) for trial in labelled]
            classify = rival(runs, [*map(classes_of, labelled)])
            score(f"    {name}, 90 labelled runs", partial(_named, classify), view)


def _named(classify, run):
    return NAMES[classify(signals_of(run))]


def noisy(kind, decibels):
    spread = np.vstack([run.values["joints"] for run in healthy_runs()]).std(0)
    rng = np.random.default_rng(0)
    return partial(data.with_noise, kind=kind, decibels=decibels, spread=spread, rng=rng)


def noise():
    for kind in ("Gaussian", "uniform", "impulse"):
        for decibels in (40, 30, 20, 10, 5):
            view = noisy(kind, decibels)
            model = Nocicept([*map(view, healthy_runs())])
            score(f"{kind}, {decibels} dB", model.said, view)
            false_incidents(model, view, 12)


def real():
    splits = {"so101-arm": [(data.so101("train"), data.so101("test"))]}
    for version in ("v2", "v3"):
        runs = data.lerobot(version)
        splits[f"lerobot-{version}"] = [
            (runs[:k] + runs[k + 1 :], [runs[k]]) for k in range(len(runs))
        ]
    cases = [(seen, view, {}) for seen, view in VIEWS.items()]
    cases.append(("one false in 10 min allowed", cases[0][1], {"false_incidents_per_day": 144}))
    for (seen, view, settings), (name, folds) in product(cases, splits.items()):
        rng, outcomes, delays = np.random.default_rng(1), defaultdict(Counter), []
        false = minutes = 0
        for train, test in folds:
            model = Nocicept([*map(view, train)], **settings)
            for run in test:
                false, minutes = false + incidents(model, view(run)), minutes + run.t[-1] / 60
                for part, truth, _, shown in data.applied_trials(
                    run, 150 // len(folds) // len(test), rng
                ):
                    said = model.said(view(part))[shown:]
                    last = ["missed", *said[said != "normal"]][-1]
                    outcomes[truth.fault][
                        "named" if last == str(truth) else str(last).partition(":")[0]
                    ] += 1
                    delays += [part.t[(said == str(truth)).argmax()] - part.t[0]] * int(
                        last == str(truth)
                    )
        total = sum(outcomes.values(), Counter())
        print(
            f"| {name}, {seen} | {total['named']} of {total.total()} named, "
            f"{total['missed']} missed | {np.median(delays):.2f} s | "
            f"{false} false in {minutes:.1f} min |\n    {json.dumps(outcomes)}",
            flush=True,
        )


def strangers():
    """Troubles that training does not synthesise, from 5 s into a 15 s run."""
    rows = np.arange(500)
    troubles = {
        "follows another leader": lambda q, other: other,
        "knocks twice a second": lambda q, other: q + 0.15 * (rows % 25 < 6)[:, None],
        "moves in coarse steps": lambda q, other: np.round(q / 0.25) * 0.25,
        "repeats its last two seconds": lambda q, other: q[np.abs(rows % 200 - 100)],
        "one joint creeps away": lambda q, other: q + np.outer(rows / 500, [1, 0, 0]),
    }
    model = Nocicept(healthy_runs())
    for name, trouble in troubles.items():
        said = Counter()
        for seed in range(TEST_SEEDS, TEST_SEEDS + 40):
            run, other = simulate(15, seed), simulate(10, seed + 1000).values["joints"]
            run.values["joints"][250:] = trouble(run.values["joints"][250:], other)
            said.update(each.partition(":")[0] for each in model.said(run)[300:].tolist())
        shares = (f"{kind} {count / said.total():.2f}" for kind, count in said.most_common())
        print(f"| {name} | {', '.join(shares)} |")


def tune():
    view = noisy("Gaussian", 20)
    healthy = [*map(view, healthy_runs())]
    with tempfile.TemporaryDirectory() as folder:
        flow = teleop_config(folder).flows["arms"]
        write_runs(flow, Path(folder, "healthy.jsonl"), healthy)
        command = [sys.executable, "-m", "nocicept", "tune", "arms", "healthy.jsonl"]
        subprocess.run(command, cwd=folder, check=True, stderr=subprocess.DEVNULL)
        compare(flow, healthy, flow.store.load("v1")[0].settings)


def compare(flow, healthy, tuned):
    view = noisy("Gaussian", 20)
    unseen = [view(simulate(300, HEALTHY_SEEDS + run)) for run in range(6)]
    for (name, settings), seed in product({"defaults": {}, "tuned": tuned}.items(), range(3)):
        model = Nocicept(healthy, **settings | {"seed": seed})
        score(f"Gaussian, 20 dB, {name}, seed {seed}", model.said, noisy("Gaussian", 20))
        evaluation = Evaluation(Deployment.of(flow, model.model), through_dataflow=False)
        evaluation.on_healthy(unseen, quietly)
        evaluation.with_faults(unseen, Plan(faults=400), quietly)
        print(f"    by `evaluate`: {evaluation.confusion.figures()['accuracy']:.4f}", flush=True)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("simulated", "rivals", "noise", "real", "strangers", "tune"):
        print(f"\n## {part}\n")
        globals()[part]()
