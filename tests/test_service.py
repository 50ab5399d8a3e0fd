"""Real processes against a real Mosquitto."""

import json
import shutil
import signal
import subprocess
import time

import psutil
import pytest

from benchmarks.mosquitto import Mosquitto
from benchmarks.workspace import hand_config
from nocicept.connectors import recordings
from nocicept.connectors.embedded_broker import embedded_broker, free_port
from tests import arm
from tests.support import (
    COMMAND,
    Observer,
    Service,
    alerts,
    eventually,
    lines,
    need,
    nocicept,
    raised,
)


def edit_config(site, old, new):
    path = site / "nocicept.toml"
    path.write_text(path.read_text().replace(old, new))


def test_a_real_arms_failed_sensor_from_mqtt_to_alert(site, data, service, observer):
    shutil.rmtree(site / "state")
    nocicept("train", "hands", data / "so101-arm/train", cwd=site)
    fault = "--channel", "joint2", "--size", "0.1", "--at", "20", "--seconds", "60"
    healthy = data / "so101-arm/test/random_waypoints.jsonl"
    nocicept("inject", "hands", healthy, "-o", "fault.jsonl", *fault, cwd=site)
    service.start()
    nocicept("publish", "fault.jsonl", "--speed", "20", cwd=site)
    eventually(lambda: service.metric("samples_total", flow="hands") == 2070)

    live = eventually(lambda: observer.on("alerts"))
    assert raised(live) == [("sensor_fault", "joint2")]
    assert (observer.heard[0].topic, observer.heard[0].qos) == ("nocicept/alerts/hands/so101", 1)
    assert service.metric("incident_firing", robot="so101", channel="joint2") == 1
    assert observer.on("joints")[0]["reconstructed"] == ["joint2"]
    assert lines(nocicept("replay", "fault.jsonl", "--json", cwd=site).stdout) == live


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_a_burst_with_bad_payloads_is_all_accounted_for(
    site, service, observer, deployment, version
):
    edit_config(site, "[mqtt]", f'[mqtt]\nversion = "{version}"')
    assert f"MQTT {version}," in nocicept("check", cwd=site).stdout
    payloads = ["not json"] * 3 + arm.biased(seconds=120)
    arm.write(site / "burst.jsonl", payloads)
    service.start()
    nocicept("publish", "burst.jsonl", "--speed", "100", cwd=site)
    eventually(lambda: service.metric("samples_total") == 6000 and len(observer.on("alerts")) == 2)
    assert observer.on("alerts") == alerts(deployment, payloads)
    assert service.metric("rejected_total", flow="hands", reason="malformed") == 3
    assert (service.metric("incidents_total"), service.metric("incident_firing")) == (1, 0)

    need(shutil.which("promtool"), "install promtool: apt-get install prometheus")
    scraped = service.get("/metrics")[1]
    subprocess.run(["promtool", "check", "metrics"], input=scraped, text=True, check=True)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_restart_during_a_fault_loses_and_repeats_nothing(service, observer, deployment, how):
    payloads = arm.biased()
    service.start()
    observer.send(payloads[:250])
    eventually(lambda: observer.on("alerts") and service.metric("samples_total") == 250)
    time.sleep(0.3)
    [link] = psutil.Process(service.process.pid).children()
    service.process.send_signal(how)
    assert service.process.wait(10) == (0 if how == signal.SIGTERM else -how)
    eventually(lambda: not link.is_running() or link.status() == psutil.STATUS_ZOMBIE, 10)

    observer.send(payloads[250:280])
    service.start()
    eventually(lambda: service.metric("incident_firing", channel="joint1") == 1)
    observer.send(payloads[280:])
    eventually(lambda: len(observer.on("alerts")) >= 2)
    assert observer.on("alerts") == alerts(deployment, payloads)


