"""Runs the broker link in a process of its own, since paho starves beside CPU-bound Python.

The child reads its orders from stdin, and ends when that closes, so it cannot outlive the
service. It writes a line to stdout whenever the connection comes or goes.
"""

import logging
import select
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from nocicept.connectors.link import Link
from nocicept.connectors.mqtt import Broker

_FLUSH_SECONDS = 1.0
LOG_FORMAT = "%(asctime)s %(levelname)s %(message)s"


class Orders(msgspec.Struct):
    broker: Broker
    subscriptions: list[str]
    state_dir: str


@contextmanager
def running(
    orders: Orders, on_connection: Callable[[bool], None], on_exit: Callable[[], None]
) -> Iterator[None]:
    command = [sys.executable, "-P", "-m", __name__]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        assert child.stdin and child.stdout
        child.stdin.write(msgspec.json.encode(orders) + b"\n")
        child.stdin.flush()

        def follow(lines: Iterator[bytes]) -> None:
            for line in lines:
                on_connection(line.strip() == b"True")
            on_exit()

        threading.Thread(target=follow, args=(child.stdout,), daemon=True).start()
        try:
            yield
        finally:
            child.stdin.close()
            try:
                child.wait(_FLUSH_SECONDS + 0.5)
            except subprocess.TimeoutExpired:
                child.kill()


def _main() -> None:
    # A signal to the whole group must leave us here to deliver the service's last alerts.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    logging.basicConfig(level=logging.INFO, format=LOG_FORMAT)
    orders = msgspec.json.decode(sys.stdin.buffer.readline(), type=Orders)
    link = Link(
        orders.broker,
        orders.subscriptions,
        Path(orders.state_dir),
        lambda up: print(up, flush=True),
    )
    while not select.select([sys.stdin], [], [], link.turn())[0]:
        pass
    link.close(_FLUSH_SECONDS)


if __name__ == "__main__":
    _main()
