"""`nocicept run`: the lanes, and the metrics of them all. If one lane ends, they all do."""

import fcntl
import logging
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from nocicept.connectors import metrics
from nocicept.contract import Heavy, InputError
from nocicept.runtime import children, lane
from nocicept.runtime.config import Config
from nocicept.runtime.signals import stop_on_signal

_SECONDS_TO_END = 4.0
_log = logging.getLogger(__name__)


def serve(config: Config) -> None:
    stop, problems = stop_on_signal(), list[Exception]()
    versions = {name: flow.store.resolve(None) for name, flow in config.flows.items()}
    heavy = [name for name, flow in config.flows.items() if isinstance(flow.flow, Heavy)]
    light = {name: version for name, version in versions.items() if name not in heavy}
    own, *others = filter(None, [light, *({name: versions[name]} for name in heavy)])
    status = metrics.Metrics(versions)

    def hear(flows: Iterable[str], news: lane.News) -> None:
        if isinstance(news, InputError):
            problems.append(news)
        elif isinstance(news, bool):
            status.set_connected(flows, news)
        else:
            status.observe(news)

    def ended(flow: str) -> None:
        if not stop.is_set():
            problems.append(ChildProcessError(f"the process that runs flow {flow} has died"))
            stop.set()

    with _sole_use_of(config.state_dir), ExitStack() as stack:
        metrics.serve(status, *config.listen)
        _log.info("metrics are at http://%s:%d/metrics", *config.listen)
        enders = [
            stack.enter_context(
                children.running(
                    lane.__name__,
                    (config.path, flows),
                    partial(hear, flows),
                    partial(ended, *flows),
                    _SECONDS_TO_END,
                )
            )
            for flows in others
        ]

        def stopping() -> bool:
            for end in enders if stop.is_set() else ():
                end()
            return stop.is_set()

        lane.drive(config, own, partial(hear, own), stopping)
    if problems:
        raise problems[0]


@contextmanager
def _sole_use_of(state_dir: Path) -> Iterator[None]:
    with (state_dir / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"another `nocicept run` is using {state_dir}. Stop it, or set another `state_dir`"
            ) from None
        yield
