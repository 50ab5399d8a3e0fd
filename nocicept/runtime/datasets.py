"""Recordings as runs in memory, for training and evaluation."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, NoReturn

import numpy as np

from nocicept.connectors import recordings
from nocicept.connectors.payloads import MOST_WIDTH
from nocicept.contract import Array, Batch, Cyclic, InputError, Layout, Progress, Refusal, Samples
from nocicept.operators import cycles, runs
from nocicept.operators.clock import HARMLESS, Row
from nocicept.runtime.config import FlowConfig
from nocicept.runtime.intake import Intake

_PEEKED_SAMPLES = 4000
_MOST_NUMBERS, _MOST_BYTES = 100_000_000, 6 * 10**9
_SLOWEST_PERIOD, _SLOWEST_CYCLE = 1.5, 900
_LATEST_SECONDS = 1e11
"""A later date than this is in a smaller unit."""
_log = logging.getLogger(__name__)


class Run(NamedTuple):
    robot: str
    samples: Samples
    labels: Array


def healthy_parts(given: Iterable[Run]) -> list[Samples]:
    return [part for run in given for part in runs.without(run.samples, run.labels != "normal")]


def for_flows(batches: Iterable[Batch], flows: Sequence[FlowConfig]) -> Iterator[Batch]:
    """The same batches, but an error at the end if none of them held a message for these flows."""
    strangers: set[str] = set()
    found = False
    for batch in batches:
        if not found:
            heard = {message.topic for message in batch.messages}
            found = any(flow.robot(topic) is not None for topic in heard for flow in flows)
            strangers = set(sorted(strangers | heard)[:5])
        yield batch
    if strangers == {""} and not found:
        raise InputError("the recording has no topics. Say whose it is with --flow NAME")
    if not found:
        wanted = " or ".join(flow.topic.text for flow in flows)
        has = f"only on {', '.join(map(repr, sorted(strangers)))}" if strangers else "nor any other"
        raise InputError(f"the recordings have no message on {wanted}, {has}. Check `topic`")


def find_layout(config: FlowConfig, files: Sequence[Path]) -> Layout:
    """The usual rate and vector lengths at the start of each file."""
    codec, cyclic = config.codec(), isinstance(config.flow, Cyclic)
    lengths: dict[str, Counter[int]] = defaultdict(Counter)
    stamps: dict[tuple[Path, str], list[float]] = defaultdict(list)
    sent: dict[str, Counter[Path]] = defaultdict(Counter)
    refusal = None
    for path in files:
        for robot, row in _peek(config, path):
            if isinstance(row, Refusal):
                refusal = refusal or f"{path}: {row.detail}"
                continue
            if cyclic and row[1] is None:
                refusal = refusal or f"{path}: no sample has `{config.key(codec.inputs[0].name)}`"
                continue
            stamps[path, robot].append(row[0])
            for each, value in zip(codec.inputs, row[1:], strict=True):
                if each.type is None:
                    lengths[each.name][len(value or ())] += 1
                    sent[each.name][path] += 1 if value else -1
    if not stamps and not refusal:
        _explain_absence(config, files)
    if not stamps:
        raise InputError(
            f"{refusal}. If the names differ, map them in [flows.{config.name}.fields]"
        )

    widths = {}
    for each in (each for each in codec.inputs if each.type is None):
        [(width, count)] = lengths[each.name].most_common(1)
        if width > MOST_WIDTH or (each.required and not width):
            raise InputError(f"{files[0]}: `{each.name}` has {width} values, not 1 to {MOST_WIDTH}")
        has, lacks = ([k for k, n in sent[each.name].items() if n * side > 0] for side in (1, -1))
        if has and lacks:
            raise InputError(
                f"{lacks[0]} has no `{each.name}`, and {has[0]} has. Train on recordings that all "
                "have it, or that all lack it"
            )
        if width and (each.required or count > 0.95 * lengths[each.name].total()):
            widths[each.name] = width
    each_streams = [own for t in stamps.values() if len(own := _periods(np.sort(t)))]
    # A healthy stream may come with a history that has one frame a cycle.
    periods = (
        min(each_streams, key=np.median, default=np.zeros(0))
        if cyclic
        else np.concatenate([[], *each_streams])
    )
    period = float(np.median(periods)) if len(periods) else 0.0
    may_be_slow = cyclic and max(map(max, stamps.values())) < _LATEST_SECONDS
    if period > (_SLOWEST_CYCLE if may_be_slow else _SLOWEST_PERIOD):
        raise InputError(f"{files[0]}: `t` steps by {period:.4g}. It must be in seconds")
    if not period:
        raise InputError(f"{files[0]}: too few samples with different times to find the rate")
    return Layout(period, widths)


def load(config: FlowConfig, layout: Layout, files: Sequence[Path], report: Progress) -> list[Run]:
    loaded: list[Run] = []
    room = 1.0
    for done, path in enumerate(files):
        batches = recordings.read([path], partial(_within, report, done, len(files)))
        own = runs_in(config, layout, path, batches, room)
        room -= sum(_share_of_limit(run.samples) for run in own)
        loaded += own
    if not loaded:
        _explain_absence(config, files)
    return loaded


def _share_of_limit(samples: Samples) -> float:
    numbers = sum(column.size for column in samples.values.values() if column.ndim > 1)
    others = (value for column in samples.values.values() if column.ndim == 1 for value in column)
    size = sum(len(value) for value in others if type(value) is bytes)
    return numbers / _MOST_NUMBERS + size / _MOST_BYTES


def _within(report: Progress, done: int, files: int, doing: str, share: float) -> None:
    report(doing, (done + share) / files)


def _explain_absence(config: FlowConfig, files: Sequence[Path]) -> NoReturn:
    for _ in for_flows(recordings.read(files), [config]):
        pass
    raise InputError(f"{files[0]}: the messages hold no samples")


def runs_in(
    config: FlowConfig, layout: Layout, path: Path, batches: Iterable[Batch], room: float = 1.0
) -> list[Run]:
    refused: Counter[str] = Counter()
    examples: dict[str, str] = {}

    def on_refusal(_robot: str | None, refusal: Refusal) -> None:
        if refusal.reason not in HARMLESS:
            refused[refusal.reason] += 1
            examples.setdefault(refusal.reason, refusal.detail)

    intake = Intake(config, layout, lambda *_: None, on_refusal, keep_labels=True)
    parts: dict[int, list[Samples]] = defaultdict(list)
    kept = 0
    for batch in batches:
        intake.push(batch)
        if (batch.ends_run or intake.waiting() > 8192) and (taken := intake.take()):
            robots, samples = taken
            for robot in np.unique(robots).tolist():
                parts[robot].append(samples[robots == robot])
            kept, room = kept + len(samples), room - _share_of_limit(samples)
            if room < 0:
                raise InputError(
                    f"{path}: that makes over {_MOST_NUMBERS:,} numbers, or "
                    f"{_MOST_BYTES // 10**9} GB of images. Use less data"
                )
    if refused.total() > kept:
        cause = examples[refused.most_common(1)[0][0]]
        raise InputError(f"{path}: most of its samples do not fit ({layout}): {cause}")
    for reason, count in refused.items():
        _log.warning("%s: skipped %d samples: %s", path, count, examples[reason])
    found = []
    for robot in list(parts):
        joined = runs.join(parts.pop(robot))
        if isinstance(config.flow, Cyclic):
            names = [each.name for each in config.flow.inputs]
            joined = cycles.gather(joined, names, config.flow.cycle_timeout)
        found += [Run(intake.names[robot], r, r.values.pop("label")) for r in runs.split(joined)]
    return found


def _peek(config: FlowConfig, path: Path) -> Iterator[tuple[str, Row]]:
    codec, counts = config.codec(), Counter[str]()
    for batch in recordings.read([path]):
        for message in batch.messages:
            if (robot := config.robot(message.topic)) is not None:
                for row in codec.decode(message.payload):
                    counts[robot] += not isinstance(row, Refusal)
                    yield robot, row
        if counts.total() > _PEEKED_SAMPLES and max(counts.values()) > 100:
            return


def _periods(t: Array) -> Array:
    """Each is the mean of ten steps, which evens out jitter."""
    seconds, counts = np.unique(t, return_counts=True)
    if (seconds % 1 == 0).all() and np.median(counts) > 1 and (np.diff(seconds) == 1).any():
        return np.repeat(1 / counts, counts)
    return (seconds[10:] - seconds[:-10]) / 10
