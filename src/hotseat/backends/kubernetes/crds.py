"""CustomResourceDefinitions, from the model's types.

`python -m hotseat.backends.kubernetes.crds deploy/chart/crds` writes them.

A schema refuses early what it can, but lets through the spellings that the manifest reader takes,
such as `cpu: 0.5` or a number in `command`. A structural schema has no unions, so such a field has
no type, and the controller reports what is wrong in it. There are no defaults: a stored one would
outlive the release that chose it.
"""

import sys
from pathlib import Path
from typing import Any

import yaml
from msgspec import inspect

from hotseat.model.declared import API_VERSION
from hotseat.model.functions import Code, Function, Program, Route, Scale
from hotseat.model.groups import Group
from hotseat.model.hibernations import Hibernation, SeatName
from hotseat.model.keys import NAME_PATTERN
from hotseat.model.pools import Pool, PoolSpec, Warm
from hotseat.model.resources import KINDS, Resource
from hotseat.model.rules import SEAT_IS_FIXED
from hotseat.model.values import Duration, Quantity

Schema = dict[str, Any]

GROUP, VERSION = API_VERSION.split("/")

_OPEN = {"x-kubernetes-preserve-unknown-fields": True}
_NUMBER = r"([0-9]+(\.[0-9]*)?|\.[0-9]+)"
_TEXT_OR_NUMBER = ((Route, "tenant"), (SeatName, "tenant"))
_RULES: dict[type, list[tuple[str, str]]] = {
    Warm: [
        (
            f"!has(self.max) || self.max >= (has(self.min) ? self.min : {Warm().min})",
            f"max is below min, which is {Warm().min} by default; raise it, or lower min",
        )
    ],
    Scale: [
        (
            f"!has(self.min) || self.min <= (has(self.max) ? self.max : {Scale().max})",
            f"min is above max, which is {Scale().max} by default; lower it, or raise max",
        )
    ],
    SeatName: [("self == oldSelf", SEAT_IS_FIXED)],
    Code: [
        (
            "!has(self.url) || self.url == '' || has(self.sha256)",
            "url needs sha256; add what sha256sum prints for the download",
        )
    ],
}
_READY = '.status.conditions[?(@.type=="Ready")]'
_COLUMNS: dict[type[Resource], list[tuple[str, str, str]]] = {
    Pool: [
        ("Warm", "integer", ".status.warm"),
        ("Starting", "integer", ".status.starting"),
        ("Claimed", "integer", ".status.claimed"),
    ],
    Function: [("Pool", "string", ".spec.pool"), ("Seats", "integer", ".status.seats")],
    Hibernation: [
        ("Function", "string", ".spec.seat.function"),
        ("Tenant", "string", ".spec.seat.tenant"),
        ("Desire", "string", ".spec.desire"),
        ("Phase", "string", ".status.phase"),
        ("Snapshot", "string", ".status.snapshot"),
    ],
    Group: [("Phase", "string", ".status.phase"), ("Serving", "integer", ".status.ready")],
}


def definition(kind: type[Resource]) -> Schema:
    info = inspect.type_info(kind)
    assert isinstance(info, inspect.StructType)
    fields = {field.name: field for field in info.fields}
    root = {
        "type": "object",
        "description": kind.__doc__,
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {
                "type": "object",
                "properties": {"name": {"type": "string", "pattern": NAME_PATTERN}},
            },
            "spec": _schema(fields["spec"].type),
            "status": _schema(fields["status"].type, in_status=True),
        },
        **({"required": ["spec"]} if fields["spec"].required else {}),
    }
    columns = [
        ("Ready", "string", f"{_READY}.status"),
        ("Reason", "string", f"{_READY}.reason"),
        *_COLUMNS[kind],
        ("Age", "date", ".metadata.creationTimestamp"),
    ]
    version = {
        "name": VERSION,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": [
            *({"name": name, "type": form, "jsonPath": path} for name, form, path in columns),
            {"name": "Message", "type": "string", "jsonPath": f"{_READY}.message", "priority": 1},
        ],
        "schema": {"openAPIV3Schema": root},
    }
    names = {
        "kind": kind.__name__,
        "listKind": f"{kind.__name__}List",
        "plural": kind.plural,
        "singular": kind.__name__.lower(),
        "categories": ["hotseat"],
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.plural}.{GROUP}"},
        "spec": {"group": GROUP, "scope": "Namespaced", "names": names, "versions": [version]},
    }


