"""The two admin tokens, and what the read-only one is not shown."""

import hmac
from typing import Any, NamedTuple

import msgspec
from aiohttp import web

from hotseat.model.problems import ErrorCode, Problem
from hotseat.model.redaction import HIDDEN

READ_ONLY = web.RequestKey("read_only", bool)


class AdminTokens(NamedTuple):
    full: str
    read_only: str | None = None

    def is_read_only(self, request: web.Request) -> bool:
        """Raises Problem for a request that has neither."""
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        full, read_only = (_matches(given.strip(), token) for token in self)
        if scheme.lower() != "bearer" or not (full or read_only):
            raise Problem(
                ErrorCode.UNAUTHENTICATED,
                'the admin token is missing or wrong; send "Authorization: Bearer" with '
                'HOTSEAT_TOKEN as "hotseat up" had it, or else with the file "token" in its '
                "state folder",
                headers={"WWW-Authenticate": "Bearer"},
            )
        return read_only


def _matches(given: str, token: str | None) -> bool:
    return token is not None and hmac.compare_digest(
        given.encode(errors="surrogateescape"), token.encode(errors="surrogateescape")
    )


def without_secrets(body: bytes) -> bytes:
    """A resource or a list of them, less each value in which people put credentials."""
    answer = msgspec.json.decode(body)
    for resource in answer.get("items", [answer]):
        # kubectl keeps a copy of the whole manifest in one.
        _hide_values(resource["metadata"], "annotations")
        status = resource.get("status", {})
        older = [version["program"] for version in status.get("versions", ())]
        for spec in (resource.get("spec"), (status.get("lastGood") or {}).get("spec"), *older):
            _hide_in_spec(spec or {})
    return msgspec.json.encode(answer)


def _hide_in_spec(spec: dict[str, Any]) -> None:
    _hide_values(spec, "env")
    if spec.get("podTemplate"):
        spec["podTemplate"] = {}
    code = spec.get("code") or {}
    code.update({name: HIDDEN for name in ("inline", "url") if code.get(name)})


def _hide_values(owner: dict[str, Any], name: str) -> None:
    if owner.get(name):
        owner[name] = dict.fromkeys(owner[name], HIDDEN)
