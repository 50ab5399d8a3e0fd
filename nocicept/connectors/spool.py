"""Received messages on disk, a row a batch. What `append` has returned from survives a crash."""

from pathlib import Path

import msgspec

from nocicept.connectors.database import open_database
from nocicept.contract import Batch, Message

FORMAT = 1
_SCHEMA = """
CREATE TABLE batches (id INTEGER PRIMARY KEY AUTOINCREMENT, received REAL, messages BLOB);
CREATE TABLE identity (client_id TEXT);
INSERT INTO identity VALUES ('nocicept-' || lower(hex(randomblob(6))))
"""
_KEPT_BATCHES = 64
"""These outlive a checkpoint, to recognise what the broker sends again."""
_decode = msgspec.msgpack.Decoder(list[Message]).decode


class Spool:
    def __init__(self, state_dir: Path) -> None:
        self._database = open_database(state_dir / "spool.sqlite", _SCHEMA, FORMAT)

    def client_id(self) -> str:
        """The broker's session and this spool belong together."""
        return self._database.execute("SELECT client_id FROM identity").fetchone()[0]

    def end(self) -> int:
        return self._database.execute("SELECT ifnull(max(id), 0) FROM batches").fetchone()[0]

    def last_received(self) -> float | None:
        query = "SELECT max(received) FROM batches WHERE length(messages) > 1"
        return self._database.execute(query).fetchone()[0]

    def append(self, messages: list[tuple[str, bytes]], received: float) -> None:
        row = received, msgspec.msgpack.encode(messages)
        with self._database:
            self._database.execute("INSERT INTO batches VALUES (NULL, ?, ?)", row)

    def read(self, after: int, most_bytes: int) -> tuple[list[Batch], int]:
        """The batches after a position, and the position that they reach."""
        batches = []
        rows = self._database.execute("SELECT * FROM batches WHERE id > ?", (after,))
        for position, received, messages in rows:
            batches.append(Batch(_decode(messages), received))
            after, most_bytes = position, most_bytes - len(messages)
            if most_bytes <= 0:
                break
        rows.close()
        return batches, after

    def latest(self) -> set[int]:
        """The hashes of the last (topic, payload) pairs stored."""
        batches, _ = self.read(self.end() - _KEPT_BATCHES, 2**28)
        return {hash(message[:2]) for batch in batches for message in batch.messages}

    def trim(self, through: int) -> None:
        with self._database:
            self._database.execute("DELETE FROM batches WHERE id <= ?", (through - _KEPT_BATCHES,))
