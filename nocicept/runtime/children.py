"""Runs one of our modules as a child process, which cannot outlive its parent.

The child reads its orders from stdin, and ends when that closes. Its news comes back on stdout.
"""

import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

LOG_FORMAT = "%(asctime)s %(levelname)s %(message)s"


@contextmanager
def running(
    module: str,
    orders: Any,
    on_news: Callable[[Any], None],
    on_exit: Callable[[], None],
    seconds_to_end: float,
) -> Iterator[Callable[[], None]]:
    """Yields a function that asks the child to end, without waiting for it."""
    command = [sys.executable, "-P", "-m", module]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        assert child.stdin and child.stdout
        pickle.dump(orders, child.stdin)
        child.stdin.flush()

        def follow(news: Any) -> None:
            with suppress(EOFError, pickle.UnpicklingError, ValueError):
                while True:
                    on_news(pickle.load(news))
            on_exit()

        threading.Thread(target=follow, args=(child.stdout,), daemon=True).start()
        try:
            yield child.stdin.close
        finally:
            child.stdin.close()
            try:
                child.wait(seconds_to_end)
            except subprocess.TimeoutExpired:
                child.kill()


def report_for_duty() -> tuple[Any, Callable[[Any], None]]:
    """In the child: its orders, and a function that sends news to the parent."""
    # A signal to the whole group must leave us here to deliver the service's last alerts.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    logging.basicConfig(level=logging.WARNING, format=LOG_FORMAT)
    for name in ("nocicept", "__main__"):
        logging.getLogger(name).setLevel(logging.INFO)
    # Whatever a plugin prints must not get among the news.
    parent, lock = os.fdopen(os.dup(1), "wb"), threading.Lock()
    os.dup2(2, 1)

    def tell(news: Any) -> None:
        with lock, suppress(BrokenPipeError):
            pickle.dump(news, parent)
            parent.flush()

    return pickle.load(sys.stdin.buffer), tell
