"""A document as a tree that keeps every scalar as written, built within the limits.

No scalar is given a type here: only the field it lands in knows whether `007` is text.
"""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from hotseat.model.text import quoted

MAX_MANIFEST_BYTES = 4 * 1024 * 1024
MAX_LEVELS = 32
MAX_MISTAKES = 20

_NULLS = frozenset(("", "~", "null", "Null", "NULL"))
_SURROGATE = re.compile("[\ud800-\udfff]")
# The least punctuation that writing a node out would take.
_BYTES_PER_NODE = 2


@dataclass(slots=True, eq=False)
class Text:
    line: int
    value: str
    # Unquoted, so it may stand for null, a number or a boolean.
    plain: bool


@dataclass(slots=True, eq=False)
class Items:
    line: int
    items: list["Node"] = field(default_factory=list)
    levels: int = 1


@dataclass(slots=True, eq=False)
class Fields:
    line: int
    fields: dict[str, "Node"] = field(default_factory=dict)
    key_lines: dict[str, int] = field(default_factory=dict)
    levels: int = 1


Node = Text | Items | Fields
Steps = tuple[str | int, ...]


class Flaw(NamedTuple):
    """A mistake in the syntax that leaves the rest of the document readable."""

    line: int
    steps: Steps
    message: str


class Document(NamedTuple):
    root: Node
    flaws: list[Flaw]


class Unreadable(Exception):
    """Nothing more can be read from this file."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line
        self.message = message


class BadSyntax(Unreadable):
    """The text is not in the syntax that was tried."""


def too_deep(line: int) -> Unreadable:
    return Unreadable(line, f"over the limit of {MAX_LEVELS} levels, aliases expanded; flatten it")


def is_null(node: Node) -> bool:
    return isinstance(node, Text) and node.plain and node.value in _NULLS


def is_empty(node: Node) -> bool:
    """Whether a field with this value counts as left out."""
    if isinstance(node, Text):
        return not node.value or (node.plain and node.value in _NULLS)
    return isinstance(node, Fields) and not node.fields


def text_of(node: Node | None, key: str) -> str:
    """The scalar under this key, or "" where there is none."""
    child = node.fields.get(key) if isinstance(node, Fields) else None
    return child.value.strip() if isinstance(child, Text) and not is_null(child) else ""


@dataclass(slots=True)
class _Unfinished:
    node: Items | Fields
    anchor: str | None
    written_before: int
    key: Node | None = None
    merged: list[Fields] | None = None


class Builder:
    """Takes a parser's events. Nothing recurses, so a limit is met before it can do harm."""

    def __init__(self, size_bytes: int) -> None:
        self.documents: list[Document] = []
        self._stack: list[_Unfinished] = []
        self._flaws: list[Flaw] = []
        self._anchors: dict[str, tuple[Node, int]] = {}
        self._expanded_bytes = size_bytes
        self._written_bytes = 0

    def scalar(self, line: int, value: str, plain: bool, anchor: str | None = None) -> None:
        is_ascii = value.isascii()
        size = len(value) if is_ascii else len(value.encode(errors="replace"))
        self._written_bytes += size + _BYTES_PER_NODE
        if "\0" in value or (not is_ascii and _SURROGATE.search(value)):
            self.flaw(line, "NUL and half of a surrogate pair are not text; remove the escape")
        node = Text(line, value, plain)
        if anchor:
            self._anchors[anchor] = node, size + _BYTES_PER_NODE
        self._add(node)

    def open(self, node: Items | Fields, anchor: str | None = None) -> None:
        self._check_levels(node)
        if anchor:
            self._anchors.pop(anchor, None)
        self._stack.append(_Unfinished(node, anchor, self._written_bytes))
        self._written_bytes += _BYTES_PER_NODE

    def close(self) -> None:
        done = self._stack.pop()
        node = done.node
        if done.merged and isinstance(node, Fields):
            for source in done.merged:
                for key, value in source.fields.items():
                    if key not in node.fields:
                        _put(node, key, source.key_lines[key], value)
        self._check_levels(node)
        if done.anchor:
            self._anchors[done.anchor] = node, self._written_bytes - done.written_before
        self._add(node)

    def alias(self, line: int, anchor: str) -> None:
        if anchor not in self._anchors:
            problem = f"{quoted(f'*{anchor}')} names no anchor that ends earlier in this document"
            raise Unreadable(line, f"{problem}; define the anchor first, or quote the text")
        node, size = self._anchors[anchor]
        self._written_bytes += size
        self._expanded_bytes += size
        if self._expanded_bytes > MAX_MANIFEST_BYTES:
            raise Unreadable(line, "over the limit of 4 MiB with aliases expanded; split the file")
        self._add(node)

    def flaw(self, line: int, message: str) -> None:
        """Note a mistake in the node that comes next."""
        if len(self._flaws) > MAX_MISTAKES:
            return
        steps: list[str | int] = []
        for parent in self._stack:
            if isinstance(parent.node, Items):
                steps.append(len(parent.node.items))
            elif isinstance(parent.key, Text):
                steps.append(parent.key.value)
        self._flaws.append(Flaw(line, tuple(steps), message))

    def _check_levels(self, node: Items | Fields) -> None:
        if len(self._stack) + node.levels > MAX_LEVELS:
            raise too_deep(node.line)

    def _add(self, node: Node) -> None:
        if not self._stack:
            self.documents.append(Document(node, self._flaws))
            self._flaws = []
            self._anchors.clear()
            return
        parent = self._stack[-1]
        if isinstance(parent.node, Items):
            parent.node.items.append(node)
            _grow(parent.node, node)
        elif parent.key is None:
            parent.key = node
        else:
            self._add_field(parent, parent.node, parent.key, node)
            parent.key = None

    def _add_field(self, parent: _Unfinished, mapping: Fields, key: Node, value: Node) -> None:
        if not isinstance(key, Text):
            self.flaw(key.line, "a key must be text; quote a value that starts with { or [")
        elif key.plain and key.value == "<<":
            self._merge(parent, key.line, value)
        elif key.value in mapping.fields:
            first = mapping.key_lines[key.value]
            cure = "keep one"
            if len(self._stack) == 1 and key.value in ("apiVersion", "kind"):
                cure += ", or put --- between resources"
            self.flaw(key.line, f"repeated key {quoted(key.value)}, first on line {first}; {cure}")
        else:
            _put(mapping, key.value, key.line, value)

    def _merge(self, parent: _Unfinished, line: int, value: Node) -> None:
        sources = value.items if isinstance(value, Items) else [value]
        mappings = [source for source in sources if isinstance(source, Fields)]
        if parent.merged is not None:
            self.flaw(line, 'repeated key "<<"; write <<: [*first, *second]')
        elif len(mappings) != len(sources):
            self.flaw(line, "only mappings can be merged; write <<: *anchor of a mapping")
        parent.merged = mappings


def _put(mapping: Fields, key: str, line: int, value: Node) -> None:
    mapping.fields[key] = value
    mapping.key_lines[key] = line
    _grow(mapping, value)


def _grow(parent: Items | Fields, child: Node) -> None:
    if not isinstance(child, Text) and child.levels >= parent.levels:
        parent.levels = child.levels + 1
