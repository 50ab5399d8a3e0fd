"""Recordings as JSON Lines: `{"topic": ..., "payload": ..., "label": ...}` a line."""

import json
import logging
from collections.abc import Iterator
from io import TextIOWrapper
from pathlib import Path
from typing import BinaryIO

import msgspec

from nocicept.connectors.payloads import MOST_BYTES
from nocicept.contract import Batch, InputError, Message

_LINES_A_BATCH = 2048
_LONGEST_LINE = 2 * MOST_BYTES
_log = logging.getLogger(__name__)


class _Line(msgspec.Struct, omit_defaults=True, kw_only=True, gc=False):
    topic: str = ""
    payload: msgspec.Raw = msgspec.Raw()
    label: str | None = None


_decode = msgspec.json.Decoder(_Line).decode


def read(file: BinaryIO, path: Path) -> Iterator[Batch]:
    """Gives every good line, and only then raises for the bad ones."""
    text = TextIOWrapper(file, "utf-8-sig", errors="replace")
    messages: list[Message] = []
    started, size, bad, first_bad = False, 0, 0, ""
    for number, line in enumerate(iter(lambda: text.readline(_LONGEST_LINE), ""), 1):
        if len(line) == _LONGEST_LINE:
            yield Batch(messages, None)
            raise InputError(f"{path}, line {number}: longer than {_LONGEST_LINE // 2**20} MiB")
        try:
            messages.append(_message(line))
            started, size = True, size + len(line)
        except (ValueError, RecursionError) as error:
            begins = line.lstrip()[:1]
            is_heading = not started and begins not in "{["
            if begins in ("", "#") or is_heading:
                continue
            if started and not line.endswith("\n"):
                _log.warning(
                    "%s is cut off in line %d; the lines before it are whole", path, number
                )
                continue
            cause = "the file is a JSON array" if begins == "[" and number == 1 else error
            bad, first_bad = bad + 1, first_bad or f"line {number}: {cause}"
        if len(messages) == _LINES_A_BATCH or size > MOST_BYTES:
            yield Batch(messages, None)
            messages, size = [], 0
    yield Batch(messages, None)
    text.detach()
    if bad or not started:
        place = f"{path}, {first_bad}" if bad else f"{path}: no records found"
        others = f" ({bad} such lines)" if bad > 1 else ""
        raise InputError(
            f'{place}{others}. A recording is MCAP, or UTF-8 text with one {{"topic": ..., '
            '"payload": {...}} a line'
        )


def _message(line: str) -> Message:
    try:
        record = _decode(line)
    except msgspec.DecodeError:
        record = _with_nan(line)
    payload = bytes(record.payload) or line.encode()
    if payload.startswith(b'"'):
        payload = json.loads(payload).encode(errors="replace")
    return Message(record.topic, payload, (record.label or "normal").strip().lower())


def _with_nan(line: str) -> _Line:
    """Python and ROS write bare NaN, which strict JSON lacks."""
    try:
        document = json.loads(line, parse_constant=lambda _: None)
    except json.JSONDecodeError as error:
        raise ValueError(f"not JSON ({error.msg} at column {error.colno})") from None
    return _decode(msgspec.json.encode(document))


class Writer:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def write(self, batch: Batch) -> None:
        for topic, payload, label in batch.messages:
            try:
                raw = msgspec.json.format(payload, indent=-1)
                msgspec.json.decode(raw)
            except (ValueError, RecursionError):
                raw = msgspec.json.encode(payload.decode(errors="replace"))
            named = None if label == "normal" else label
            line = _Line(topic=topic, payload=msgspec.Raw(raw), label=named)
            self._file.write(msgspec.json.encode(line) + b"\n")
        self._file.flush()

    def finish(self) -> None:
        """Every line is whole as written."""
