"""The operations on stateful seats and their snapshots."""

import asyncio
import logging

from aiohttp import web

from hotseat.api import changes, purging, queries
from hotseat.api.control_plane import ControlPlane
from hotseat.api.listing import FILTERS
from hotseat.api.operations import PREFIX, Operation, respond
from hotseat.api.snapshot_listing import distinct_states
from hotseat.model.errors import HotseatError, InvalidInput, NotFound
from hotseat.model.functions import FunctionSpec
from hotseat.model.keys import SeatKey
from hotseat.model.problems import ErrorCode, Problem
from hotseat.model.reports import Confirmed, Imported, Purged, SnapshotReport
from hotseat.model.text import quoted
from hotseat.snapshots.history import History
from hotseat.snapshots.snapshot import files_of

TAR = "application/x-tar"

_SILENCE_SECONDS = 300

log = logging.getLogger(__name__)


async def _hibernate(plane: ControlPlane, request: web.Request) -> web.Response:
    return respond(Confirmed(tag=await plane.live.hibernate(queries.seat_of(request))))


async def _wake(plane: ControlPlane, request: web.Request) -> web.Response:
    seat = queries.seat_of(request)
    seconds = queries.seconds(request, "for", "0s")
    _admitting(plane, seat)
    await plane.live.wake(seat, seconds)
    return respond({})


async def _fork(plane: ControlPlane, request: web.Request) -> web.Response:
    seat, tenant = queries.seat_of(request), queries.tenant_of(request, "to")
    if tenant in (None, seat.tenant):
        raise InvalidInput("name another tenant to fork to")
    assert tenant is not None
    _admitting(plane, SeatKey(seat.function, tenant))
    return respond(Confirmed(tag=await plane.live.fork(seat, tenant)))


async def _list(plane: ControlPlane, request: web.Request) -> web.Response:
    history = await _history(plane, queries.seat_of(request))
    return respond({"items": await distinct_states(history) if history else []})


async def _restore(plane: ControlPlane, request: web.Request) -> web.Response:
    seat = queries.seat_of(request)
    if not request.query.get("tag"):
        raise InvalidInput("name the snapshot's tag")
    return respond(Confirmed(tag=await plane.live.restore(seat, request.query["tag"])))


async def _purge(plane: ControlPlane, request: web.Request) -> web.Response:
    if "tenant" in request.query:
        raise InvalidInput(f"this removes every tenant's snapshots; for one, DELETE {PREFIX}/seats")
    cursor = request.query.get("cursor") or None
    return respond(await purging.purge_some(plane, queries.function_of(request), cursor))


async def _export(plane: ControlPlane, request: web.Request) -> web.StreamResponse:
    from hotseat.snapshots.workspace import export_tar

    seat, tag = queries.seat_of(request), request.query.get("tag")
    history = await _history(plane, seat)
    snapshot = await (history.get(tag) if tag else history.latest()) if history else None
    if history is None or snapshot is None or not snapshot.layers:
        raise NotFound(f"{_name(seat)} has no snapshot; if it is awake, hibernate it first")
    response = web.StreamResponse(headers={"Content-Type": TAR, "X-Hotseat-Snapshot": snapshot.tag})

    async def write(data: bytes) -> None:
        async with asyncio.timeout(_SILENCE_SECONDS):
            await response.prepare(request)
            await response.write(data)

    try:
        await export_tar(files_of(snapshot.layers), history.blobs, write)
    except HotseatError as error:
        if not response.prepared:
            raise
        # The status has gone. Only a body that lacks its last chunk can still tell the caller.
        if request.transport is not None:
            log.warning("the export of %s was cut short: %s", _name(seat), error)
            request.transport.abort()
    return response


