"""Fission's resources as they are written. Each remembers which of its fields have been read."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

from hotseat.model.errors import InvalidInput
from hotseat.model.keys import DEFAULT_NAMESPACE, Key
from hotseat.model.manifest.documents import parse
from hotseat.model.manifest.nodes import (
    MAX_MANIFEST_BYTES,
    Fields,
    Items,
    Node,
    Text,
    Unreadable,
    is_empty,
    is_null,
    text_of,
)
from hotseat.model.manifest.report import sentence
from hotseat.model.text import quoted, visible

_SUFFIXES = (".yaml", ".yml", ".json")
_INTEGER = re.compile(r"-?(0|[1-9][0-9]{0,17})")
_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class Part:
    """One mapping. As in Fission, a field's name may be in any case."""

    def __init__(self, source: "Source", path: str, node: Fields) -> None:
        self._source = source
        self._path = path
        self._node = node
        self._keys = {key.lower(): key for key in node.fields}
        self._read: dict[str, list[Part]] = {}

    def __bool__(self) -> bool:
        return not _says_nothing(self._node)

    def text(self, name: str) -> str:
        node = self._take(name)
        if node is not None and not isinstance(node, Text):
            self.refuse(name, "is not text; write one value")
        return node.value if node else ""

    def number(self, name: str) -> int:
        text = self.text(name) or "0"
        if not _INTEGER.fullmatch(text):
            self.refuse(name, f"{quoted(text)} is not a whole number; write one such as 3")
        return int(text)

    def flag(self, name: str) -> bool:
        text = self.text(name) or "false"
        if text.lower() not in _TRUTH:
            self.refuse(name, f"{quoted(text)} is neither true nor false; write one of them")
        return _TRUTH[text.lower()]

    def texts(self, name: str) -> list[str]:
        items = self._items(name)
        if not all(isinstance(item, Text) for item in items):
            self.refuse(name, "holds more than text; write a list such as [a, b]")
        return [item.value for item in items if isinstance(item, Text)]

    def part(self, name: str) -> "Part":
        if not self._read.get(name.lower()):
            self._read[name.lower()] = [self._child(name, self._take(name))]
        return self._read[name.lower()][0]

    def parts(self, name: str) -> list["Part"]:
        found = [self._child(f"{name}[{i}]", item) for i, item in enumerate(self._items(name))]
        self._read[name.lower()] = found
        return found

    def rest(self) -> dict[str, Any]:
        """The fields that have not been read, as plain values."""
        unread = [key for key in self._node.fields if key.lower() not in self._read]
        return {key: _plain(node) for key in unread if (node := self._take(key))}

    def skip(self, *names: str) -> None:
        """Count these fields as read, with all that is in them."""
        self._read |= {name.lower(): [] for name in names}

    def drop(self, name: str, why: str) -> None:
        """Say why this field is left out, if it is set."""
        if (node := self._take(name)) and not _says_nothing(node):
            self.note(name, why)

    def note(self, name: str, message: str) -> None:
        self._source.notes.append(self._sentence(name, message))

    def refuse(self, name: str, message: str) -> NoReturn:
        raise InvalidInput(self._sentence(name, message))

    def note_the_unread(self) -> None:
        for key in self._node.fields:
            if key.lower() not in self._read:
                self.drop(key, "has no equivalent, and is left out")
            for child in self._read[key.lower()]:
                child.note_the_unread()

    def _sentence(self, name: str, message: str) -> str:
        line = self._node.key_lines.get(self._keys.get(name.lower(), ""), self._node.line)
        field = f"{self._path}.{name}".strip(".")
        return sentence(self._source.file, line, self._source.title, field, message)

    def _take(self, name: str) -> Node | None:
        self._read.setdefault(name.lower(), [])
        node = self._node.fields.get(self._keys.get(name.lower(), ""))
        return None if node is None or is_null(node) else node

    def _items(self, name: str) -> list[Node]:
        node = self._take(name)
        if node is not None and not isinstance(node, Items) and not is_empty(node):
            self.refuse(name, "is not a list; write one such as [a, b]")
        return node.items if isinstance(node, Items) else []

    def _child(self, name: str, node: Node | None) -> "Part":
        if node is not None and not isinstance(node, Fields) and not is_empty(node):
            self.refuse(name, "is not a mapping; write its fields below it")
        fields = node if isinstance(node, Fields) else Fields(self._node.line)
        return Part(self._source, f"{self._path}.{name}", fields)


