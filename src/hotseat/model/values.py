"""Scalars with a syntax of their own, and the JSON form of every model type."""

import functools
import hashlib
import math
import re
from datetime import UTC, datetime
from typing import Any, ClassVar, Self, TypeVar

import msgspec

T = TypeVar("T")

_NUMBER = r"(?:[0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})"
_UNIT_MS = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}
_DURATION_PART = re.compile(rf"({_NUMBER}) ?(ms|[dhms]) ?")
_MAX_DURATION_MS = 100 * 365 * _UNIT_MS["d"]
_QUANTITY = re.compile(rf"({_NUMBER})(m|[kMGT]|[KMGT]i)?")
_FACTORS = {None: 1.0, "m": 1e-3, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12} | {
    f"{prefix}i": 1024.0**power for power, prefix in enumerate("KMGT", start=1)
}


class Scalar(str):
    """Text in one canonical spelling. Text that has none raises ValueError, with the cure."""

    label: ClassVar[str]


class Duration(Scalar):
    """`500ms`, `90s`, `1h30m` or a number of seconds. Equal lengths of time compare equal."""

    label = "duration"
    words: ClassVar[tuple[str, ...]] = ()
    seconds: float

    def __new__(cls, value: str | float) -> Self:
        text = str(value).strip()
        if text.lower() in cls.words:
            self = super().__new__(cls, text.lower())
            self.seconds = math.inf
            return self
        ms = cls._milliseconds(text)
        self = super().__new__(cls, _spell_duration(ms))
        self.seconds = ms / 1000
        return self

    @classmethod
    def _milliseconds(cls, text: str) -> int:
        if re.fullmatch(_NUMBER, text):
            ms = float(text) * 1000
        elif 0 < len(text) <= 30 and not _DURATION_PART.sub("", text):
            ms = sum(float(n) * _UNIT_MS[unit] for n, unit in _DURATION_PART.findall(text))
        else:
            choices = ", ".join(("500ms", "90s", "1h30m", *cls.words))
            raise ValueError(f'"{text}" is not a duration; write {choices} or a number of seconds')
        if ms > _MAX_DURATION_MS:
            raise ValueError(f'"{text}" is longer than 100 years; write a shorter duration')
        return round(ms)


class Lifetime(Duration):
    """A duration, or `never`."""

    label = "duration or never"
    words = ("never",)


class IdleTimeout(Duration):
    """A duration, `never` or `auto`."""

    label = "duration, never or auto"
    words = ("never", "auto")


AUTO = IdleTimeout("auto")


class Quantity(Scalar):
    """An amount as Kubernetes spells it: `500m`, `2`, `256Mi`."""

    label = "quantity"
    amount: float

    def __new__(cls, value: str | float) -> Self:
        text = str(value).strip()
        match = _QUANTITY.fullmatch(text)
        if not match:
            raise ValueError(f'"{text}" is not a quantity; write 500m, 2, 256Mi or 1Gi')
        self = super().__new__(cls, text)
        self.amount = float(match[1]) * _FACTORS[match[2]]
        return self


def _spell_duration(ms: int) -> str:
    if ms % 1000:
        return f"{ms}ms"
    if ms < 120_000:
        return f"{ms // 1000}s"
    text = ""
    for unit in "hms":
        count, ms = divmod(ms, _UNIT_MS[unit])
        text += f"{count}{unit}" if count else ""
    return text


def now() -> datetime:
    return datetime.now(UTC)


def _encode_scalar(value: object) -> str:
    if isinstance(value, Scalar):
        return str.__str__(value)
    raise TypeError(f"{type(value).__name__} has no JSON form")


def _decode_scalar(kind: type, value: Any) -> object:
    return kind(value)


def to_json(value: object) -> bytes:
    return msgspec.json.encode(value, enc_hook=_encode_scalar)


def from_json(data: bytes | str, kind: type[T]) -> T:
    return msgspec.json.decode(data, type=kind, dec_hook=_decode_scalar)


def from_plain(value: object, kind: type[T]) -> T:
    return msgspec.convert(value, kind, dec_hook=_decode_scalar)


def to_plain(value: object) -> Any:
    """The value as the dicts, lists and scalars of its JSON form."""
    return msgspec.json.decode(to_json(value))


def fingerprint(*values: object) -> str:
    """A short hash that is equal for equal values, whatever the order of their mappings.

    Fields at their default do not count, so a release that adds a field replaces no instance.
    """
    data = msgspec.json.encode(without_defaults(values), order="sorted")
    return hashlib.sha256(data).hexdigest()[:12]


def without_defaults(value: object) -> Any:
    """The value as a person would write it: its JSON form, less the fields at their default."""
    if isinstance(value, tuple):
        return [without_defaults(item) for item in value]
    if not isinstance(value, msgspec.Struct):
        return to_plain(value)
    own: dict[str, object] = getattr(value, "own_defaults", dict)()
    return {
        json_name: without_defaults(getattr(value, name))
        for name, json_name, default in _fields(type(value))
        if getattr(value, name) != own.get(name, default)
    }


def default_of(field: msgspec.structs.FieldInfo) -> object:
    return field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()


@functools.cache
def _fields(kind: type[msgspec.Struct]) -> list[tuple[str, str, object]]:
    return [(f.name, f.encode_name, default_of(f)) for f in msgspec.structs.fields(kind)]
