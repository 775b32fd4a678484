"""Telling manifests from the other YAML and JSON files of a project's folder.

A manifest that is skipped has its resources deleted, so doubt counts as a manifest.
"""

import re

from hotseat.model.declared import API_VERSION
from hotseat.model.manifest.documents import KIND_NAMES
from hotseat.model.manifest.nodes import Fields, Items, Node, Text, text_of
from hotseat.model.manifest.report import closest

_GROUP = API_VERSION.partition("/")[0]
_KINDS = (*KIND_NAMES, *(f"{name}List" for name in KIND_NAMES))
_VERSION = re.compile(r"(?:(?P<group>[-\w.]+)/)?v?[0-9][-\w.]*")
_ANY_SIGN = re.compile(r"""hotseat\.dev|(?:api_?version|kind|spec)["']?\s*:""", re.IGNORECASE)
_HEADER = re.compile(r"""\b(api_?version|kind)\b["' \t:=]*([-\w./]*)""", re.IGNORECASE)


def could_be_manifest(data: bytes) -> bool:
    """False for most other files, which saves parsing a large lock file at every change."""
    return bool(_ANY_SIGN.search(_ascii(data)))


def resembles_manifest(data: bytes) -> bool:
    """The judgement on a file that cannot be parsed."""
    text = _ascii(data)
    found = {(key.lower() == "kind", value) for key, value in _HEADER.findall(text)[:1000]}
    return f"{_GROUP}/v" in text.lower() or any(
        _is_our_kind(value) if is_kind else _is_our_group(value) for is_kind, value in found
    )


def holds_resource(node: Node) -> bool:
    """Whether any part of a parsed document was meant for Hotseat."""
    if isinstance(node, Text):
        return _GROUP in node.value.lower() and "apiversion" in node.value.lower()
    if isinstance(node, Items):
        return any(holds_resource(item) for item in node.items)
    if "items" in node.fields and holds_resource(node.fields["items"]):
        return True
    if text_of(node, "kind").lower() != "list" and _is_resource(node):
        return True
    return _wraps_resource(node)


def _wraps_resource(node: Node) -> bool:
    """A whole resource under a stray key. A mere reference to one has no metadata."""
    if isinstance(node, Text):
        return False
    if isinstance(node, Items):
        return any(map(_wraps_resource, node.items))
    if text_of(node, "apiVersion").lower() == API_VERSION and "metadata" in node.fields:
        return True
    return any(map(_wraps_resource, node.fields.values()))


def _is_resource(node: Fields) -> bool:
    if any(text_of(node, key).lower().startswith(f"{_GROUP}/v") for key in node.fields):
        return True
    version, kind = _loosely(node, "apiVersion"), _loosely(node, "kind")
    if version is None:
        return _is_our_kind(kind) if kind else {"metadata", "spec"} <= node.fields.keys()
    if _is_our_group(version):
        return True
    parsed = _VERSION.fullmatch(version)
    if not parsed:
        return not version or not kind or _is_our_kind(kind)
    # Other projects have a Function too, each under a domain of its own.
    return "." not in (parsed["group"] or "") and _is_our_kind(kind or "")


def _loosely(node: Fields, key: str) -> str | None:
    """The text under this key, or under a misspelling of it."""
    written = key if key in node.fields else closest(key, list(node.fields)[:50], 0.75)
    # Many files have a `version`, which is near enough to pass for a slip.
    if written is None or written.lower().strip("_$") == "version":
        return None
    return text_of(node, written)


def _is_our_group(version: str) -> bool:
    group = version.partition("/")[0]
    return "hotseat" in version.lower() or bool(closest(group, (_GROUP, "hotseat"), 0.75))


def _is_our_kind(kind: str) -> bool:
    return bool(closest(kind, _KINDS, 0.75))


def _ascii(data: bytes) -> str:
    """The file's ASCII text, whatever its encoding and even if that is broken."""
    return data.replace(b"\0", b"").decode("ascii", "replace")