async def _import(plane: ControlPlane, request: web.Request) -> web.Response:
    from hotseat.snapshots.workspace.importing import import_tar

    seat, replace = queries.seat_of(request), queries.flag(request, "replace")
    spec = _admitting(plane, seat)
    if not spec.stateful:
        raise InvalidInput(f'function "{seat.function}" keeps no state; give it "state: workspace"')
    history = await plane.vault.history(seat)
    # Only to spare the upload. What counts is the controller's check, under the seat's lock.
    if not replace and (seat in plane.store.tenures() or await history.has_state()):
        raise Problem(
            ErrorCode.CONFLICT,
            f"{_name(seat)} has state; with --replace, that becomes an older snapshot",
        )

    async def read() -> bytes:
        try:
            async with asyncio.timeout(_SILENCE_SECONDS):
                return await request.content.readany()
        except (TimeoutError, ConnectionError, web.RequestPayloadError):
            raise InvalidInput("the request's body did not arrive whole") from None

    saved = await import_tar(read, history.blobs, max_bytes=int(spec.snapshots.max_size.amount))
    tag = await plane.live.import_layers(seat, saved.layers, saved.workspace_bytes, replace=replace)
    return respond(
        Imported(tag=tag, entries=saved.files, workspace_bytes=saved.workspace_bytes, top=saved.top)
    )


async def _history(plane: ControlPlane, seat: SeatKey) -> History | None:
    """Merely looking must not make an installation take up a store, or need one."""
    function = plane.live.functions.get(seat.function)
    if (function and function.spec.stateful) or await plane.vault.in_use():
        return await plane.vault.history(seat)
    return None


def _admitting(plane: ControlPlane, seat: SeatKey) -> FunctionSpec:
    """For a seat that may be new: no request could reach one that its function does not take."""
    spec = changes.require_function(plane, seat.function).spec
    if not spec.tenants.admits(seat.tenant):
        raise InvalidInput(
            f'function "{seat.function}" takes only tenants that match {spec.tenants.pattern}'
        )
    return spec


def _name(seat: SeatKey) -> str:
    return f'tenant {quoted(seat.tenant)} of function "{seat.function}"'


_SEAT = ("function", "tenant")

SLEEP_OPERATIONS = (
    Operation(
        "POST",
        f"{PREFIX}/seats/hibernate",
        "Save a seat and stop its instance, until its next request",
        _hibernate,
        FILTERS,
        answer=Confirmed,
        required=_SEAT,
    ),
    Operation(
        "POST",
        f"{PREFIX}/seats/wake",
        "Wake a seat, and keep it awake `for` a duration",
        _wake,
        (*FILTERS, "for"),
        required=_SEAT,
    ),
    Operation(
        "POST",
        f"{PREFIX}/seats/fork",
        "Give a new tenant a copy of a seat's state",
        _fork,
        (*FILTERS, "to"),
        answer=Confirmed,
        required=(*_SEAT, "to"),
    ),
    Operation(
        "GET",
        f"{PREFIX}/snapshots",
        "List a seat's distinct states, newest first",
        _list,
        FILTERS,
        items=SnapshotReport,
        required=_SEAT,
    ),
    Operation(
        "POST",
        f"{PREFIX}/snapshots/restore",
        "Make an older state the newest",
        _restore,
        (*FILTERS, "tag"),
        answer=Confirmed,
        required=(*_SEAT, "tag"),
    ),
    Operation(
        "GET",
        f"{PREFIX}/snapshots/export",
        "A snapshot as a tar archive; by default the newest",
        _export,
        (*FILTERS, "tag"),
        gives=TAR,
        confidential=True,
        required=_SEAT,
    ),
    Operation(
        "POST",
        f"{PREFIX}/snapshots/import",
        "Make an uncompressed tar archive a seat's state",
        _import,
        (*FILTERS, "replace"),
        answer=Imported,
        takes=TAR,
        required=_SEAT,
    ),
    Operation(
        "DELETE",
        f"{PREFIX}/snapshots",
        "Delete some seats of a function that is gone; repeat while the answer has a `cursor`",
        _purge,
        ("namespace", "function", "cursor"),
        answer=Purged,
        required=("function",),
    ),
)
