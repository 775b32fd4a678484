"""A manifest's bytes into checked resources."""

import contextlib
import gc
import re
from collections.abc import Iterator
from pathlib import Path

from hotseat.model import rules
from hotseat.model.declared import API_VERSION
from hotseat.model.functions import Function
from hotseat.model.keys import DEFAULT_NAMESPACE, Key
from hotseat.model.manifest.canonical import Canonical
from hotseat.model.manifest.conversion import Conversion
from hotseat.model.manifest.json_syntax import parse_json
from hotseat.model.manifest.nodes import (
    MAX_MANIFEST_BYTES,
    BadSyntax,
    Document,
    Fields,
    Flaw,
    Items,
    Node,
    Steps,
    Unreadable,
    is_empty,
    text_of,
)
from hotseat.model.manifest.report import Declared, Report, choose_from, sentence
from hotseat.model.manifest.yaml_syntax import parse_yaml
from hotseat.model.pools import Pool
from hotseat.model.resources import KINDS, Resource
from hotseat.model.rules.functions import mismatches
from hotseat.model.text import UndecodableText, decode_text, quoted, shortened

KIND_NAMES = tuple(kind.__name__ for kind in KINDS)
ANY_KIND = f"{', '.join(KIND_NAMES[:-1])} or {KIND_NAMES[-1]}"

