"""Reads and checks `nocicept.toml`."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct, structs

from nocicept.connectors.mqtt import Broker
from nocicept.connectors.payloads import Codec
from nocicept.connectors.topics import TopicPattern
from nocicept.contract import Flow, FlowSettings, Heavy, InputError, Layout
from nocicept.model_store import ModelStore
from nocicept.runtime import plugins

_T = TypeVar("_T", bound=Struct)


class _MetricsKeys(Struct, forbid_unknown_fields=True):
    listen: str = "127.0.0.1:9464"


class _FlowKeys(Struct, forbid_unknown_fields=True):
    kind: str
    topic: str
    fields: dict[str, str] = {}
    no_data_seconds: Annotated[float, Meta(ge=1)] = 10.0


class _TopKeys(Struct, forbid_unknown_fields=True):
    state_dir: str = "state"
    mqtt: dict[str, Any] = {}
    metrics: dict[str, Any] = {}
    flows: dict[str, Any] = {}


@dataclass(frozen=True)
class FlowConfig:
    name: str
    kind: str
    topic: TopicPattern
    fields: dict[str, str]
    no_data_seconds: float
    settings: FlowSettings
    flow: Flow
    store: ModelStore
    tuning_dir: Path
    lane_dir: Path
    """Where its spool, outbox and checkpoints are."""
    takes_topicless: bool
    """Whether rows with no topic are this flow's."""

    def codec(self, layout: Layout | None = None) -> Codec:
        return Codec(self.flow.inputs, self.fields, layout.widths if layout else None)

    def key(self, name: str) -> str:
        """Where an input is in the user's payloads."""
        return self.fields.get(name, name)

    def with_settings(self, values: Mapping[str, Any]) -> "FlowConfig":
        settings = structs.replace(self.settings, **values)
        return replace(self, settings=settings, flow=type(self.flow)(settings))

    def robot(self, topic: str) -> str | None:
        """Who sent a message on this topic, or None if it is not for this flow."""
        if not topic:
            return self.name if self.takes_topicless else None
        return self.topic.robot(topic, self.name)


@dataclass(frozen=True)
class Config:
    path: Path
    state_dir: Path
    broker: Broker
    listen: tuple[str, int]
    flows: dict[str, FlowConfig]

    @property
    def subscriptions(self) -> list[str]:
        return subscriptions_of(self.flows.values())


def subscriptions_of(flows: Iterable[FlowConfig]) -> list[str]:
    return list(dict.fromkeys(flow.topic.subscription for flow in flows))


def load(path: Path, only: str | None = None) -> Config:
    """With `only`, the config as if that were its one flow."""
    try:
        return _parse(tomllib.loads(path.read_text("utf-8-sig")), path, only)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Name the config file with -c FILE") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, InputError) as error:
        raise InputError(f"{path}: {error}") from None


def _parse(document: dict[str, Any], path: Path, only: str | None) -> Config:
    top = _convert(document, _TopKeys, "at the top")
    if not top.flows:
        raise InputError("there is no flow. Add a [flows.NAME] table with `kind` and `topic`")
    if only is not None and only not in top.flows:
        raise InputError(f"there is no flow named {only!r}, only {', '.join(top.flows)}")
    folder = path.resolve().parent
    state_dir = folder / Path(top.state_dir).expanduser()
    broker = _convert(top.mqtt, Broker, "in [mqtt]")
    files = {k: str(folder / v) for k, v in structs.asdict(broker).items() if v and "_file" in k}
    listen = _convert(top.metrics, _MetricsKeys, "in [metrics]").listen
    address = re.fullmatch(r"\[?(.*?)\]?:(\d{1,5})", listen)
    if not address or int(address[2]) > 65_535:
        raise InputError(f'in [metrics]: `listen` is "{listen}", not like "127.0.0.1:9464"')
    names = list(top.flows) if only is None else [only]
    flows = {name: _flow(name, top.flows[name], state_dir, len(names) == 1) for name in names}
    host, port = address[1], int(address[2])
    return Config(path, state_dir, structs.replace(broker, **files), (host, port), flows)


def _flow(name: str, table: Any, state_dir: Path, alone: bool) -> FlowConfig:
    place = f"in [flows.{name}]"
    if not re.fullmatch(r"[\w-]{1,64}", name) or not isinstance(table, dict):
        raise InputError(f"{place}: a flow is a table named with letters, digits, _ and -")
    shared = {key: value for key, value in table.items() if key in _FlowKeys.__struct_fields__}
    own = {key: value for key, value in table.items() if key not in shared}
    for key in {"kind", "topic"} - table.keys():
        raise InputError(
            f"{place}: `{key}` is missing; there is only {', '.join(table) or 'a name'}"
        )
    keys = _convert(shared, _FlowKeys, place)
    try:
        kind, topic = plugins.flow_class(keys.kind), TopicPattern(keys.topic)
    except (InputError, ValueError) as error:
        raise InputError(f"{place}: {error}") from None
    settings = _convert(own, kind.Settings, place, also=_FlowKeys.__struct_fields__)
    inputs = ["t", *(each.name for each in kind.inputs)]
    for field in keys.fields.keys() - inputs:
        raise InputError(f"{place}: `fields` has `{field}`; the inputs are {', '.join(inputs)}")
    if len({keys.fields.get(each, each) for each in inputs}) < len(inputs):
        raise InputError(f"{place}: `fields` reads two inputs from the same place")
    store = ModelStore(state_dir, name)
    given = keys.fields, keys.no_data_seconds, settings
    flow = kind(settings)
    lane_dir = state_dir / "lanes" / name if isinstance(flow, Heavy) else state_dir
    return FlowConfig(
        name, keys.kind, topic, *given, flow, store, state_dir / "tuning" / name, lane_dir, alone
    )


def _convert(table: dict[str, Any], keys: type[_T], place: str, also: tuple[str, ...] = ()) -> _T:
    for key in table.keys() - keys.__struct_fields__:
        known = ", ".join(also + keys.__struct_fields__)
        raise InputError(f"{place}: unknown key `{key}`; the keys are {known}")
    try:
        return msgspec.convert(table, keys)
    except msgspec.ValidationError as error:
        problem = str(error).replace("`$.", "`").replace("Object missing", "missing")
        raise InputError(f"{place}: {problem}") from None
