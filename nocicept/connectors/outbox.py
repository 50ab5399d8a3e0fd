"""What waits to be published.

An alert stays until the broker has acknowledged it. One that recovery produces again is
recognised and not sent twice. An output is only worth having fresh, so a stale one is dropped, or
replaced by what its flow gave for that case.
"""

import time
from collections.abc import Sequence
from pathlib import Path

import msgspec

from nocicept.connectors import topics
from nocicept.connectors.database import open_database
from nocicept.contract import Incident, Outgoing

FORMAT = 1
FRESH_SECONDS = 1.0
_SCHEMA = """
CREATE TABLE alerts (
    id INTEGER PRIMARY KEY AUTOINCREMENT, topic TEXT, payload BLOB, event TEXT UNIQUE,
    delivered INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX undelivered ON alerts (id) WHERE NOT delivered;
CREATE TABLE outputs (id INTEGER PRIMARY KEY, topic TEXT, payload BLOB, received REAL)
"""


class Outbox:
    def __init__(self, state_dir: Path) -> None:
        self._alerts, self._outputs = (
            open_database(state_dir / "outbox.sqlite", _SCHEMA, FORMAT) for _ in range(2)
        )
        # Outputs are not worth waiting for the disk.
        self._outputs.execute("PRAGMA synchronous = NORMAL")

    def add_alerts(self, events: Sequence[tuple[int, Incident]]) -> None:
        """Each event comes with its place in its robot's history, which recovery repeats."""
        rows = [
            (
                topics.outgoing("alerts", event.flow, event.robot),
                msgspec.json.encode(event),
                f"{event.id} {event.state} {event.t!r} {place}",
            )
            for place, event in events
        ]
        with self._alerts:
            self._alerts.executemany("INSERT OR IGNORE INTO alerts VALUES (NULL, ?, ?, ?, 0)", rows)

    def alerts(self, after: int, most: int) -> list[tuple[int, str, bytes]]:
        query = "SELECT id, topic, payload FROM alerts WHERE NOT delivered AND id > ? ORDER BY id"
        return self._alerts.execute(f"{query} LIMIT ?", (after, most)).fetchall()

    def mark_delivered(self, ids: Sequence[int]) -> None:
        with self._alerts:
            query = "UPDATE alerts SET delivered = 1 WHERE id = ?"
            self._alerts.executemany(query, [(each,) for each in ids])

    def add_outputs(self, outputs: Sequence[Outgoing], received: float, again: bool) -> None:
        """`again` is for messages from before this start, which may have been answered."""
        now, rows = time.time(), []
        for topic, payload, if_late in outputs:
            if now - received < (if_late[0] if if_late else FRESH_SECONDS):
                rows.append((topic, payload, now if if_late else received))
            elif if_late and not again:
                rows.append((topic, if_late[1], now))
        if rows:
            with self._outputs:
                self._outputs.executemany("INSERT INTO outputs VALUES (NULL, ?, ?, ?)", rows)

    def take_outputs(self) -> list[tuple[str, bytes]]:
        rows = self._outputs.execute("SELECT * FROM outputs ORDER BY id").fetchall()
        if rows:
            with self._outputs:
                self._outputs.execute("DELETE FROM outputs WHERE id <= ?", (rows[-1][0],))
        oldest = time.time() - FRESH_SECONDS
        return [(topic, payload) for _, topic, payload, received in rows if received > oldest]
