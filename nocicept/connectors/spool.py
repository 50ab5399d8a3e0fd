"""Received messages on disk, a row a batch. What `append` has returned from survives a crash."""

import time
from contextlib import closing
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
_MOST_KEPT_BYTES = 2**30
_FILE = "spool.sqlite"
_decode = msgspec.msgpack.Decoder(list[Message]).decode


class Spool:
    def __init__(self, state_dir: Path) -> None:
        self._database = open_database(state_dir / _FILE, _SCHEMA, FORMAT)

    @classmethod
    def if_any(cls, state_dir: Path) -> "Spool | None":
        return cls(state_dir) if (state_dir / _FILE).exists() else None

    def client_id(self) -> str:
        """The broker's session and this spool belong together."""
        return self._database.execute("SELECT client_id FROM identity").fetchone()[0]

    def end(self) -> int:
        return self._database.execute("SELECT ifnull(max(id), 0) FROM batches").fetchone()[0]

    def last_received(self) -> float | None:
        return next((batch.received for batch in self.last_busy(1, 1)), None)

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

    def last_busy(self, most: int, most_bytes: int) -> list[Batch]:
        """The last batches that have messages, oldest first."""
        query = "SELECT received, messages FROM batches WHERE length(messages) > 1 ORDER BY id DESC"
        batches = []
        with closing(self._database.execute(f"{query} LIMIT ?", (most,))) as rows:
            for received, messages in rows:
                batches.append(Batch(_decode(messages), received))
                if (most_bytes := most_bytes - len(messages)) <= 0:
                    break
        return batches[::-1]

    def trim(self, through: int, kept_seconds: float) -> None:
        """Removes what is checkpointed, except the last `kept_seconds` as far as there is room."""
        query = "SELECT id FROM batches WHERE received > ? LIMIT 1"
        recent = self._database.execute(query, (time.time() - kept_seconds,)).fetchone()
        first_kept = recent[0] if recent and kept_seconds else through
        pages, free, size = (
            self._database.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("page_count", "freelist_count", "page_size")
        )
        if (used := (pages - free) * size) > _MOST_KEPT_BYTES:
            first_kept += round((through - first_kept) * (1 - _MOST_KEPT_BYTES / used)) + 1
        with self._database:
            last = min(first_kept, through - _KEPT_BATCHES)
            self._database.execute("DELETE FROM batches WHERE id <= ?", (last,))