class Source:
    """One resource. `root` is the folder above its specs, at which an archive's globs start."""

    def __init__(self, node: Fields, file: str, root: Path) -> None:
        self.file = file
        self.root = root
        self.notes: list[str] = []
        self.kind = text_of(node, "kind")
        self.is_fissions = text_of(node, "apiVersion").split("/")[0] in ("fission.io", "")
        metadata = node.fields.get("metadata")
        name = text_of(metadata, "name") or text_of(node, "name")
        self.key = Key(text_of(metadata, "namespace") or DEFAULT_NAMESPACE, name)
        self.title = f'{self.kind or "document"} "{self.key}"'
        self.top = Part(self, "", node)
        self.top.skip("apiVersion", "kind", "name", "metadata", "status")

    @property
    def spec(self) -> Part:
        return self.top.part("spec")

    def referred(self, reference: Part) -> Key:
        return Key(reference.text("namespace") or self.key.namespace, reference.text("name"))


def read_sources(path: Path) -> list[Source]:
    """Those in a file, on standard input, or at any depth in a folder. Raises InvalidInput."""
    try:
        if path == Path("-"):
            data = sys.stdin.buffer.read(MAX_MANIFEST_BYTES + 1)
            return list(_sources(data, "<stdin>", Path.cwd()))
        if path.is_dir() and (path / "specs").is_dir():
            path /= "specs"
        specs = Path(os.path.abspath(path if path.is_dir() else path.parent))
        found: list[Source] = []
        for file in _files(path) if path.is_dir() else [path]:
            with file.open("rb") as stream:
                found += _sources(stream.read(MAX_MANIFEST_BYTES + 1), str(file), specs.parent)
    except OSError as error:
        problem = f"{error.filename or path}: cannot be read ({error.strerror})"
        raise InvalidInput(visible(f"{problem}; check the path")) from None
    return found


def _files(folder: Path) -> list[Path]:
    return sorted(
        file
        for file in folder.rglob("*")
        if file.suffix.lower() in _SUFFIXES
        and not any(name.startswith(".") for name in file.relative_to(folder).parts)
        and (file.is_file() or not file.exists())
    )


def _sources(data: bytes, file: str, root: Path) -> Iterator[Source]:
    try:
        documents = parse(data, file)
    except Unreadable as error:
        raise InvalidInput(sentence(file, error.line, "", "", error.message)) from None
    for document in documents:
        if document.flaws:
            lines = (sentence(file, flaw.line, "", "", flaw.message) for flaw in document.flaws)
            raise InvalidInput("\n".join(lines))
        yield from (Source(node, file, root) for node in _resources(document.root, file))


def _resources(node: Node, file: str) -> Iterator[Fields]:
    if isinstance(node, Fields) and "items" in node.fields:
        node = node.fields["items"]
    if isinstance(node, Items):
        for item in node.items:
            yield from _resources(item, file)
    elif isinstance(node, Fields) and node.fields:
        yield node
    elif not is_empty(node):
        problem = 'this is not a resource; give specs, or what "kubectl get -o yaml" prints'
        raise InvalidInput(sentence(file, node.line, "", "", problem))


def _says_nothing(node: Node) -> bool:
    """Fission writes out the fields that are not set, with Go's zero values."""
    if isinstance(node, Text):
        return is_empty(node) or (node.plain and node.value in ("0", "false"))
    return all(map(_says_nothing, node.items if isinstance(node, Items) else node.fields.values()))


def _plain(node: Node) -> Any:
    if isinstance(node, Fields):
        return {key: _plain(child) for key, child in node.fields.items() if not is_null(child)}
    if isinstance(node, Items):
        return [_plain(item) for item in node.items]
    if node.plain and _INTEGER.fullmatch(node.value):
        return int(node.value)
    return _TRUTH.get(node.value.lower(), node.value) if node.plain else node.value
