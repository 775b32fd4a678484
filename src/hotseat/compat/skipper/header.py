"""The JSON that names a function to Skipper: in a request, an assign call and a pod's annotation.

Skipper reads it by Protocol Buffers' rules: a field has two spellings, null is the default, a
number may be quoted, and unknown fields are dropped.
"""

import hashlib
import re
from typing import Any, NamedTuple

import msgspec

from hotseat.model.functions import Scale
from hotseat.model.keys import NAME_PATTERN, Key, SeatKey
from hotseat.model.seat_terms import SeatTerms
from hotseat.model.values import Quantity

HEADER = "X-Skipper-Function"

_ONESHOT_SUFFIX = "-oneshot"
_MAX_NAME_CHARS = 63
_MAX_UINT32 = 2**32 - 1
_MAX_COUNT = 1_000_000  # that `Scale` takes
_NUMBER = re.compile(r"[0-9]{1,20}(\.[0-9]{1,20})?([eE][-+]?[0-9]{1,2})?")
_SCALE_FIELDS = {
    "min_instances": "minInstances",
    "max_instances": "maxInstances",
    "target_cpu_usage_milli": "targetCpuUsageMilli",
    "target_memory_usage_mib": "targetMemoryUsageMib",
    "target_in_flight_requests": "targetInFlightRequests",
}


class Wanted(NamedTuple):
    pool: Key
    tenant: str
    oneshot: bool
    terms: SeatTerms

    @property
    def function(self) -> Key:
        return oneshot_function(self.pool) if self.oneshot else self.pool


def pool_named(namespace: str, deployment: str) -> Key:
    """A label's value may have capitals, dots and underscores, and a pool's name may not."""
    if re.fullmatch(NAME_PATTERN, deployment):
        return Key(namespace, deployment)
    return Key(namespace, _plain(deployment))


def oneshot_function(pool: Key) -> Key:
    """Oneshot requests have a seat of their own, and so a function of their own."""
    name = pool.name
    if len(name + _ONESHOT_SUFFIX) > _MAX_NAME_CHARS:
        name = _plain(name)
    return Key(pool.namespace, name + _ONESHOT_SUFFIX)


def read(text: bytes) -> Wanted:
    """Raises ValueError, saying which field is wrong."""
    try:
        fields = msgspec.json.decode(text, type=dict[str, Any])
    except (ValueError, RecursionError):
        raise ValueError("it is not one JSON object") from None
    namespace, deployment, tenant = (
        _required(fields, name) for name in ("namespace", "deployment", "tenant")
    )
    metadata, oneshot = fields.get("metadata"), fields.get("oneshot")
    if not isinstance(metadata, str | None):
        raise ValueError("metadata is not a string")
    if not isinstance(oneshot, bool | None):
        raise ValueError("oneshot is neither true nor false")
    numbers = _numbers(fields.get("scale"))
    rest = {"deployment": deployment} | ({"metadata": metadata} if metadata else {})
    # Equal wishes give equal text, however they were spelled.
    canonical = msgspec.json.encode({**rest, "scale": numbers}).decode()
    terms = SeatTerms(scale=_scale(numbers), text=canonical)
    return Wanted(pool_named(namespace, deployment), tenant, bool(oneshot), terms)


def spell(seat: SeatKey, pool: Key, terms: SeatTerms | None, *, oneshot: bool) -> str:
    """A seat that no caller gave terms is described as one of a single instance."""
    fields = {"namespace": pool.namespace, "deployment": pool.name, "tenant": seat.tenant}
    rest = msgspec.json.decode(terms.text) if terms else {"scale": _numbers({"max_instances": 1})}
    text = msgspec.json.encode(fields | rest | ({"oneshot": True} if oneshot else {})).decode()
    return text.replace("\x7f", "\\u007f")  # JSON allows it, and a header does not.


def _plain(name: str) -> str:
    stem = re.sub("[^a-z0-9]", "-", name[:46].lower())
    return f"{stem}-{hashlib.sha256(name.encode()).hexdigest()[:8]}".lstrip("-")


def _required(fields: dict[str, Any], name: str) -> str:
    value = fields.get(name)
    if not isinstance(value, str | None):
        raise ValueError(f"{name} is not a string")
    if not value:
        raise ValueError(f"{name} is missing")
    return value


def _numbers(scale: object) -> dict[str, int]:
    if not isinstance(scale, dict):
        raise ValueError("scale is missing" if scale is None else "scale is not an object")
    numbers = {}
    for name, other_spelling in _SCALE_FIELDS.items():
        if name in scale and other_spelling in scale:
            raise ValueError(f"scale has both {name} and {other_spelling}")
        numbers[name] = _number(name, scale.get(name, scale.get(other_spelling)))
    if numbers["max_instances"] < 1:
        raise ValueError("scale.max_instances must be at least 1")
    if numbers["min_instances"] > numbers["max_instances"]:
        raise ValueError("scale.min_instances is above scale.max_instances")
    return numbers


def _number(name: str, value: Any) -> int:
    if value is None:
        return 0
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        value = float(value)
    if type(value) not in (int, float) or not 0 <= value <= _MAX_UINT32 or value % 1:
        raise ValueError(f"scale.{name} is not a whole number from 0 to {_MAX_UINT32}")
    return int(value)


def _scale(numbers: dict[str, int]) -> Scale:
    cpu, memory = numbers["target_cpu_usage_milli"], numbers["target_memory_usage_mib"]
    return Scale(
        min=min(numbers["min_instances"], _MAX_COUNT),
        max=min(numbers["max_instances"], _MAX_COUNT),
        target_in_flight=min(numbers["target_in_flight_requests"], _MAX_COUNT) or None,
        target_cpu=Quantity(f"{cpu}m") if cpu else None,
        target_memory=Quantity(f"{memory}Mi") if memory else None,
    )
