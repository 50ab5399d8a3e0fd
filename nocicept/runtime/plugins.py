"""Finds flows by their entry points. The built-in ones are found the same way."""

from importlib.metadata import entry_points

from nocicept.contract import Flow, InputError

_GROUP = "nocicept.flows"


def kinds() -> list[str]:
    return sorted(entry_points(group=_GROUP).names)


def flow_class(kind: str) -> type[Flow]:
    for entry in entry_points(group=_GROUP, name=kind):
        return entry.load()
    raise InputError(f"no flow of kind {kind!r} is installed; the kinds are {', '.join(kinds())}")