def files() -> dict[str, str]:
    """The text of each file in the chart's `crds` folder, by name."""
    heading = "# Written by: python -m hotseat.backends.kubernetes.crds deploy/chart/crds\n"
    return {
        f"{kind.plural}.yaml": heading + yaml.safe_dump(definition(kind), sort_keys=False, width=98)
        for kind in KINDS
    }


def _schema(kind: inspect.Type, *, in_status: bool = False) -> Schema:
    if isinstance(kind, inspect.Metadata):
        description = (kind.extra_json_schema or {}).get("description")
        described = {"description": description} if description else {}
        return described | _schema(kind.type, in_status=in_status)
    if isinstance(kind, inspect.UnionType):
        (only,) = (each for each in kind.types if not isinstance(each, inspect.NoneType))
        return _schema(only, in_status=in_status)
    if isinstance(kind, inspect.StructType):
        if in_status and kind.cls in (PoolSpec, Program):
            return {"type": "object", **_OPEN}
        return _object(kind, in_status)
    if isinstance(kind, inspect.VarTupleType):
        items = _schema(kind.item_type, in_status=in_status)
        return {**_OPEN} if items["type"] == "string" else {"type": "array", "items": items}
    if isinstance(kind, inspect.DictType):
        # Variables may also be a list of names and values.
        is_env = isinstance(kind.value_type, inspect.StrType)
        return {**_OPEN} if is_env else {"type": "object", **_OPEN}
    return _scalar(kind)


def _object(kind: inspect.StructType, in_status: bool) -> Schema:
    properties = {f.encode_name: _schema(f.type, in_status=in_status) for f in kind.fields}
    for name, field in properties.items():
        if (kind.cls, name) in _TEXT_OR_NUMBER:
            del field["type"]
            field["x-kubernetes-int-or-string"] = True
    schema: Schema = {"type": "object", "properties": properties}
    if required := [field.encode_name for field in kind.fields if field.required]:
        schema["required"] = required
    if rules := _RULES.get(kind.cls):
        schema["x-kubernetes-validations"] = [{"rule": r, "message": m} for r, m in rules]
    return schema


def _scalar(kind: inspect.Type) -> Schema:
    if isinstance(kind, inspect.StrType):
        return {"type": "string", **({"pattern": kind.pattern} if kind.pattern else {})}
    if isinstance(kind, inspect.IntType):
        bounds = {"minimum": kind.ge, "maximum": kind.le}
        return {"type": "integer", **{k: v for k, v in bounds.items() if v is not None}}
    if isinstance(kind, inspect.BoolType):
        return {"type": "boolean"}
    if isinstance(kind, inspect.EnumType):
        return {"type": "string", "enum": [member.value for member in kind.cls]}
    if isinstance(kind, inspect.DateTimeType):
        return {"type": "string", "format": "date-time"}
    if isinstance(kind, inspect.CustomType) and issubclass(kind.cls, Duration):
        choices = "|".join((_NUMBER, f"({_NUMBER} ?(ms|[dhms]) ?)+", *kind.cls.words))
        return {**_OPEN, "pattern": f"^({choices})$", "minimum": 0}
    if isinstance(kind, inspect.CustomType) and issubclass(kind.cls, Quantity):
        return {**_OPEN, "pattern": f"^{_NUMBER}(m|[kMGT]|[KMGT]i)?$", "minimum": 0}
    raise TypeError(f"a CRD cannot hold {kind}")


if __name__ == "__main__":
    for file_name, text in files().items():
        Path(sys.argv[1], file_name).write_text(text)