def test_silence_is_an_incident_and_a_retained_message_is_not(site, service, observer):
    edit_config(site, 'kind = "hand"', 'kind = "hand"\nno_data_seconds = 1')
    observer.send([arm.biased()], topic="factory/old/hand", retain=True)
    service.start()
    observer.send([arm.healthy()[:100]])
    [firing] = eventually(lambda: observer.on("alerts"))
    assert (firing["fault"], firing["robot"]) == ("no_data", "cell7")
    observer.send([arm.healthy()[100:]])
    eventually(lambda: len(observer.on("alerts")) > 1)
    assert (observer.on("alerts")[1]["id"], service.metric("robots")) == (firing["id"], 1)


def test_it_waits_for_the_broker_and_resubscribes(service, broker):
    broker.stop()
    service.start(wait_for="/healthz")
    eventually(lambda: "cannot reach the broker" in service.log())
    for seed in (1, 2):
        assert service.get("/readyz")[0] == 503
        broker.start()
        eventually(lambda: service.get("/readyz")[0] == 200)
        observer = Observer(broker.port)
        observer.send([arm.biased(start=1000.0 * seed)])
        assert eventually(lambda own=observer: raised(own.on("alerts")))
        observer.close()
        broker.stop()
        eventually(lambda: service.metric("broker_connected") == 0)


def test_a_second_service_is_refused_and_a_dead_link_stops_the_first(site, service):
    service.start()
    assert "another `nocicept run`" in nocicept("run", cwd=site, code=2).stderr
    [link] = psutil.Process(service.process.pid).children()
    link.kill()
    assert service.process.wait(10) == 1


def test_record_keeps_every_byte_and_replays_the_same(site, observer, deployment):
    payloads = [b"\xff junk", *(json.dumps(each, indent=1).encode() for each in arm.biased())]
    command = [*COMMAND, "record", "-o", "a.mcap"]
    with subprocess.Popen(command, cwd=site, stderr=subprocess.PIPE, text=True) as recorder:
        assert "recording" in recorder.stderr.readline()
        observer.send(payloads)
        time.sleep(1)
        recorder.send_signal(signal.SIGINT)
        assert recorder.wait(10) == 0
    batches = recordings.read([site / "a.mcap"])
    assert [message.payload for batch in batches for message in batch.messages] == payloads
    replayed = lines(nocicept("replay", "a.mcap", "--json", cwd=site).stdout)
    assert replayed == alerts(deployment, payloads)


def test_tls_and_a_password(site, needs_mosquitto):
    key, certificate, passwords = site / "key.pem", site / "cert.pem", site / "passwords"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test"
    files = "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate
    subprocess.run([*request.split(), *files], check=True, capture_output=True)
    subprocess.run(["mosquitto_passwd", "-c", "-b", passwords, "plant", "s3cret"], check=True)
    with Mosquitto(
        site, f"certfile {certificate}\nkeyfile {key}\npassword_file {passwords}"
    ) as own:
        hand_config(site, own.port, free_port())
        edit_config(site, "mqtt://", "mqtts://plant:guess@")
        assert "certificate verify failed" in nocicept("check", cwd=site, code=2).stderr
        edit_config(site, "[mqtt]", '[mqtt]\nca_file = "cert.pem"')
        refused = nocicept("check", cwd=site, code=2).stderr
        assert "Not authorized" in refused
        assert "guess" not in refused
        (site / "secret").write_text("s3cret\n")
        edit_config(site, "[mqtt]", '[mqtt]\npassword_file = "secret"')
        arm.write(site / "a.jsonl", arm.healthy())
        service = Service(site)
        try:
            service.start()
            nocicept("publish", "a.jsonl", "--speed", "0", cwd=site)
            eventually(lambda: service.metric("samples_total") == 600)
        finally:
            service.kill()


def test_a_broker_without_mqtt_5_gets_3_1_1(site):
    with embedded_broker() as port:
        hand_config(site, port)
        assert "MQTT 3.1.1" in nocicept("check", cwd=site).stdout
