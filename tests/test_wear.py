"""The hand flow follows wear, stops at its bound, and takes an operator's word for a new normal."""

import json

import numpy as np
import pytest

from benchmarks.hand_wear import ROBOT, Robot, adapted, frozen, load, real, rms
from nocicept.contract import InputError, Samples
from nocicept.operators import runs, wear
from tests import arm
from tests.support import lines, nocicept, raised

MINUTE = 3000


def work(minutes, seed=60, reach=0.6, change=lambda joints, _: joints):
    """`change` takes the readings, and the minutes since the start."""
    planned = arm.commands(60 * minutes, seed, reach=reach)
    rows = np.arange(len(planned))
    joints = change(arm.follow(planned), rows[:, None] / MINUTE)
    return Samples(1000 + rows / 50, rows.clip(0, 1), {"tendons": planned, "joints": joints})


@pytest.fixture(scope="module")
def sigma(deployment):
    """Of the elbow, and 0 for the other joints."""
    return np.array(deployment.model.calibration["joints"]["sigma"]) * [0, 1, 0, 0]


def test_slow_wear_is_learnt_without_an_incident(deployment, sigma):
    run = work(30, change=lambda joints, minutes: joints + sigma * 3 * minutes / 30)
    following = Robot(deployment)
    errors = [
        rms((robot.expects(run) - run.values["joints"])[-MINUTE:, 1])
        for robot in (following, Robot(frozen(deployment)))
    ]
    assert errors[0] < errors[1] / 2 and not following.events
    learnt = following.state["wear"][0, 1]
    assert learnt["updates"] > 5 and abs(learnt["ahead"]) < sigma[1] / 2, "EWC holds most of it"
    assert deployment.model.weights["wear.fisher"].shape == (4, wear.WEIGHTS)


def test_a_creeping_sensor_is_one_standing_drift_and_is_not_learnt(deployment, sigma):
    robot = Robot(deployment)
    run = work(40, change=lambda joints, minutes: joints + sigma * minutes / 2)
    learnt = (robot.expects(run) - Robot(frozen(deployment)).expects(run))[:, 1] / sigma[1]
    [(seconds, name)] = robot.events
    assert name == "drift:joint1" and seconds / 60 / 2 < 8
    assert learnt.max() < 7, "the sensor is 20σ out"

    lost = work(1, seed=61, change=lambda joints, _: joints + 20 * sigma)
    lost.values["joints"][1000:1100, 1] = 0
    robot.expects(lost)
    assert [name for _, name in robot.events[1:]] == ["sensor_fault:joint1", "resolved"]


def test_nothing_is_learnt_during_an_incident(deployment, sigma):
    robot, run = Robot(deployment), work(8, change=lambda joints, _: joints + 2 * sigma)
    run.values["joints"][:, 0] = np.nan
    robot.expects(run)
    assert [name for _, name in robot.events] == ["sensor_fault:joint0"]
    assert not robot.state["wear"]["applied"].any() and not robot.state["buffer"]["count"].any()


def test_an_update_that_makes_old_data_worse_is_discarded():
    state, buffer = wear.new_state(1, 1), wear.new_buffer(1, 1)
    joint = np.array([(-1, 2, 0.01, 4, 0.3, np.full(wear.WEIGHTS, 0.1))], wear.JOINT)
    model, rows = np.sin(np.arange(320) / 8)[:, None], np.zeros(320, int)

    def fill(offset):
        done = state["updates"] + state["discarded"]
        while state["updates"] + state["discarded"] == done:
            *_, design = wear.correct(state, rows, rows + 1, model, joint, 0.1)
            seen = model + offset, model, design, 0 * model, rows == 0
            wear.learn(state, buffer, rows, *seen, joint, 0.1)
        return state["updates"].item(), state["discarded"].item()

    assert [fill(0), fill(0.025)] == [(1, 0), (1, 1)]
    assert np.abs(state["latest"]).max() < 0.001


def test_learning_depends_on_neither_batches_nor_other_robots(deployment, sigma):
    detector = deployment.detector
    worn = work(8, change=lambda joints, minutes: joints + sigma * minutes)
    alone = detector.step(detector.new_state(1), worn.steps * 0, worn)
    assert alone.codes[-1, -1] > 0

    order = np.arange(2 * len(worn)).reshape(2, -1).T.ravel()
    mixed, robots, state = (
        runs.join([worn, work(8, 61)])[order],
        order // len(worn),
        detector.new_state(2),
    )
    cuts = np.sort(np.random.default_rng(0).choice(len(order), 200, replace=False))
    parts = [rows for rows in np.split(np.arange(len(order)), cuts) if len(rows)]
    found = runs.join_verdicts([detector.step(state, robots[rows], mixed[rows]) for rows in parts])
    assert (found.codes[robots == 0] == alone.codes).all() and not found.codes[
        robots == 1, -1
    ].any()
    assert found.signals["expected"][robots == 0] == pytest.approx(
        alone.signals["expected"], abs=1e-9
    )


