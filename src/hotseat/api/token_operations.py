"""Issuing callers' tokens."""

from datetime import timedelta

from aiohttp import web

from hotseat.api import changes, queries
from hotseat.api.control_plane import ControlPlane
from hotseat.api.listing import FILTERS
from hotseat.api.operations import PREFIX, Operation, respond
from hotseat.model.errors import InvalidInput
from hotseat.model.functions import Auth
from hotseat.model.pools import Pool
from hotseat.model.reports import IssuedToken
from hotseat.model.text import quoted
from hotseat.model.values import now
from hotseat.wire.passes import PORT_PATH

_MAX_TTL_SECONDS = 366 * 86400


async def _issue(plane: ControlPlane, request: web.Request) -> web.Response:
    seat, seconds, port = queries.seat_of(request), _ttl_seconds(request), _port(request)
    function = changes.require_function(plane, seat.function)
    if function.spec.auth is not Auth.TOKEN:
        raise InvalidInput(f'{function.title} takes no tokens; give it "auth: token"')
    if not function.spec.tenants.admits(seat.tenant):
        raise InvalidInput(f"tenant {quoted(seat.tenant)} does not match tenants.pattern")
    pool = plane.store.watch(Pool).get(function.pool)
    if port and not (pool and pool.sandboxes):
        raise InvalidInput(f"{function.title} is no sandbox, and has no ports; leave out port")
    expires_at = now() + timedelta(seconds=seconds)
    token = plane.live.issue_token(seat, expires_at, port)
    path = f"{PORT_PATH}{token}/" if port else None
    return respond(IssuedToken(token=token, expires_at=expires_at, path=path))


def _ttl_seconds(request: web.Request) -> float:
    seconds = queries.seconds(request, "ttl", "1h")
    if not 0 < seconds <= _MAX_TTL_SECONDS:
        raise InvalidInput("ttl must be longer than 0, and at most 366d")
    return seconds


def _port(request: web.Request) -> int:
    text = request.query.get("port")
    if text is None:
        return 0
    if not (text.isascii() and text.isdecimal() and len(text) <= 5 and 0 < int(text) < 65536):
        raise InvalidInput(f"port {quoted(text)} is not a number from 1 to 65535")
    return int(text)


TOKEN_OPERATIONS = (
    Operation(
        "POST",
        f"{PREFIX}/tokens",
        "Issue a caller's token for a seat, by default for 1h",
        _issue,
        (*FILTERS, "ttl", "port"),
        answer=IssuedToken,
        required=("function", "tenant"),
    ),
)
