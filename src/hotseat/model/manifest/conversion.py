"""Nodes into model values, guided by the model's own types so that a new field needs no code."""

import functools
import json
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from msgspec import inspect

from hotseat.model.manifest.nodes import Fields, Items, Node, Text, is_empty, is_null, text_of
from hotseat.model.manifest.report import closest
from hotseat.model.manifest.scalars import convert_scalar, describe, untyped_scalar
from hotseat.model.resources import Resource
from hotseat.model.text import quoted, shortened

# What a server adds to a resource, by the path of the mapping that holds it.
_DROPPED = {
    "": frozenset(("apiVersion", "kind", "status")),
    "metadata": frozenset(
        (
            "creationTimestamp",
            "deletionGracePeriodSeconds",
            "deletionTimestamp",
            "finalizers",
            "generateName",
            "generation",
            "managedFields",
            "ownerReferences",
            "resourceVersion",
            "selfLink",
            "uid",
        )
    ),
}
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|[^\s,])+""")
# None is a value like any other in a podTemplate, so failure needs a mark of its own.
_FAILED = object()


class _Field(NamedTuple):
    attribute: str
    kind: inspect.Type
    required: bool


class Conversion:
    """Converts one resource. `complain` is given the line, the field and the message of a mistake.

    An optional field that fails is left at its default and listed in `misread`, so that the rest
    of the resource can still be checked.
    """

    def __init__(self, kind: type[Resource], complain: Callable[[int, str, str], None]) -> None:
        self._kind = kind
        self._complain = complain
        self.misread: list[str] = []

    def resource(self, node: Fields) -> Resource | None:
        value = self._struct(node, self._kind, "", node.line)
        return value if isinstance(value, self._kind) else None

    def _fail(self, line: int, path: str, message: str) -> object:
        self.misread.append(path)
        self._complain(line, path, message)
        return _FAILED

    def _value(self, node: Node, kind: inspect.Type, path: str, line: int) -> object:
        if isinstance(kind, inspect.StructType):
            return self._struct(node, kind.cls, path, line)
        if isinstance(kind, inspect.VarTupleType):
            return self._tuple(node, _bare(kind.item_type), path, line)
        if isinstance(kind, inspect.DictType):
            return self._dict(node, _bare(kind.value_type), path, line)
        try:
            if isinstance(kind, inspect.AnyType):
                return self._untyped(node, kind, path, line)
            if isinstance(node, Text):
                return convert_scalar(node.value, kind)
        except ValueError as error:
            return self._fail(line, path, str(error))
        return self._fail(line, path, f"found {_shape(node)}; write {describe(kind)}")

    def _untyped(self, node: Node, kind: inspect.AnyType, path: str, line: int) -> object:
        if isinstance(node, Text):
            return untyped_scalar(node)
        if isinstance(node, Fields):
            return self._dict(node, kind, path, line)
        values = [self._value(n, kind, f"{path}[{i}]", n.line) for i, n in enumerate(node.items)]
        return _FAILED if _FAILED in values else values

    def _struct(self, node: Node, cls: type, path: str, line: int) -> object:
        fields = _fields(cls)
        if not isinstance(node, Fields):
            cure = f"write a mapping with fields from {', '.join(fields)}"
            return self._fail(line, path, f"found {_shape(node)}; {cure}")
        values: dict[str, object] = {}
        attempted: set[str | None] = set()
        for key, child in node.fields.items():
            if key in _DROPPED.get(path, ()) or (not path and key.startswith("x-")):
                continue
            field = fields.get(key)
            if field is None:
                attempted.add(self._unknown(key, cls, path, node.key_lines[key]))
            elif not _is_left_out(child, field.kind):
                attempted.add(key)
                value = self._value(child, field.kind, _join(path, key), node.key_lines[key])
                if value is not _FAILED:
                    values[field.attribute] = value
        missing = [key for key in _required(cls) if fields[key].attribute not in values]
        for key in missing:
            if key not in attempted:
                self._missing(fields[key].kind, _join(path, key), node.key_lines.get(key, line))
        return _FAILED if missing else cls(**values)

    def _missing(self, kind: inspect.Type, path: str, line: int) -> None:
        while isinstance(kind, inspect.StructType) and _required(kind.cls):
            key = _required(kind.cls)[0]
            kind, path = _fields(kind.cls)[key].kind, _join(path, key)
        self._fail(line, path, "this field is required; add it")

    def _unknown(self, key: str, cls: type, path: str, line: int) -> str | None:
        """Report a field that does not exist, and return the one that was probably meant."""
        names = [name for name in _fields(cls) if name not in _DROPPED.get(path, ())]
        homes = [home or "the top level" for home in _homes(self._kind, key, "")]
        guess = closest(key, names, 0.85 if homes else 0.7)
        if guess:
            cure = f'did you mean "{guess}"?'
        elif homes:
            cure = f"move it to {' or '.join(homes)}"
        else:
            cure = f"remove it, since {path or 'the top level'} takes only {', '.join(names)}"
        self.misread.append(_join(path, guess or key))
        self._complain(line, "", f"unknown field {quoted(key)}; {cure}")
        return guess

    def _tuple(self, node: Node, item: inspect.Type, path: str, line: int) -> object:
        if isinstance(node, Text) and isinstance(item, inspect.StrType):
            if re.search(r"[\s,]", node.value):
                words = [word.strip("\"'") for word in _WORD.findall(node.value[:200])]
                cure = f"write a list, such as {json.dumps(words, ensure_ascii=False)}"
                return self._fail(line, path, f"one string is not split into words; {cure}")
            node = Items(line, [node])
        if not isinstance(node, Items):
            cure = 'write a list, with "- " before each entry'
            return self._fail(line, path, f"found {_shape(node)}; {cure}")
        values = [
            self._fail(n.line, f"{path}[{i}]", "this entry is empty; remove it, or quote text")
            if is_null(n)
            else self._value(n, item, f"{path}[{i}]", n.line)
            for i, n in enumerate(node.items)
        ]
        return _FAILED if _FAILED in values else tuple(values)

    def _dict(self, node: Node, kind: inspect.Type, path: str, line: int) -> object:
        if isinstance(node, Items) and path.endswith(".env"):
            node = self._env_list(node, path)
        if not isinstance(node, Fields):
            return self._fail(line, path, f"found {_shape(node)}; write a mapping of NAME: value")
        values = {
            key: ""
            if isinstance(kind, inspect.StrType) and is_null(child)
            else self._value(child, kind, _join(path, key), node.key_lines[key])
            for key, child in node.fields.items()
            if (path, key) != ("metadata.annotations", _LAST_APPLIED)
        }
        return _FAILED if _FAILED in values.values() else values

    def _env_list(self, node: Items, path: str) -> Fields:
        """Kubernetes' `[{name, value}]`, as the mapping that it stands for."""
        mapping = Fields(node.line)
        for index, item in enumerate(node.items):
            name, place = text_of(item, "name"), f"{path}[{index}]"
            if not isinstance(item, Fields) or not name:
                self._fail(item.line, place, 'write NAME: value without "- ", or {name:, value:}')
            elif extra := [key for key in item.fields if key not in ("name", "value")]:
                cure = "use envFrom" if extra[0] == "valueFrom" else "write only name and value"
                problem = f"unknown field {quoted(extra[0])}"
                self._fail(item.key_lines[extra[0]], place, f"{problem}; {cure}")
            elif name in mapping.fields:
                problem = f"repeated name {quoted(name)}, first on line {mapping.key_lines[name]}"
                self._fail(item.line, place, f"{problem}; keep one")
            else:
                mapping.fields[name] = item.fields.get("value", Text(item.line, "", plain=False))
                mapping.key_lines[name] = item.line
        return mapping


