"""Serving the admin API: its token, and its errors."""

import contextlib
import logging
import socket
import ssl
from collections.abc import AsyncIterator

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from hotseat.api import openapi
from hotseat.api.access import READ_ONLY, AdminTokens, without_secrets
from hotseat.api.check_operations import CHECK_OPERATIONS
from hotseat.api.control_plane import ControlPlane
from hotseat.api.dashboard_files import serve_dashboard
from hotseat.api.group_operations import GROUP_OPERATIONS
from hotseat.api.key_operations import KEY_OPERATIONS
from hotseat.api.operations import PREFIX, Operation, respond
from hotseat.api.overview_operations import OVERVIEW_OPERATIONS
from hotseat.api.resource_operations import RESOURCE_OPERATIONS
from hotseat.api.sleep_operations import SLEEP_OPERATIONS
from hotseat.api.token_operations import TOKEN_OPERATIONS
from hotseat.backends.protocols import Conflict
from hotseat.model.errors import HotseatError, InvalidInput, NoCapacity, NotFound, StartFailed
from hotseat.model.problems import ErrorCode, Problem
from hotseat.model.resources import KINDS
from hotseat.snapshots.history import Fenced, SeatExists
from hotseat.snapshots.stores.protocol import SnapshotCorrupt, SnapshotUnavailable

_DOCUMENT_PATH = f"{PREFIX}/openapi.json"
_WRONG_PORT = "this is the admin API's port; call functions on the router's, 8080 by default"
# The first that fits.
_CODES: dict[type[HotseatError], ErrorCode] = {
    InvalidInput: ErrorCode.BAD_REQUEST,
    NotFound: ErrorCode.NOT_FOUND,
    Conflict: ErrorCode.CONFLICT,
    Fenced: ErrorCode.CONFLICT,
    SeatExists: ErrorCode.CONFLICT,
    NoCapacity: ErrorCode.NO_CAPACITY,
    StartFailed: ErrorCode.START_FAILED,
    SnapshotUnavailable: ErrorCode.SNAPSHOT_UNAVAILABLE,
    SnapshotCorrupt: ErrorCode.SNAPSHOT_CORRUPT,
}

log = logging.getLogger(__name__)


def _is_our_fault(record: logging.LogRecord) -> bool:
    """Anyone can send a malformed request; that must not fill the log with tracebacks."""
    error = record.exc_info[1] if record.exc_info else None
    return not isinstance(error, HttpProcessingError | web.RequestPayloadError)


log.addFilter(_is_our_fault)


async def _document(plane: ControlPlane, request: web.Request) -> web.Response:
    return respond(openapi.document(ALL_OPERATIONS))


ALL_OPERATIONS = (
    *RESOURCE_OPERATIONS,
    *SLEEP_OPERATIONS,
    *TOKEN_OPERATIONS,
    *KEY_OPERATIONS,
    *CHECK_OPERATIONS,
    *GROUP_OPERATIONS,
    *OVERVIEW_OPERATIONS,
    Operation("GET", _DOCUMENT_PATH, "Describe this API", _document),
)
_OPEN_PATHS = frozenset(operation.path for operation in ALL_OPERATIONS if operation.open)


@contextlib.asynccontextmanager
async def serve_api(
    plane: ControlPlane,
    token: str,
    listener: socket.socket,
    read_only_token: str | None = None,
    tls: ssl.SSLContext | None = None,
) -> AsyncIterator[None]:
    tokens = AdminTokens(token, read_only_token)

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            if request.path.startswith("/fn/"):
                raise Problem(ErrorCode.NOT_FOUND, _WRONG_PORT)
            if request.path not in _OPEN_PATHS:
                request[READ_ONLY] = tokens.is_read_only(request)
            return await handler(request)
        except Exception as error:
            problem = _as_problem(error)
            return web.Response(status=problem.status, headers=problem.headers, body=problem.body())

    app = web.Application(middlewares=[serve_dashboard, guard])
    app.add_routes(web.route(o.method, o.path, _bind(o, plane)) for o in ALL_OPERATIONS)
    runner = web.AppRunner(app, logger=log, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.SockSite(runner, listener, ssl_context=tls).start()
        yield
    finally:
        await runner.cleanup()


def _bind(operation: Operation, plane: ControlPlane) -> Handler:
    async def handle(request: web.Request) -> web.StreamResponse:
        if not request.get(READ_ONLY):
            return await operation.handler(plane, request)
        if not operation.for_readers:
            raise Problem(ErrorCode.FORBIDDEN, "this token is read-only; use the admin token")
        response = await operation.handler(plane, request)
        if (operation.answer or operation.items) in KINDS:
            assert isinstance(response, web.Response)
            assert isinstance(response.body, bytes)
            response.body = without_secrets(response.body)
        return response

    return handle


def _as_problem(error: Exception) -> Problem:
    match error:
        case Problem():
            return error
        case Conflict() if ";" not in str(error):  # It names no cure of its own.
            return Problem(ErrorCode.CONFLICT, f"{error}; try again")
        case HotseatError():
            codes = (code for kind, code in _CODES.items() if isinstance(error, kind))
            return Problem(next(codes, ErrorCode.INTERNAL), str(error))
        case web.HTTPMethodNotAllowed():
            allowed = error.headers["Allow"]
            return Problem(
                ErrorCode.METHOD_NOT_ALLOWED, f"use {allowed}", headers={"Allow": allowed}
            )
        case web.HTTPNotFound():
            return Problem(ErrorCode.NOT_FOUND, f"no such path; {_DOCUMENT_PATH} lists them")
        case ConnectionError() | web.RequestPayloadError():
            return Problem(ErrorCode.BAD_REQUEST, "the request's body did not arrive whole")
        case OSError():
            return Problem(ErrorCode.INTERNAL, str(error))
        case _:
            log.error("an admin request failed", exc_info=error)
            return Problem(ErrorCode.INTERNAL, "Hotseat failed; its log says how")
