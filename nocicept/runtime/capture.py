"""Records the flows' topics from the broker."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from paho.mqtt.client import MQTTMessage

from nocicept.connectors import mqtt, recordings
from nocicept.contract import Batch, Message
from nocicept.runtime.config import Config

_log = logging.getLogger(__name__)


def record(config: Config, path: Path, go_on: Callable[[int], bool]) -> int:
    """Until `go_on`, told the count so far, says no. Returns the count."""
    arrived: list[Message] = []
    count = 0

    def keep(message: MQTTMessage) -> None:
        if not message.retain:
            arrived.append(Message(message.topic, bytes(message.payload)))

    client = mqtt.connect(config.broker, config.subscriptions, keep)
    with recordings.create(path) as write:
        _log.info("recording %s to %s", ", ".join(config.subscriptions), path)
        while go_on(count):
            if client.loop(0.1):
                _log.warning(
                    "no broker at %s; the recording will have a gap", config.broker.address
                )
                time.sleep(1)
                with suppress(mqtt.BrokerError):
                    client = mqtt.connect(config.broker, config.subscriptions, keep)
            write(Batch(arrived, time.time()))
            count += len(arrived)
            arrived.clear()
    client.disconnect()
    return count
