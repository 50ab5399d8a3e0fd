"""Healthy work that the recordings lack: other paces and poses, pauses, parking, grasps, hiccups.

Without these, whatever the recordings did not show would be free to look like a fault.
"""

import numpy as np

from nocicept.contract import Array, Samples
from nocicept.flows.teleop.arm import Arm
from nocicept.flows.teleop.replica import Replica

_PRESSES = 0.15
_DEEPEST_TOUCH = 0.15
"""How far past an obstacle an operator pushes, as a share of the joint's range."""


def vary(arm: Arm, stretch: Samples, rows: int, rng: np.random.Generator) -> Samples:
    """`rows` samples of other healthy work, made from this stretch."""
    replica = Replica(arm, stretch, rng, varied=0.0)
    misfit = replica.follower - replica.play(replica.command)
    if arm.has_leader:
        # A recorded contact is healthy where it happened, but not once it is moved elsewhere.
        most = 3 * arm.slack + arm.tolerance["per_speed"] * arm.pace
        misfit = np.clip(misfit * arm.slack / arm.tolerance["at_rest"], -most, most)
    command, misfit = _retimed(replica, rows, misfit)
    if rng.uniform() < 0.7:
        command = _elsewhere(replica, command)
    if arm.has_leader and rng.uniform() < 0.12:
        command += _wiggle(replica, rows)
    if rng.uniform() < 0.12:
        parked = _parking(replica, rows)
        command, misfit = command * (1 - parked), misfit * (1 - parked)
    if arm.has_leader:
        for name in ("delay", "lag"):
            replica.response[name] *= replica.spread(0.85, 1.2)
        misfit *= rng.uniform(0.3, 1.3)
    misfit += (arm.slack + 0.2 * arm.response["backlash"]) * replica.wander(rows, 10) * 0.7

    start = command[0] * replica.response["gain"] + replica.response["offset"]
    if arm.has_leader and rng.uniform() < 0.1:
        start += rng.normal(0, 0.15, arm.joints) * replica.reach
    follower = replica.play(_with_hiccups(replica, command), start) + misfit
    if arm.has_leader:
        _make_contact(replica, follower)
    if arm.has_leader and rng.uniform() < _PRESSES:
        follower -= _pressing(replica, follower)
    noise = rng.uniform(0.6, 1.1)
    values = {"joints": replica.as_read(follower, noise=noise)}
    if arm.has_leader:
        values["leader"] = replica.as_read(command, arm.joints, noise)
        if rng.uniform() < 0.04:
            # A leader that is read less often than the follower.
            every = max(1, round(rng.uniform(0.04, 0.1) / arm.period))
            values["leader"] = values["leader"][np.arange(rows) // every * every]
    return Samples(np.arange(rows) * arm.period, np.minimum(np.arange(rows), 1), values)


def _retimed(replica: Replica, rows: int, misfit: Array) -> tuple[Array, Array]:
    """The command and the misfit at another pace. Now and then each joint keeps its own."""
    joints, recorded = replica.arm.joints, np.arange(len(misfit))
    apart = replica.rng.uniform() < 0.2
    at = [_schedule(replica, rows, len(misfit)) for _ in range(joints if apart else 1)] * joints
    command, misfit = (
        np.column_stack([np.interp(at[j], recorded, each[:, j]) for j in range(joints)])
        for each in (replica.command, misfit)
    )
    return command, misfit


def _schedule(replica: Replica, rows: int, available: int) -> Array:
    """Where in the stretch each row is. Time slows to a halt in a pause, and turns at the ends."""
    rng = replica.rng
    # From the follower alone, a dead stop is all that shows of a broken link.
    shortest = replica.period if replica.arm.has_leader else 0.7
    rate = np.full((rows, 1), replica.spread(0.5, _briskest(replica)))
    for _ in range(rng.integers(3)):
        start, braking = rng.uniform(-0.2, 1) * rows, replica.spread(shortest, 1.2)
        resumes = start + (braking + replica.spread(0.3, 10)) / replica.period
        rate *= 1 - replica.ease(rows, start, braking) + replica.ease(rows, resumes, braking)
    travelled = np.cumsum(rate) - rate[0]
    if travelled[-1] < available - 1:
        return travelled + rng.uniform(0, available - 1 - travelled[-1])
    return (available - 1) / 2 * (1 - np.cos(2.2 * travelled / available + rng.uniform(0, 6)))


def _elsewhere(replica: Replica, command: Array) -> Array:
    """The same motion, of another size and place, and perhaps shared out among other joints."""
    rng, joints = replica.rng, replica.arm.joints
    centre, reach = replica.arm.centre[-joints:], replica.arm.reach[-joints:]
    if rng.uniform() < 0.3:
        # A joint that idles at exactly 0 in the recordings then does so on another joint.
        return (command / reach)[:, rng.permutation(joints)] * reach * replica.spread(0.6, 1.2)
    pose = command.mean(0)
    moves = (command - pose) / reach
    if rng.uniform() < 0.5:
        moves = moves[:, rng.permutation(joints)] * rng.choice([-1, 1], joints)
    idle, aside = rng.uniform(size=(2, joints)) < [[0.1], [0.5]]
    pose = np.where(aside, centre + rng.uniform(-0.6, 0.6, joints) * reach, pose)
    # A script can hold a joint at exactly 0. A hand on a flickering sensor cannot.
    pose *= ~(idle & (rng.uniform(size=joints) < 0.3) & ~replica.arm.flickers[-joints:])
    return pose + moves * reach * ~idle * replica.spread(0.6, _briskest(replica))


def _briskest(replica: Replica) -> float:
    """From the follower alone, a brisk operator is easily taken for a fault."""
    return 1.6 if replica.arm.has_leader else 2.2


def _wiggle(replica: Replica, rows: int) -> Array:
    """Small, quick motion of the leader, which the follower is right to copy."""
    arm, seconds = replica.arm, replica.spread(0.15, 1.0)
    within_pace = 0.15 * seconds * arm.pace / np.abs(replica.response["gain"])
    size = np.minimum(0.1 * arm.reach[arm.joints :], within_pace)
    return replica.wander(rows, seconds) * size * replica.rng.uniform(0, 1, arm.joints)


def _parking(replica: Replica, rows: int) -> Array:
    """How far each joint has gone home to 0, which is where a dead sensor would put it too."""
    rng, joints = replica.rng, replica.arm.joints
    start, lasts = rng.uniform(0.05, 0.5) * rows, replica.spread(0.8, 2.5)
    whole_arm = rng.uniform() < 0.9
    home = replica.ease(rows, -rows if whole_arm and rng.uniform() < 0.3 else start, lasts)
    if replica.arm.has_leader and rng.uniform() < 0.4:
        home = np.clip((np.arange(rows)[:, None] - start) * replica.period / lasts, 0, 1)
    return home * (
        whole_arm | (np.arange(joints) == rng.integers(joints)) & ~replica.arm.flickers[-joints:]
    )


def _make_contact(replica: Replica, follower: Array) -> None:
    """Something stops a joint short: a gripper anywhere, and another a little before it turns."""
    rng, grippers = replica.rng, replica.arm.grippers
    touches = rng.uniform() < 0.2
    for joint, path in enumerate(follower.T):
        if rng.uniform() < (0.5 if grippers[joint] else touches * 1.3 / len(grippers)):
            side = rng.choice([-1, 1])
            most = np.ptp(path) * (0.8 if grippers[joint] else 0.5)
            depth = most if grippers[joint] else min(most, _DEEPEST_TOUCH * replica.reach[joint])
            past = np.maximum(side * path - (side * path).max() + rng.uniform(0.2, 1) * depth, 0)
            path -= side * past * min(1, rng.uniform(0.6, 1.4))


def _pressing(replica: Replica, follower: Array) -> Array:
    """How far a surface holds back the joints that push into it. It bends the others a little."""
    rng, joints = replica.rng, replica.arm.joints
    normal = rng.normal(size=joints) * (rng.uniform(size=joints) < 2.5 / joints) + 1e-9
    normal /= np.linalg.norm(normal)
    height = follower / replica.reach @ normal
    depth = rng.uniform(0.2, 1) * min(_DEEPEST_TOUCH, 0.3 * np.ptp(height))
    past = np.maximum(height - height.max() + depth, 0)
    return np.outer(past, normal + rng.normal(0, 0.12, joints)) * replica.reach


def _with_hiccups(replica: Replica, command: Array) -> Array:
    """A link that drops a few packets is a working link."""
    rng, received = replica.rng, command.copy()
    for start in rng.integers(len(command), size=rng.poisson(0.3 * replica.arm.has_leader)):
        received[start : start + round(rng.uniform(0.04, 0.12) / replica.period)] = command[start]
    return received