def changed(joints, _=None):
    return joints * [1, 1.1, 1, 1] + [0, 0.05, 0, 0]


def test_adapt_learns_what_changed_and_keeps_what_it_did_not_see(deployment):
    after = adapted(deployment, [work(1, reach=0.25, change=changed)])
    near, robot = work(1, seed=61, reach=0.15, change=changed), Robot(after)
    assert rms((robot.expects(near) - near.values["joints"])[50:, 1]) < 0.006 and not robot.events

    old = work(2, seed=62)
    far = np.abs(old.values["joints"][:, 1] - 0.9) > 0.45
    errors = [
        rms((Robot(frozen(each)).expects(old) - old.values["joints"])[far, 1])
        for each in (deployment, after)
    ]
    assert errors[1] == pytest.approx(errors[0])


def test_recent_data_counts_from_the_last_change(deployment):
    run = work(3, change=lambda joints, minutes: np.where(minutes < 2.2, joints, changed(joints)))
    found = deployment.config.flow.adapt(deployment.model, ROBOT, [run], only_latest=True)
    assert found.samples == pytest.approx(0.8 * MINUTE, abs=300)
    assert float(found.table[2][2]) < 0.01 < float(found.table[2][1])
    steady = deployment.config.flow.adapt(deployment.model, ROBOT, [work(3)], only_latest=True)
    assert steady.samples > 2.9 * MINUTE


@pytest.mark.parametrize(
    ("fault", "named"),
    [
        (lambda joints, _: joints * [1, 0, 1, 1], "joint1 moves .* times as far as its drive says"),
        (
            lambda joints, _: (
                joints + [0, 1, 0, 0] * np.random.default_rng(0).normal(0, 0.1, joints.shape)
            ),
            "joint1 is still",
        ),
        (
            lambda joints, minutes: np.where((minutes > 0.7) * [0, 1, 0, 0], joints[2100], joints),
            "no change of the robot explains: joint1",
        ),
    ],
)
def test_a_failed_sensor_is_no_new_normal(deployment, fault, named):
    with pytest.raises(InputError, match=named):
        adapted(deployment, [work(1, change=fault)])


def write(path, seed, robot, change=changed):
    run = work(0.7, seed, change=change)
    arm.write(path, arm.samples(*run.values.values()), f"factory/{robot}/hand")


def test_adapt_makes_a_version_for_one_robot_that_rolls_back(site):
    def faults(name):
        return raised(lines(nocicept("replay", name, "--json", cwd=site).stdout))

    write(site / "new.jsonl", 1, "cell7")
    write(site / "later.jsonl", 2, "cell7")
    write(site / "neighbour.jsonl", 2, "cell8")
    said = nocicept("adapt", "hands", "--robot", "cell7", "new.jsonl", cwd=site).stdout
    assert "hands v2 is active" in said
    [_, *errors, _, _, _] = next(
        row for row in said.splitlines() if row.startswith("joint1")
    ).split()
    assert [float(each) > 0.05 for each in errors] == [True, False, False, True]
    assert (faults("later.jsonl"), faults("neighbour.jsonl")) == ([], [("sensor_fault", "joint1")])

    compare = "evaluate", "hands", "later.jsonl", "--fault", "loss", "--against", "v1"
    found = json.loads(nocicept(*compare, "--json", cwd=site).stdout)
    false = [
        each["results"]["healthy"]["nocicept"]["false_incidents"]
        for each in (found, found["against"])
    ]
    assert false == [0, 1]
    rows = [row.split()[:2] for row in nocicept(*compare, cwd=site).stdout.splitlines()[1:]]
    assert rows == [["healthy", "v2"], ["healthy", "v1"], ["loss", "v2"], ["loss", "v1"]]

    assert "v1 is active" in nocicept("models", "rollback", "hands", cwd=site).stdout
    assert faults("later.jsonl") == [("sensor_fault", "joint1")]
    for arguments, named in [
        ("models rollback hands", "no model before v1"),
        ("adapt hands --robot cell9 new.jsonl", "nothing from robot 'cell9', only from cell7"),
        ("adapt hands --robot cell7", "has had nothing from robot 'cell7'"),
    ]:
        assert named in nocicept(*arguments.split(), cwd=site, code=2).stderr


def test_following_wear_raises_nothing_on_a_healthy_real_arm(data):
    """Each of its tasks has an error of its own, and in one it hits the table."""
    robot, tasks = Robot(real("so101-arm")), load(real("so101-arm"), "so101-arm")
    for task in np.random.default_rng(0).integers(len(tasks), size=50):
        robot.expects(tasks[task])
    assert not robot.events
