"""Drives the product as a user does, and in process where that is quicker."""

import json
import os
import subprocess
import sys
import time
import urllib.error
import urllib.request

import msgspec
import pytest
from paho.mqtt.client import CallbackAPIVersion, Client
from prometheus_client.parser import text_string_to_metric_families

from nocicept.contract import Batch, Message
from nocicept.runtime import config, dataflow

COMMAND = [sys.executable, "-m", "nocicept"]
TOPIC = "factory/cell7/hand"


def need(present, hint):
    if not present:
        (pytest.fail if os.environ.get("NOCICEPT_NO_SKIPS") else pytest.skip)(hint)


def nocicept(*arguments, cwd, code=0):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], cwd=cwd, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == code, done.stderr
    assert "Traceback" not in done.stderr
    return done


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return result


def messages(payloads, topic=TOPIC):
    return [Message(topic, p if isinstance(p, bytes) else json.dumps(p).encode()) for p in payloads]


def reports_of(deployment, *batches):
    reports = []
    dataflow.replay([deployment], iter([*batches, Batch([], None, True)]), reports.append)
    return reports


def events_in(reports):
    return [msgspec.to_builtins(event) for report in reports for _, event in report.events]


def alerts(deployment, payloads):
    return events_in(reports_of(deployment, Batch(messages(payloads), None)))


def raised(events):
    return [(event["fault"], event["channel"]) for event in events if event["state"] == "firing"]


class Service:
    """`nocicept run`, as a real process."""

    def __init__(self, folder):
        self.folder, self.process = folder, None
        self.url = "http://{}:{}".format(*config.load(folder / "nocicept.toml").listen)

    def start(self, wait_for="/readyz"):
        with (self.folder / "service.log").open("a") as log:
            self.process = subprocess.Popen([*COMMAND, "run"], cwd=self.folder, stderr=log)
        eventually(lambda: self.process.poll() is not None or self.get(wait_for)[0] == 200, 120)
        assert self.process.poll() is None, self.log()
        return self

    def log(self):
        return (self.folder / "service.log").read_text()

    def get(self, path):
        try:
            with urllib.request.urlopen(self.url + path, timeout=5) as reply:
                return reply.status, reply.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, ""
        except OSError:
            return None, ""

    def metric(self, name, **labels):
        return sum(
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics")[1])
            for sample in family.samples
            if sample.name == f"nocicept_{name}" and labels.items() <= sample.labels.items()
        )

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()


class Observer:
    """Another client of the broker, which hears what we publish and plays the robot."""

    def __init__(self, port):
        self.heard, subscribed = [], []
        self.client = Client(CallbackAPIVersion.VERSION2)
        self.client.on_connect = lambda client, *_: client.subscribe("nocicept/#", 1)
        self.client.on_subscribe = lambda *_: subscribed.append(True)
        self.client.on_message = lambda _c, _d, message: self.heard.append(message)
        self.client.connect("127.0.0.1", port)
        self.client.loop_start()
        eventually(lambda: subscribed)

    def send(self, payloads, topic=TOPIC, **how):
        for message in messages(payloads, topic):
            self.client.publish(topic, message.payload, 1, **how).wait_for_publish(10)

    def on(self, kind):
        own = (each for each in list(self.heard) if each.topic.startswith(f"nocicept/{kind}/"))
        return [json.loads(each.payload) for each in own]

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()