def _is_left_out(node: Node, kind: inspect.Type) -> bool:
    # An empty list is a value only where a list belongs: `exclude: []` excludes nothing.
    if isinstance(node, Items):
        return not node.items and not isinstance(kind, inspect.VarTupleType)
    return is_empty(node)


def _join(path: str, key: str) -> str:
    return f"{path}.{shortened(key)}" if path else key


def _shape(node: Node) -> str:
    if isinstance(node, Text):
        return "a single value"
    return "a list" if isinstance(node, Items) else "a mapping"


def _bare(kind: inspect.Type) -> inspect.Type:
    """The type without its description, and without the None that only marks it optional."""
    if isinstance(kind, inspect.Metadata):
        return _bare(kind.type)
    if isinstance(kind, inspect.UnionType):
        (only,) = (each for each in kind.types if not isinstance(each, inspect.NoneType))
        return _bare(only)
    return kind


@functools.cache
def _fields(cls: type) -> dict[str, _Field]:
    info = inspect.type_info(cls)
    assert isinstance(info, inspect.StructType)
    return {f.encode_name: _Field(f.name, _bare(f.type), f.required) for f in info.fields}


@functools.cache
def _required(cls: type) -> list[str]:
    return [key for key, field in _fields(cls).items() if field.required]


def _homes(cls: type, key: str, path: str) -> Iterator[str]:
    """The mappings that do have a field of this name."""
    for name, field in _fields(cls).items():
        if name in _DROPPED.get(path, ()):
            continue
        if name == key:
            yield path
        kind, place = field.kind, _join(path, name)
        if isinstance(kind, inspect.VarTupleType):
            kind, place = _bare(kind.item_type), f"{place}[]"
        if isinstance(kind, inspect.StructType):
            yield from _homes(kind.cls, key, place)
