"""The OpenAPI document, made from the operations and the model's types."""

import re
from collections.abc import Sequence
from typing import Any

from hotseat import __version__
from hotseat.api.listing import ORDERS
from hotseat.api.operations import Operation
from hotseat.api.schemas import Schemas
from hotseat.model.keys import NAME_PATTERN
from hotseat.model.problems import CONTENT_TYPE, ErrorCode
from hotseat.model.reports import SeatPhase, SeatReport

_NAME = {"type": "string", "pattern": f"^{NAME_PATTERN.strip('^$')}$"}
_TENANT = {"type": "string", "minLength": 1, "maxLength": 253}
_DURATION = {"type": "string", "description": "Such as 90s or 1h30m, or a number of seconds."}
_BYTES = {"type": "string", "format": "binary"}
_PARAMETERS: dict[str, dict[str, Any]] = {
    "namespace": _NAME,
    "function": _NAME,
    "name": _NAME,
    "sha256": {"type": "string", "pattern": "^[0-9a-f]{64}$"},
    "tenant": _TENANT,
    "to": _TENANT,
    "ttl": _DURATION,
    "for": _DURATION,
    "limit": {"type": "integer", "minimum": 1, "maximum": 999_999_999},
    "port": {"type": "integer", "minimum": 1, "maximum": 65535},
    "follow": {"type": "boolean"},
    "replace": {"type": "boolean"},
    "order": {"type": "string", "enum": list(ORDERS)},
    "phase": {"type": "string", "enum": list(SeatPhase)},
}
_PROBLEM = {
    "type": "object",
    "required": ["status", "code", "detail"],
    "properties": {
        "title": {"type": "string"},
        "status": {"type": "integer"},
        "code": {"enum": list(ErrorCode)},
        "detail": {"type": "string"},
    },
}


def document(operations: Sequence[Operation]) -> dict[str, Any]:
    schemas = Schemas()
    paths: dict[str, dict[str, Any]] = {}
    for operation in operations:
        paths.setdefault(operation.path, {})[operation.method.lower()] = _describe(
            operation, schemas
        )
    return {
        "openapi": "3.1.0",
        "info": {"title": "Hotseat admin API", "version": __version__},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": schemas.components | {"Problem": _PROBLEM},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _describe(operation: Operation, schemas: Schemas) -> dict[str, Any]:
    text = {"type": "string"}
    answer = schemas.of(operation.answer) if operation.answer else {}
    if operation.items:
        items = {"type": "array", "items": schemas.of(operation.items)}
        answer = {"type": "object", "required": ["items"], "properties": {"items": items}}
        if "cursor" in operation.query:
            answer["properties"]["cursor"] = text | {"description": "Present if more follow."}
        if operation.items is SeatReport:
            why = "Present if sleeping seats are missing, and says why."
            answer["properties"]["partial"] = text | {"description": why}
    problem = {CONTENT_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    described: dict[str, Any] = {
        "summary": operation.summary,
        "parameters": [
            *(
                {"name": name, "in": "path", "required": True, "schema": _PARAMETERS[name]}
                for name in re.findall(r"{(\w+)}", operation.path)
            ),
            *(
                {
                    "name": name,
                    "in": "query",
                    "required": name in operation.required,
                    "schema": _PARAMETERS.get(name, text),
                }
                for name in operation.query
            ),
        ],
        "responses": {
            "200": {"description": "Done", "content": {operation.gives: {"schema": answer}}},
            "default": {"description": "Not done", "content": problem},
        },
    }
    if operation.takes:
        described["requestBody"] = {
            "required": True,
            "content": {operation.takes: {"schema": _BYTES}},
        }
    if not operation.for_readers:
        described["description"] = "The read-only token is refused."
    if operation.open:
        described["security"] = []
    if operation.path == "/readyz":
        described["responses"]["503"] = {"description": "Not ready", "content": {"text/plain": {}}}
    return described
