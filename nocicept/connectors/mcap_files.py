"""Recordings as MCAP: payloads byte for byte, with the time that each was received."""

import logging
import struct
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from mcap import records
from mcap.exceptions import EndOfFile
from mcap.stream_reader import StreamReader
from mcap.writer import Writer as McapWriter

from nocicept.contract import Batch, InputError, Message

FORMAT = 1
_BATCH_SECONDS = 0.01
_MOST_TICKS = 3600
_LARGEST_RECORD = 2**30
_log = logging.getLogger(__name__)


def read(file: BinaryIO, path: Path) -> Iterator[Batch]:
    batch = None
    try:
        for message, received in _messages(file):
            if batch and batch.received and not 0 <= received - batch.received < _BATCH_SECONDS:
                yield batch
                # A silence passes second by second, as it did live.
                for tick in range(1, min(int(received - batch.received), _MOST_TICKS) + 1):
                    yield Batch([], batch.received + tick)
                batch = None
            batch = batch or Batch([], received or None)
            batch.messages.append(message)
            if len(batch.messages) >= 2048:
                yield batch
                batch = None
        problem = None
    except Exception as error:  # The decompressors each raise their own kind.
        problem = error
    if batch:
        yield batch
    if batch and isinstance(problem, EndOfFile | struct.error):
        _log.warning("%s is cut off; what is whole has been read", path)
    elif problem:
        cause = str(problem) or "it is cut off before its first whole message"
        raise InputError(f"{path} is not a readable MCAP file: {cause}")


def _messages(file: BinaryIO) -> Iterator[tuple[Message, float]]:
    topics: dict[int, str] = {}
    for record in StreamReader(file, validate_crcs=True, record_size_limit=_LARGEST_RECORD).records:
        if isinstance(record, records.Message):
            yield Message(topics[record.channel_id], record.data), record.log_time / 1e9
        elif isinstance(record, records.Channel):
            topics[record.id] = record.topic


class Writer:
    def __init__(self, file: BinaryIO) -> None:
        self._writer = McapWriter(file, chunk_size=2**18)
        self._writer.start(library="nocicept")
        self._writer.add_metadata("nocicept", {"format": str(FORMAT)})
        self._channels: dict[str, int] = {}

    def write(self, batch: Batch) -> None:
        now = round((batch.received or time.time()) * 1e9)
        for topic, payload, _ in batch.messages:
            if topic not in self._channels:
                self._channels[topic] = self._writer.register_channel(topic, "json", schema_id=0)
            self._writer.add_message(self._channels[topic], now, payload, now)

    def finish(self) -> None:
        self._writer.finish()