_KINDS: dict[str, type[Resource]] = {kind.__name__.lower(): kind for kind in KINDS}
_LIST_KINDS = ("list", *(f"{name}list" for name in _KINDS))
_LIST_FIELDS = ("items", "apiVersion", "kind", "metadata", "cursor")
_JSON_START = re.compile(r"\s*(?:[{\[]|/[/*])")
# Rules about other fields depend on these, and would mislead if they were read wrongly.
_DECISIVE_FIELDS = frozenset(("runtime", "routes", "maxInstances"))


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Nodes form no cycles, and scanning them for some takes a quarter of a large read."""
    if was_enabled := gc.isenabled():  # Else another thread has paused it, and may resume it.
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@collector_paused()
def read(data: bytes, source: str, folder: Path | None) -> list[Declared]:
    """The resources in a manifest, or InvalidInput with one line for each mistake.

    Relative paths are relative to `folder`, which is absolute. Without one they are mistakes.
    """
    reading = Reading()
    try:
        reading.add(parse(data, source), source, folder)
    except Unreadable as error:
        reading.refuse(source, error)
    return reading.finish()


def parse(data: bytes, source: str) -> list[Document]:
    if len(data) > MAX_MANIFEST_BYTES:
        raise Unreadable(1, "over the limit of 4 MiB for a manifest; split the file")
    try:
        text = decode_text(data)
    except UndecodableText as error:
        raise Unreadable(error.line, error.reason) from None
    # Files joined with `cat` keep their byte-order marks.
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\n\ufeff", "\n")
    if not _JSON_START.match(text):
        return parse_yaml(text, len(data))
    try:
        return parse_json(text, len(data))
    except BadSyntax as as_json:
        if source.lower().endswith(".json"):
            raise
        try:
            return parse_yaml(text, len(data))
        except BadSyntax as as_yaml:
            looks_like_json = re.match(r'[\s\[{]*["/]', text) and "\n---" not in text
            raise (as_json if looks_like_json else as_yaml) from None


def is_list(node: Fields) -> bool:
    kind = text_of(node, "kind").lower()
    return kind in _LIST_KINDS if kind else "items" in node.fields


class Reading:
    """The resources and the mistakes of one call, over any number of files."""

    def __init__(self) -> None:
        self.report = Report()
        self._declared: list[Declared] = []
        self._places: dict[str, str] = {}

    def refuse(self, source: str, error: Unreadable) -> None:
        self.report.add(sentence(source, error.line, "", "", error.message))

    def add(self, documents: list[Document], source: str, folder: Path | None) -> None:
        for root, flaws in documents:
            unclaimed = list(flaws)
            for steps, node in self._resources(root, (), source):
                own = [flaw for flaw in unclaimed if flaw.steps[: len(steps)] == steps]
                unclaimed = [flaw for flaw in unclaimed if flaw not in own]
                title = _title(node)
                self._flaws(own, len(steps), source, title)
                # With a flaw, the tree is not what its writer meant, and neither are its mistakes.
                if not own:
                    self._resource(node, title, source, folder)
            self._flaws(unclaimed, 0, source, "")

    def finish(self) -> list[Declared]:
        pools = {r.key: r.spec for d in self._declared if isinstance(r := d.resource, Pool)}
        for declared in self._declared:
            function = declared.resource
            if isinstance(function, Function):
                pool = pools.get(Key(function.metadata.namespace, function.spec.pool))
                for field, message in mismatches(function.spec, pool) if pool else ():
                    self.report.add(declared.mistake(field, message))
        self.report.raise_any()
        return self._declared

    def _flaws(self, flaws: list[Flaw], skip: int, source: str, title: str) -> None:
        for line, steps, message in flaws:
            field = "".join(f"[{s}]" if isinstance(s, int) else f".{s}" for s in steps[skip:])
            self.report.add(sentence(source, line, title, field.removeprefix("."), message))

    def _resources(self, node: Node, steps: Steps, source: str) -> Iterator[tuple[Steps, Fields]]:
        """The mappings that should each be a resource, out of any lists around them."""
        if isinstance(node, Items):
            for index, item in enumerate(node.items):
                yield from self._resources(item, (*steps, index), source)
        elif not isinstance(node, Fields):
            if not is_empty(node):
                cure = "write a mapping with apiVersion, kind, metadata and spec"
                self.report.add(sentence(source, node.line, "", "", f"not a resource; {cure}"))
        elif is_list(node):
            for key, line in node.key_lines.items():
                if key not in _LIST_FIELDS and not key.startswith("x-"):
                    message = f"unknown field {quoted(key)}; {choose_from(key, _LIST_FIELDS)}"
                    self.report.add(sentence(source, line, "List", "", message))
            if "items" in node.fields:
                yield from self._resources(node.fields["items"], (*steps, "items"), source)
        elif not all(key.startswith("x-") for key in node.fields):
            yield steps, node

    def _resource(self, node: Fields, title: str, source: str, folder: Path | None) -> None:
        def complain(line: int, field: str, message: str) -> None:
            self.report.add(sentence(source, line, title, field, message))

        header = list(_header_mistakes(node))
        for field, message in header:
            complain(node.key_lines.get(field, node.line), field, message)
        if header:
            return
        conversion = Conversion(_KINDS[text_of(node, "kind").lower()], complain)
        resource = conversion.resource(node)
        if resource is None:
            return
        found: list[tuple[str, str]] = []
        resource = Canonical(folder, lambda *mistake: found.append(mistake)).resource(resource)
        declared = Declared(resource, source, node.line, node)
        misread = {_section(field) for field in conversion.misread}
        if not misread & _DECISIVE_FIELDS:
            found += [m for m in rules.mistakes(resource) if _section(m[0]) not in misread]
        for field, message in found:
            self.report.add(declared.mistake(field, message))
        if self._is_first(declared, title) and not found and not misread:
            self._declared.append(declared)

    def _is_first(self, declared: Declared, title: str) -> bool:
        first = self._places.get(title)
        if first:
            message = f"already declared at {first}; remove one, or rename it"
            self.report.add(sentence(declared.source, declared.line, title, "", message))
        else:
            self._places[title] = f"{declared.source}:{declared.line}"
        return not first


def _section(field: str) -> str:
    """The field directly under `spec` that holds this one."""
    return field.removeprefix("spec.").partition(".")[0].partition("[")[0]


def _title(node: Fields) -> str:
    """As `Resource.title`, from whatever is there."""
    written = text_of(node, "kind")
    kind = _KINDS[written.lower()].__name__ if written.lower() in _KINDS else written
    metadata = node.fields.get("metadata")
    name, namespace = text_of(metadata, "name"), text_of(metadata, "namespace")
    if not name:
        return shortened(kind)
    key = Key(shortened(namespace) or DEFAULT_NAMESPACE, shortened(name))
    return f'{shortened(kind) or "Resource"} "{key}"'


def _header_mistakes(node: Fields) -> Iterator[tuple[str, str]]:
    version, kind = text_of(node, "apiVersion"), text_of(node, "kind")
    if not version:
        yield "apiVersion", f"this field is required; add apiVersion: {API_VERSION}"
    elif version.lower() != API_VERSION:
        yield "apiVersion", f"unknown version {quoted(version)}; write {API_VERSION}"
    if not kind:
        yield "kind", f"this field is required; add kind: {ANY_KIND}"
    elif kind.lower() not in _KINDS:
        yield "kind", f"unknown kind {quoted(kind)}; {choose_from(kind, (*KIND_NAMES, 'List'))}"
