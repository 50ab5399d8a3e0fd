"""The broker's settings, and a connection to it that says what went wrong."""

import socket
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal
from urllib.parse import unquote, urlsplit

import msgspec
from paho.mqtt.client import Client, MQTTMessage, MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from nocicept.contract import InputError

_PORTS = {"mqtt": 1883, "mqtts": 8883}
_ANSWER_SECONDS = 5.0
_KEEPALIVE_SECONDS = 15
_SESSION_SECONDS = 7 * 86_400
_UNSUPPORTED_VERSION = 0x84


class Broker(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    url: str = "mqtt://127.0.0.1:1883"
    version: Literal["auto", "5", "3.1.1"] = "auto"
    client_id: str | None = None
    username: str | None = None
    password_file: str | None = None
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None

    def __post_init__(self) -> None:
        try:
            url = urlsplit(self.url)
            valid = url.scheme in _PORTS and url.hostname and url.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise ValueError("`url` must look like mqtt://host:1883 or mqtts://host:8883")
        if (self.ca_file or self.cert_file) and url.scheme != "mqtts":
            raise ValueError("certificates are given, so `url` must start with mqtts://")

    @property
    def address(self) -> str:
        """Safe to log: it has no password."""
        return urlsplit(self.url).netloc.rpartition("@")[2]


class BrokerError(InputError):
    pass


class _WrongVersion(BrokerError):
    pass


def connect(
    broker: Broker,
    subscriptions: Sequence[str] = (),
    on_message: Callable[[MQTTMessage], None] | None = None,
    session: str | None = None,
) -> Client:
    """A connected and subscribed client, for the caller to loop.

    With a `session` id the broker keeps our messages while we are away, and the caller
    acknowledges each one itself.
    """
    try:
        client = _connect(broker, broker.version != "3.1.1", on_message, session)
    except _WrongVersion:
        if broker.version != "auto":
            raise
        client = _connect(broker, False, on_message, session)
    if subscriptions:
        granted: list[Any] = []
        client.on_subscribe = lambda _client, _data, _id, codes, _properties: granted.extend(codes)
        client.subscribe([(topic, 1) for topic in subscriptions])
        if not wait(client, lambda: bool(granted)):
            raise BrokerError(f"the broker at {broker.address} did not answer our subscription")
        for topic, code in zip(subscriptions, granted, strict=True):
            if code.is_failure:
                raise BrokerError(f"the broker at {broker.address} refused {topic}: {code}")
    return client


def wait(client: Client, done: Callable[[], bool], seconds: float = _ANSWER_SECONDS) -> bool:
    deadline = time.monotonic() + seconds
    while not done() and time.monotonic() < deadline and not client.loop(0.05):
        pass
    return done()


def _connect(
    broker: Broker,
    version_5: bool,
    on_message: Callable[[MQTTMessage], None] | None,
    session: str | None,
) -> Client:
    url, answers = urlsplit(broker.url), []
    client = Client(
        CallbackAPIVersion.VERSION2,
        client_id=session or "",
        clean_session=None if version_5 else not session,
        protocol=MQTTv5 if version_5 else MQTTv311,
        manual_ack=bool(session),
        reconnect_on_failure=False,
    )
    client.on_connect = lambda _client, _data, _flags, code, _properties: answers.append(code)
    if on_message:
        client.on_message = lambda _client, _data, message: on_message(message)
    _authenticate(client, broker)
    options: dict[str, Any] = {}
    if version_5:
        properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        properties.ReceiveMaximum = 65_535
        properties.SessionExpiryInterval = _SESSION_SECONDS if session else 0
        options = {"clean_start": not session, "properties": properties}
    try:
        port = url.port or _PORTS[url.scheme]
        client.connect(str(url.hostname), port, _KEEPALIVE_SECONDS, **options)
    except (OSError, ValueError) as error:
        raise BrokerError(
            f"cannot reach the broker at {broker.address}: {error}. Check `url` under [mqtt], "
            "and that the broker is running"
        ) from None
    stream: Any = client.socket()
    stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if not wait(client, lambda: bool(answers)) or answers[0] == _UNSUPPORTED_VERSION:
        stream.close()
        raise _WrongVersion(
            f"{broker.address} did not answer as an MQTT {'5' if version_5 else '3.1.1'} broker. "
            "Check `url` and `version` under [mqtt]"
        )
    if answers[0].is_failure:
        raise BrokerError(
            f"the broker at {broker.address} refused us: {answers[0]}. Check `username` and "
            "`password_file` under [mqtt]"
        )
    return client


def _authenticate(client: Client, broker: Broker) -> None:
    url = urlsplit(broker.url)
    password = url.password and unquote(url.password)
    try:
        if broker.password_file:
            password = Path(broker.password_file).read_text("utf-8-sig").rstrip("\r\n")
        if url.scheme == "mqtts":
            client.tls_set(broker.ca_file, broker.cert_file, broker.key_file)
    except (OSError, ValueError) as error:
        raise BrokerError(
            f"cannot use the password or certificates under [mqtt]: {error}"
        ) from None
    if username := broker.username or (url.username and unquote(url.username)):
        client.username_pw_set(username, password)
