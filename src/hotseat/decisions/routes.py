"""Which route a request takes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple
from urllib.parse import unquote, unquote_to_bytes

from hotseat.model.functions import Route
from hotseat.model.keys import Key
from hotseat.model.path_templates import PathTemplate, path_template

_TENANT = b"{tenant}"
_ANY_HOST = b""
_EXACT = b"/"  # Below a host, the exact paths are under this, which no segment can be.
# A variable may be passed on in a header.
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f]")


class Entry(NamedTuple):
    """Of two entries for one host, prefix and method, the one that sorts first wins."""

    created_at: datetime
    function: Key
    methods: frozenset[bytes]
    strip_prefix: bool
    tenant: bytes | None
    path: PathTemplate | None = None


class Match(NamedTuple):
    """`prefix` is the part of the path that matched, as it was sent."""

    entry: Entry
    tenant: bytes | None
    prefix: bytes
    variables: tuple[tuple[bytes, bytes], ...] = ()


@dataclass(slots=True)
class _Node:
    """One segment of a prefix, or of an exact path before its first variable."""

    entries: list[Entry] = field(default_factory=list)
    children: dict[bytes, "_Node"] = field(default_factory=dict)


class RouteTable:
    """An exact host beats a `{tenant}` one, an exact path a prefix, a path without variables one
    with them, a longer prefix a shorter, a literal segment a `{tenant}` one, and the older
    function the younger."""

    def __init__(self) -> None:
        self._hosts = _Node()
        self._routes: dict[Key, tuple[Route, ...]] = {}
        self.has_hosts = False

    def put(self, function: Key, created_at: datetime, routes: tuple[Route, ...]) -> None:
        self.remove(function)
        self._routes[function] = routes
        for route in routes:
            node = self._hosts
            for step in _steps(route):
                node = node.children.setdefault(step, _Node())
            tenant = route.tenant.encode() if route.tenant else None
            path = path_template(route.path) if route.path else None
            node.entries.append(
                Entry(created_at, function, _methods(route), route.strip_prefix, tenant, path)
            )
            node.entries.sort(key=lambda entry: entry[:2])
        self._note_hosts()

    def remove(self, function: Key) -> None:
        for route in self._routes.pop(function, ()):
            _prune(self._hosts, _steps(route), function)
        self._note_hosts()

    def _note_hosts(self) -> None:
        self.has_hosts = len(self._hosts.children) > (_ANY_HOST in self._hosts.children)

    def for_host(self, host: bytes, path: bytes) -> list[Match] | None:
        """The matches among routes that name this host, best first; None if no route names it."""
        name = host.lower()
        if not name.endswith(b"]"):
            name = name.rpartition(b":")[0] if b":" in name else name
        name = name.removesuffix(b".")
        roots = self._hosts.children
        if name and name in roots:
            return _matches(roots[name], path, None)
        if len(name) > 253:
            return None
        labels = name.split(b".")
        for at, label in enumerate(labels):
            root = roots.get(b".".join((*labels[:at], _TENANT, *labels[at + 1 :])))
            if root and label:
                return _matches(root, path, label)
        return None

    def for_any_host(self, path: bytes) -> list[Match]:
        root = self._hosts.children.get(_ANY_HOST)
        return _matches(root, path, None) if root else []

    def rivals(self, function: Key) -> Iterator[tuple[Route, Key, bool]]:
        """Each route of this function that another also claims, that other, and if it wins."""
        for route in self._routes.get(function, ()):
            node = self._hosts
            for step in _steps(route):
                node = node.children[step]
            mine, ahead = _methods(route), True
            shape = path_template(route.path).shape if route.path else None
            for entry in node.entries:
                if shape != (entry.path.shape if entry.path else None):
                    continue
                if entry.function == function:
                    ahead = False
                elif not mine or not entry.methods or mine & entry.methods:
                    yield route, entry.function, ahead


def _steps(route: Route) -> list[bytes]:
    host = route.host.encode() if route.host else _ANY_HOST
    if route.path:
        literal, brace, _ = route.path.partition("{")
        return [host, _EXACT, *literal.encode().split(b"/")[1 : -1 if brace else None]]
    return [host, *route.prefix.rstrip("/").encode().split(b"/")[1:]]


def _methods(route: Route) -> frozenset[bytes]:
    methods = {method.encode() for method in route.methods}
    return frozenset(methods | {b"HEAD"} if b"GET" in methods else methods)


def _prune(node: _Node, steps: list[bytes], function: Key) -> None:
    if not steps:
        node.entries = [entry for entry in node.entries if entry.function != function]
    elif child := node.children.get(steps[0]):
        _prune(child, steps[1:], function)
        if not child.entries and not child.children:
            del node.children[steps[0]]


def _matches(root: _Node, path: bytes, tenant: bytes | None) -> list[Match]:
    matches: list[Match] = []
    level = [(root, tenant)]
    end = 0
    while level:
        matches[:0] = [
            Match(entry, entry.tenant or named, path[:end])
            for node, named in level
            for entry in node.entries
        ]
        if end >= len(path):
            break
        start, end = end + 1, path.find(b"/", end + 1)
        end = len(path) if end < 0 else end
        segment = path[start:end]
        parents, level = level, []
        for node, named in parents:
            if segment != _TENANT and segment in node.children:
                level.append((node.children[segment], named))
            if segment and _TENANT in node.children:
                level.append((node.children[_TENANT], unquote_to_bytes(segment)))
    if _EXACT in root.children:
        matches[:0] = _exact_matches(root.children[_EXACT], path, tenant)
    return matches


def _exact_matches(node: _Node, path: bytes, tenant: bytes | None) -> list[Match]:
    decoded = unquote(path.decode(errors="surrogateescape"), errors="surrogateescape")
    if _CONTROL_CHARACTER.search(decoded):
        return []
    entries = list(node.entries)
    for segment in _raw(decoded).split(b"/")[1:]:
        if segment not in node.children:
            break
        node = node.children[segment]
        entries += node.entries
    matches = []
    for entry in entries:
        if entry.path and (found := entry.path.match(decoded)) is not None:
            named = _raw(found["tenant"]) if "tenant" in found else tenant
            variables = tuple((name.encode(), _raw(value)) for name, value in found.items())
            matches.append(Match(entry, entry.tenant or named, path, variables))
    return sorted(matches, key=lambda match: (bool(match.variables), match.entry[:2]))


def _raw(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
