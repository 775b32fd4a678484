"""JSON patches."""

from collections.abc import Mapping
from typing import Any

from hotseat.backends.kubernetes.objects import Object

Patch = list[dict[str, Any]]


def annotation(name: str) -> str:
    """Its path in a patch."""
    return f"/metadata/annotations/{name.replace('/', '~1')}"


def if_unchanged(basis: Object, changes: Mapping[str, object]) -> Patch:
    """Setting the version makes the server demand it, and answer 409 where a test gives 422."""
    changes = {"/metadata/resourceVersion": basis.metadata.resource_version, **changes}
    return [{"op": "add", "path": path, "value": value} for path, value in changes.items()]
