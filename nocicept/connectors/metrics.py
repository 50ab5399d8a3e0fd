"""Prometheus metrics, and the port that serves them with the health checks."""

import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, make_server

from prometheus_client import CollectorRegistry, Counter, Gauge, make_wsgi_app
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.exposition import ThreadingWSGIServer

from nocicept.contract import InputError, Report

_STALLED_SECONDS = 30


class Metrics:
    def __init__(self, models: dict[str, str]) -> None:
        """`models` has each flow's active version."""
        self.registry = CollectorRegistry()
        self._standing: dict[str, list[tuple[str, ...]]] = {}
        self._last_reports: dict[str, float | None] = dict.fromkeys(models)
        self._connected = dict.fromkeys(models, False)

        def declare(kind: Any, name: str, meaning: str, *labels: str) -> Any:
            return kind(name, meaning, labels, namespace="nocicept", registry=self.registry)

        self._samples = declare(Counter, "samples", "Samples through the detector.", "flow")
        self._rejected = declare(Counter, "rejected", "Input refused.", "flow", "reason")
        self._incidents = declare(
            Counter, "incidents", "Incidents raised.", "flow", "robot", "fault", "channel"
        )
        self._robots = declare(Gauge, "robots", "Robots heard from.", "flow")
        self._lag = declare(Gauge, "lag_seconds", "From receipt to verdict.", "flow")
        connected = declare(Gauge, "broker_connected", "1 while subscribed.")
        connected.set_function(lambda: all(self._connected.values()))
        self._in_shadow = declare(
            Counter,
            "shadow_incidents",
            "Incidents that a candidate would have raised.",
            "flow",
            "robot",
            "fault",
            "channel",
            "version",
        )
        self._models = dict(models)
        for flow in models:
            self._samples.labels(flow)
        self.registry.register(self)

    def set_connected(self, flows: Iterable[str], connected: bool) -> None:
        self._connected.update(dict.fromkeys(flows, connected))

    def observe(self, report: Report) -> None:
        flow, self._last_reports[report.flow] = report.flow, time.monotonic()
        fired = [
            (flow, e.robot, e.fault, e.channel or "")
            for _, e in report.events
            if e.state == "firing"
        ]
        if report.in_shadow:
            for labels in fired:
                self._in_shadow.labels(*labels, report.version).inc()
            return
        self._models[flow] = report.version
        for reason, count in report.rejected.items():
            self._rejected.labels(flow, reason).inc(count)
        for labels in fired:
            self._incidents.labels(*labels).inc()
        if report.standing is not None:
            self._standing[flow] = [
                (flow, each.robot, each.fault, each.channel or "", each.severity)
                for each in report.standing
            ]
        self._robots.labels(flow).set(report.robots)
        self._lag.labels(flow).set(time.time() - (report.received or time.time()))
        self._samples.labels(flow).inc(report.samples)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        labels = ["flow", "robot", "fault", "channel", "severity"]
        family = GaugeMetricFamily("nocicept_incident_firing", "Standing incidents.", labels=labels)
        for standing in list(self._standing.values()):
            for values in dict.fromkeys(standing):
                family.add_metric(values, 1)
        yield family
        family = GaugeMetricFamily(
            "nocicept_model_info", "The model in use.", labels=["flow", "version"]
        )
        for values in list(self._models.items()):
            family.add_metric(values, 1)
        yield family

    def healthy(self) -> bool:
        """The dataflow reports at least twice a second, with or without data."""
        oldest = time.monotonic() - _STALLED_SECONDS
        return all(last is None or last > oldest for last in self._last_reports.values())

    def ready(self) -> bool:
        started = None not in self._last_reports.values()
        return started and all(self._connected.values()) and self.healthy()


class _Quiet(WSGIRequestHandler):
    timeout = 10

    def log_message(self, format: str, *args: Any) -> None:
        """A scrape is not news."""


def serve(metrics: Metrics, host: str, port: int) -> None:
    exposition = make_wsgi_app(metrics.registry)
    checks = {"/healthz": metrics.healthy, "/readyz": metrics.ready}

    def application(environ: dict[str, Any], start: Callable[..., Any]) -> Iterable[bytes]:
        path = environ["PATH_INFO"]
        if path == "/metrics":
            return exposition(environ, start)
        status = "404 Not Found"
        if path in checks:
            status = "200 OK" if checks[path]() else "503 Service Unavailable"
        start(status, [("Content-Type", "text/plain")])
        return [f"{status}\n".encode()]

    class Server(ThreadingWSGIServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

    try:
        server = make_server(host, port, application, Server, _Quiet)
    except OSError as error:
        raise InputError(
            f"cannot serve metrics on {host}:{port}: {error.strerror}. Change `listen` under "
            "[metrics]"
        ) from None
    threading.Thread(target=server.serve_forever, daemon=True).start()
