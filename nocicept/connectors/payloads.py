"""JSON payloads to rows, and back. Nothing that a payload holds raises out of `decode`."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec.structs import astuple

from nocicept.contract import Input, Refusal, Samples

MOST_BYTES = 8 * 2**20
MOST_WIDTH = 256
_LARGEST = 1e12
"""Readings are held to this, so that no square of one overflows."""
_Time = Annotated[float, msgspec.Meta(ge=-1e19, le=1e19)]


class Codec:
    """A row is `t` and then each input. `widths` is None until a model fixes them."""

    def __init__(
        self, inputs: Sequence[Input], fields: Mapping[str, str], widths: Mapping[str, int] | None
    ) -> None:
        self.inputs = [i for i in inputs if widths is None or i.type or i.name in widths]
        self._keys = {
            name: fields.get(name, name) for name in ("t", *(i.name for i in self.inputs))
        }
        self._widths = [
            (position, self._keys[each.name], widths[each.name])
            for position, each in enumerate(self.inputs, 1)
            if widths and each.name in widths
        ]
        members: list[Any] = [("t", _Time)]
        # The fast decoder would take an optional input inside another field for absent.
        self._may_overlook = False
        for each in self.inputs:
            kind = each.type or (list[float | None] if each.may_be_lost else list[float])
            needed = each.required or each.name in (widths or ())
            members.append((each.name, kind) if needed else (each.name, kind | None, None))
            self._may_overlook |= not needed and "." in self._keys[each.name]
        sample: Any = msgspec.defstruct(
            "Sample", members, rename=self._keys, kw_only=True, gc=False
        )
        self._sample = sample
        self._decode = msgspec.json.Decoder(sample | list[sample]).decode

    def decode(self, payload: bytes) -> list[tuple[Any, ...]]:
        """One row, or one Refusal, for each sample in the payload."""
        if len(payload) > MOST_BYTES:
            return [Refusal("too_large", f"a payload is over {MOST_BYTES // 2**20} MiB")]
        if self._may_overlook:
            return self._decode_loosely(payload)
        try:
            decoded = self._decode(payload)
        except (ValueError, RecursionError):
            return self._decode_loosely(payload)
        if type(decoded) is list:
            return [self._checked(sample) for sample in decoded]
        return [self._checked(decoded)]

    def stack(self, rows: Sequence[tuple[Any, ...]], steps: Sequence[int]) -> Samples:
        t, *columns = zip(*rows, strict=True)
        values = {
            each.name: np.fromiter(column, object)
            if each.type
            else np.array(column, float).clip(-_LARGEST, _LARGEST)
            for each, column in zip(self.inputs, columns, strict=True)
        }
        return Samples(np.array(t), np.array(steps), values)

    def encode(self, samples: Samples) -> list[dict[str, Any]]:
        columns = {"t": samples.t} | samples.values
        keys = [self._keys[name] for name in columns]
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        return [{k: v for k, v in zip(keys, row, strict=True) if v is not None} for row in rows]

    def _checked(self, sample: Any) -> tuple[Any, ...]:
        row = astuple(sample)
        for position, key, width in self._widths:
            if len(row[position]) != width:
                found = len(row[position])
                return Refusal("wrong_length", f"`{key}` has {found} values, the model {width}")
        return row

    def _decode_loosely(self, payload: bytes) -> list[tuple[Any, ...]]:
        """For NaN, numbers as text, nested fields, and a batch with some bad samples."""
        try:
            document = json.loads(payload, parse_constant=lambda _: None, parse_float=_finite)
        except (ValueError, RecursionError) as error:
            return [Refusal("malformed", f"a payload is not JSON ({error})")]
        return [
            self._convert(each) for each in (document if type(document) is list else [document])
        ]

    def _convert(self, document: Any) -> tuple[Any, ...]:
        if not isinstance(document, dict):
            return Refusal("wrong_type", "a sample is not a JSON object")
        found = {key: _look_up(document, key) for key in self._keys.values()}
        present = {key: value for key, value in found.items() if value is not None}
        for each in self.inputs:
            if each.if_unreadable is not None and (key := self._keys[each.name]) in present:
                if each.type is bytes and isinstance(text := present[key], str):
                    # Browsers send a data URL, and the `base64` command breaks its lines.
                    present[key] = "".join(text.rpartition("base64,")[2].split())
                try:
                    present[key] = msgspec.convert(present[key], each.type, strict=False)
                except msgspec.ValidationError:
                    present[key] = each.if_unreadable
        try:
            sample = msgspec.convert(present, self._sample, strict=False)
        except msgspec.ValidationError as error:
            if "missing required field" not in str(error):
                return Refusal("wrong_type", str(error))
            key, has = str(error).partition("field ")[2], json.dumps(list(document)[:8])[:200]
            return Refusal("missing_field", f"a sample has no {key}, only {has}")
        for each in (each for each in self.inputs if each.type is None and not each.may_be_lost):
            if not all(map(math.isfinite, getattr(sample, each.name) or ())):
                return Refusal("wrong_type", f"`{self._keys[each.name]}` holds a NaN or infinity")
        return self._checked(sample)


def _finite(text: str) -> float | None:
    number = float(text)
    return number if math.isfinite(number) else None


def _look_up(document: Any, path: str) -> Any:
    """`a.b` is a key with a dot in it, or else `b` inside `a`."""
    if not isinstance(document, dict):
        return None
    head, dot, rest = path.partition(".")
    return document.get(path) if path in document or not dot else _look_up(document.get(head), rest)
