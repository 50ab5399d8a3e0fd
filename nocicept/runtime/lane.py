"""A lane: some flows' dataflow between a spool and an outbox, with a broker link beside it.

The light flows share one. A Heavy flow has its own, so that no other flow's messages wait behind
its own in a socket, on the disk or for a core.
"""

import fcntl
import logging
import os
import select
import sys
import threading
from collections.abc import Callable, Mapping
from datetime import timedelta
from pathlib import Path

from bytewax.run import cli_main
from msgspec import structs

from nocicept.connectors.outbox import Outbox
from nocicept.connectors.spool import Spool
from nocicept.connectors.streams import SpoolSource
from nocicept.contract import Adaptable, Heavy, InputError, Report
from nocicept.runtime import children, config, dataflow, link_process, recent, recovery
from nocicept.runtime.deployment import Deployment
from nocicept.runtime.switching import Slot, follow

_CHECKPOINT_EVERY = timedelta(seconds=5)
_NICENESS = 10
_log = logging.getLogger(__name__)

News = Report | bool | InputError
"""A bool says whether the lane is subscribed."""


def drive(
    settings: config.Config,
    versions: Mapping[str, str],
    tell: Callable[[News], None],
    stopping: Callable[[], bool],
) -> None:
    """`versions` has the model of each flow in the lane."""
    flows = [settings.flows[name] for name in versions]
    folder, broker = flows[0].lane_dir, settings.broker
    slots = [Slot(Deployment.load(flow, versions[flow.name])) for flow in flows]
    if isinstance(flows[0].flow, Heavy):
        folder.mkdir(parents=True, exist_ok=True)
        own_id = broker.client_id and f"{broker.client_id}-{flows[0].name}"
        broker = structs.replace(broker, client_id=own_id)
    with (folder / "lane.lock").open("w") as lock:
        # The lane of a service that was killed may still be taking its last checkpoint.
        fcntl.flock(lock, fcntl.LOCK_EX)
        spool, outbox, link_ended = Spool(folder), Outbox(folder), threading.Event()
        checkpoints = recovery.prepare(folder)

        def deliver(report: Report) -> None:
            if report.events and not report.in_shadow:
                outbox.add_alerts(report.events)
            if report.outputs and report.received:
                outbox.add_outputs(report.outputs, report.received, source.recovering)
            tell(report._replace(scored=None, outputs=[]))
            for _, event in report.events:
                _log.info(
                    "%s%s", f"in shadow, {event.model}: " * report.in_shadow, event.headline()
                )

        keep = recent.KEPT_SECONDS * any(isinstance(flow.flow, Adaptable) for flow in flows)
        source = SpoolSource(spool, lambda: stopping() or link_ended.is_set(), keep)
        topics = config.subscriptions_of(flows)
        with link_process.running(broker, topics, folder, tell, link_ended.set):
            for each in (slot.active for slot in slots):
                each.warm_up()
                _log.info("flow %s uses model %s", each.config.name, each.version)
            threading.Thread(target=follow, args=(slots, link_ended), daemon=True).start()
            cli_main(
                dataflow.build(slots, source, deliver),
                epoch_interval=_CHECKPOINT_EVERY,
                recovery_config=checkpoints,
            )
            if link_ended.is_set():
                raise ChildProcessError("the process that talks to the broker has died")


def _main() -> None:
    (path, versions), tell = children.report_for_duty()
    os.nice(_NICENESS)
    try:
        settings = config.load(Path(path))
        drive(settings, versions, tell, lambda: bool(select.select([sys.stdin], [], [], 0)[0]))
    except InputError as error:
        tell(error)
    except ChildProcessError as error:
        _log.error("%s", error)


if __name__ == "__main__":
    _main()
