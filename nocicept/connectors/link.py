"""The service's one connection to the broker: messages into the spool, the outbox out.

A message is acknowledged only once it is on disk, and an alert leaves the outbox only once the
broker has acknowledged it.
"""

import logging
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from paho.mqtt.client import Client, MQTTMessage

from nocicept.connectors import mqtt, paho_tuning
from nocicept.connectors.outbox import Outbox
from nocicept.connectors.payloads import MOST_BYTES
from nocicept.connectors.spool import Spool

_GATHER_SECONDS = 0.008
_TICK_SECONDS = 0.5
_RETRY_SECONDS = (0.25, 5.0)
_BACKLOG_SECONDS = 1.0
"""A backlog ends at the first lull after connecting, or after this long."""
_MOST_A_BATCH = 1024
_ALERTS_IN_FLIGHT = 20
_log = logging.getLogger(__name__)


class Link:
    def __init__(
        self,
        broker: mqtt.Broker,
        subscriptions: Sequence[str],
        state_dir: Path,
        on_connection: Callable[[bool], None],
    ) -> None:
        self._broker, self._subscriptions = broker, subscriptions
        self._on_connection = on_connection
        self._spool, self._outbox = Spool(state_dir), Outbox(state_dir)
        self._client: Client | None = None
        self._arrived: list[MQTTMessage] = []
        self._stored_before = self._spool.latest()
        self._largest_batch = self._last_alert = 0
        self._in_flight: dict[int, int] = {}
        self._delivered: list[int] = []
        self._stored_at = self._retry_at = self._backlog_until = 0.0
        self._heard_until = self._spool.last_received()
        self._retry_after, self._problem = _RETRY_SECONDS[0], ""

    def turn(self) -> float:
        """Do what is waiting. Returns how long it is worth sleeping before the next turn."""
        if not self._client and time.monotonic() >= self._retry_at:
            self._connect()
        count = self._receive()
        self._send()
        if self._client and (self._client.loop_misc() or not self._client.socket()):
            self._client, self._stored_before = None, self._spool.latest()
            self._on_connection(False)
            _log.warning("lost the broker at %s; reconnecting", self._broker.address)
        # A batch near the largest yet may have filled the broker's window, and then waiting
        # only lets its queue overflow. Otherwise a short wait saves many disk flushes.
        self._largest_batch = max(self._largest_batch, count)
        return 0 if count > 0.9 * self._largest_batch else _GATHER_SECONDS

    def close(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self._client and self._outbox.alerts(0, 1) and time.monotonic() < deadline:
            time.sleep(self.turn())
        if self._client:
            self._client.disconnect()

    def _connect(self) -> None:
        session = self._broker.client_id or self._spool.client_id()
        try:
            self._client = mqtt.connect(
                self._broker, self._subscriptions, self._arrived.append, session
            )
        except mqtt.BrokerError as error:
            if str(error) != self._problem:
                _log.error("%s. Still trying", error)
            self._arrived.clear()
            self._problem, self._retry_at = str(error), time.monotonic() + self._retry_after
            self._retry_after = min(2 * self._retry_after, _RETRY_SECONDS[1])
            return
        self._backlog_until = time.monotonic() + _BACKLOG_SECONDS * bool(self._arrived)
        paho_tuning.tune(self._client)
        self._client.on_publish = self._on_publish
        self._in_flight, self._last_alert, self._largest_batch = {}, 0, 0
        self._retry_after, self._problem = _RETRY_SECONDS[0], ""
        self._retry_at = time.monotonic() + self._retry_after
        _log.info("subscribed to %s at %s", ", ".join(self._subscriptions), self._broker.address)
        self._on_connection(True)

    def _receive(self) -> int:
        arrived, client, size = self._arrived, self._client, 0
        while client and len(arrived) < _MOST_A_BATCH and size < MOST_BYTES:
            before = len(arrived)
            if client.loop_read() or len(arrived) == before:
                break
            size += len(arrived[-1].payload)
        received = time.time()
        if arrived and time.monotonic() < self._backlog_until:
            # The broker kept these while we were away, and they may be as old as our absence.
            received = min(received, self._heard_until or received)
        elif client:
            self._backlog_until, self._heard_until = 0.0, received
        # An empty batch tells the dataflow the time, so that it notices silence.
        if arrived or time.monotonic() - self._stored_at > _TICK_SECONDS:
            self._spool.append([pair for m in arrived if (pair := self._to_store(m))], received)
            self._stored_at = time.monotonic()
        count = len(arrived)
        if client and arrived:
            paho_tuning.acknowledge(client, arrived)
        arrived.clear()
        return count

    def _to_store(self, message: MQTTMessage) -> tuple[str, bytes] | None:
        """A retained message is old news, and comes again at every subscription."""
        pair = message.topic, bytes(message.payload[: MOST_BYTES + 1])
        return (
            None if message.retain or (message.dup and hash(pair) in self._stored_before) else pair
        )

    def _send(self) -> None:
        outputs, client = self._outbox.take_outputs(), self._client
        if self._delivered:
            self._outbox.mark_delivered(self._delivered)
            self._delivered.clear()
        if not client:
            return
        room = _ALERTS_IN_FLIGHT - len(self._in_flight)
        for alert, topic, payload in self._outbox.alerts(self._last_alert, room):
            self._in_flight[client.publish(topic, payload, qos=1).mid] = self._last_alert = alert
        if client.want_write():
            client.loop_write()
        # Behind a full socket they would be stale by the time that they left.
        if not client.want_write():
            for topic, payload in outputs:
                client.publish(topic, payload)

    def _on_publish(self, _client: Client, _data: Any, mid: int, code: Any, _extra: Any) -> None:
        if (alert := self._in_flight.pop(mid, None)) is None:
            return
        if code.is_failure:
            _log.error("the broker refused an alert (%s). Let us publish to nocicept/#", code)
        else:
            self._delivered.append(alert)
