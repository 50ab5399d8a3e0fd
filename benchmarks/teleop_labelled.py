"""The teleop flow beside gradient boosting, on the labelled runs of a real servo arm.

Usage: python -m benchmarks.teleop_labelled
"""

import numpy as np
from scipy.signal import lfilter
from sklearn.ensemble import HistGradientBoostingClassifier

from benchmarks import teleop_data
from benchmarks.teleop_rivals import Nocicept

FOLDS = 5
WARM_UP = 25


def history(run):
    """Causal features: each joint's errors and speeds, smoothed over 0.1 s to the whole run."""
    joints, leader = run.values["joints"], run.values["leader"]
    speeds = (np.abs(np.diff(each, axis=0, prepend=each[:1])) for each in (joints, leader))
    base = np.hstack([joints - leader, np.abs(joints - leader), *speeds])
    smoothed = [lfilter([gain], [1, gain - 1], base, axis=0) for gain in (0.2, 0.04, 0.01)]
    so_far = np.cumsum(base, axis=0) / np.arange(1, len(base) + 1)[:, None]
    return np.hstack([joints, leader, base, *smoothed, so_far])[WARM_UP:]


def summary(run):
    joints, leader = run.values["joints"], run.values["leader"]
    quartiles = np.quantile([joints - leader, np.abs(joints - leader)], [0.25, 0.5, 0.75], axis=1)
    return np.r_[quartiles.ravel(), joints.std(0) / leader.std(0)]


def main():
    runs, labels = zip(*teleop_data.servo_arm(), strict=True)
    names, labels = sorted(set(labels)), np.array(labels)
    right = {}
    for fold in range(FOLDS):
        tested = np.arange(len(runs)) % FOLDS == fold
        train, test = ([r for r, t in zip(runs, tested, strict=True) if t == it] for it in (0, 1))
        taught = labels[~tested]
        ours = Nocicept(train, [np.full(len(r), k) for r, k in zip(train, taught, strict=True)])
        rows = [history(run)[::5] for run in train]
        boosted = HistGradientBoostingClassifier(
            max_features=0.3, early_stopping=False, random_state=0
        )
        boosted.fit(np.vstack(rows), taught.repeat([len(each) for each in rows]))
        whole = HistGradientBoostingClassifier(min_samples_leaf=3, max_features=0.3, random_state=0)
        whole.fit([summary(run) for run in train], taught)
        for run, label in zip(test, labels[tested], strict=True):
            truth = names.index(label)
            for method, chances in {
                "Nocicept": ours.chances(run, names)[WARM_UP:],
                "gradient boosting": boosted.predict_proba(history(run)),
            }.items():
                right.setdefault(f"{method}, by sample", []).append(
                    np.mean(chances.argmax(1) == truth)
                )
                right.setdefault(f"{method}, by run", []).append(chances.mean(0).argmax() == truth)
            told = whole.predict([summary(run)])[0] == label
            right.setdefault("gradient boosting on a summary of the whole run", []).append(told)
            right.setdefault("Nocicept, last alert of the run", []).append(
                ours.said(run)[-1] == label
            )
    print("\n## servo-arm-faults, nine classes, cross-validated by run\n")
    for method, scores in right.items():
        print(f"| {method} | {np.mean(scores):.3f} |")


if __name__ == "__main__":
    main()
