"""Runs the broker link in a process of its own, since paho starves beside CPU-bound Python."""

import select
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from nocicept.connectors.link import Link
from nocicept.connectors.mqtt import Broker
from nocicept.runtime import children

_FLUSH_SECONDS = 1.0


def running(
    broker: Broker,
    subscriptions: list[str],
    folder: Path,
    on_connection: Callable[[bool], None],
    on_exit: Callable[[], None],
) -> AbstractContextManager[object]:
    orders = broker, subscriptions, folder
    return children.running(__name__, orders, on_connection, on_exit, _FLUSH_SECONDS + 0.5)


def _main() -> None:
    (broker, subscriptions, folder), tell = children.report_for_duty()
    link = Link(broker, subscriptions, folder, tell)
    while not select.select([sys.stdin], [], [], link.turn())[0]:
        pass
    link.close(_FLUSH_SECONDS)


if __name__ == "__main__":
    _main()
