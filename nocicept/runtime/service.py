"""`nocicept run`: the dataflow between the spool and the outbox, with the link beside it."""

import fcntl
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from bytewax.run import cli_main

from nocicept.connectors import metrics
from nocicept.connectors.outbox import Outbox
from nocicept.connectors.spool import Spool
from nocicept.connectors.streams import SpoolSource
from nocicept.contract import InputError, Report
from nocicept.runtime import dataflow, link_process, recovery
from nocicept.runtime.config import Config
from nocicept.runtime.deployment import Deployment
from nocicept.runtime.signals import stop_on_signal

_CHECKPOINT_EVERY = timedelta(seconds=5)
_log = logging.getLogger(__name__)


def serve(config: Config) -> None:
    stop, link_ended = stop_on_signal(), threading.Event()
    deployments = [Deployment.load(flow) for flow in config.flows.values()]
    with _sole_use_of(config.state_dir):
        status = metrics.Metrics({each.config.name: each.version for each in deployments})
        metrics.serve(status, *config.listen)
        spool, outbox = Spool(config.state_dir), Outbox(config.state_dir)
        checkpoints = recovery.prepare(config.state_dir)

        def deliver(report: Report) -> None:
            if report.events:
                outbox.add_alerts(report.events)
            if report.outputs and report.received:
                outbox.add_outputs(report.outputs, report.received)
            status.observe(report)
            for _, event in report.events:
                _log.info("%s", event.headline())

        source = SpoolSource(spool, lambda: stop.is_set() or link_ended.is_set())
        orders = link_process.Orders(config.broker, config.subscriptions, str(config.state_dir))
        with link_process.running(orders, status.set_connected, link_ended.set):
            for each in deployments:
                each.warm_up()
                _log.info("flow %s uses model %s", each.config.name, each.version)
            _log.info("metrics are at http://%s:%d/metrics", *config.listen)
            cli_main(
                dataflow.build(deployments, source, deliver),
                epoch_interval=_CHECKPOINT_EVERY,
                recovery_config=checkpoints,
            )
            if link_ended.is_set():
                raise ChildProcessError("the process that talks to the broker has died")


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
