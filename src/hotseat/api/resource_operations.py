"""The operations on resources, instances, events, code and logs, and the server's probes."""

import asyncio
import functools
import re
from collections.abc import Iterable

from aiohttp import web

from hotseat import __version__
from hotseat.api import changes, queries
from hotseat.api.access import READ_ONLY
from hotseat.api.control_plane import ControlPlane
from hotseat.api.listing import FILTERS, Later, Row, page
from hotseat.api.operations import LIST_QUERY, PREFIX, Operation, list_operation, respond
from hotseat.api.seat_listing import list_seats
from hotseat.model import manifest
from hotseat.model.errors import InvalidInput, NotFound
from hotseat.model.functions import Function
from hotseat.model.groups import Group
from hotseat.model.hibernations import Hibernation
from hotseat.model.instances import Instance
from hotseat.model.keys import Key, SeatKey
from hotseat.model.pools import Pool
from hotseat.model.reports import (
    Applied,
    Event,
    InstanceReport,
    LogLine,
    SeatReport,
    ServerReport,
    StoredCode,
)
from hotseat.model.resources import KINDS, Resource
from hotseat.model.text import quoted
from hotseat.model.values import to_json

NDJSON = "application/x-ndjson"


async def _healthz(plane: ControlPlane, request: web.Request) -> web.Response:
    return web.Response(text="ok\n")


async def _readyz(plane: ControlPlane, request: web.Request) -> web.Response:
    if plane.is_ready():
        return web.Response(text="ok\n")
    return web.Response(status=503, text="not ready\n", headers={"Retry-After": "1"})


async def _metrics(plane: ControlPlane, request: web.Request) -> web.Response:
    headers = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
    return web.Response(body=await plane.live.metrics(), headers=headers)


async def _server(plane: ControlPlane, request: web.Request) -> web.Response:
    read_only = request[READ_ONLY]
    return respond(ServerReport(version=__version__, router=plane.router_url, read_only=read_only))


async def _pools(plane: ControlPlane) -> Iterable[Row]:
    return (
        Row(pool, key, key.namespace, text=key.name)
        for key, pool in plane.store.watch(Pool).items()
    )


async def _functions(plane: ControlPlane) -> Iterable[Row]:
    return (Row(function, key, *key) for key, function in plane.live.functions.items())


async def _hibernations(plane: ControlPlane) -> Iterable[Row]:
    return (
        Row(each, key, key.namespace, each.spec.seat.function, each.spec.seat.tenant, key.name)
        for key, each in plane.store.watch(Hibernation).items()
    )


async def _seats(plane: ControlPlane, request: web.Request) -> web.Response:
    return respond(await list_seats(plane, request.query))


async def _instances(plane: ControlPlane) -> Iterable[Row]:
    def row(instance: Instance) -> Row:
        key, seat, item = instance.key, instance.seat, Later(plane.live.instance_report, instance)
        function, tenant = (seat.function.name, seat.tenant) if seat else (None, None)
        return Row(item, key, key.namespace, function, tenant, key.name)

    await plane.live.refresh()
    return (row(instance) for instance in plane.backend.watch().values() if not instance.ended)


async def _events(plane: ControlPlane, request: web.Request) -> web.Response:
    namespace, function, tenant = map(request.query.get, ("namespace", "function", "tenant"))
    seat = SeatKey(Key(namespace, function), tenant) if namespace and function and tenant else None
    rows = (
        Row(event, (f"{number:020}",), event.namespace, event.function, event.tenant, _words(event))
        for number, event in await plane.store.events(seat)
    )
    return respond(page(rows, request.query))


def _words(event: Event) -> str:
    return "\n".join(filter(None, (event.reason, event.message, event.pool, event.group)))


async def _groups(plane: ControlPlane) -> Iterable[Row]:
    return (
        Row(group, key, key.namespace, group.spec.agent.function, text=key.name)
        for key, group in plane.store.watch(Group).items()
    )


def _find(kind: type[Resource], plane: ControlPlane, request: web.Request) -> Resource:
    key = Key(request.match_info["namespace"], request.match_info["name"])
    if kind is Function:
        return changes.require_function(plane, key)
    return changes.require(plane.store, kind, key)


async def _get(kind: type[Resource], plane: ControlPlane, request: web.Request) -> web.Response:
    return respond(_find(kind, plane, request))


async def _delete(kind: type[Resource], plane: ControlPlane, request: web.Request) -> web.Response:
    resource = _find(kind, plane, request)
    await plane.store.delete(resource)
    left = changes.stored(plane.store, kind, resource.key)
    return respond(left if left and left.metadata.uid == resource.metadata.uid else resource)


async def _restart(kind: type[Resource], plane: ControlPlane, request: web.Request) -> web.Response:
    await changes.restart(plane.store, _find(kind, plane, request))
    return await _get(kind, plane, request)


async def _apply(plane: ControlPlane, request: web.Request) -> web.Response:
    data = bytearray()
    # The reader refuses what is past its limit, by name.
    while len(data) <= manifest.MAX_MANIFEST_BYTES and (piece := await request.content.readany()):
        data += piece
    declared = await asyncio.to_thread(manifest.read, bytes(data), "<request>", None)
    if not declared:
        raise InvalidInput(f"the body has no {manifest.ANY_KIND}; send a manifest")
    return respond({"items": await changes.apply(plane.store, [d.resource for d in declared])})


def _sha256(request: web.Request) -> str:
    sha256 = request.match_info["sha256"]
    if not re.fullmatch(r"[0-9a-f]{64}", sha256):
        raise InvalidInput(f"{quoted(sha256)} is not a sha256; write 64 lower-case hex digits")
    return sha256


async def _has_code(plane: ControlPlane, request: web.Request) -> web.Response:
    stored = await plane.code.find(_sha256(request))
    if stored is None:
        raise NotFound("no code has that sha256; upload it")
    return respond(stored)


async def _put_code(plane: ControlPlane, request: web.Request) -> web.Response:
    return respond(await plane.code.store(_sha256(request), request.content.iter_any()))


async def _delete_seat(plane: ControlPlane, request: web.Request) -> web.Response:
    function, tenant = seat = queries.seat_of(request)
    if not await plane.live.delete_seat(seat):
        raise NotFound(f'function "{function}" has no seat for {quoted(tenant)}')
    return respond({})


async def _logs(plane: ControlPlane, request: web.Request) -> web.StreamResponse:
    function, tenant = queries.function_of(request), queries.tenant_of(request)
    follow = queries.flag(request, "follow")
    response = web.StreamResponse(headers={"Content-Type": NDJSON})
    await response.prepare(request)
    async for lines in plane.backend.logs(function, tenant, follow=follow):
        if request.transport is None or request.transport.is_closing():
            break
        try:
            await response.write(b"".join(to_json(line) + b"\n" for line in lines))
        except ConnectionError:
            break
    return response


def _for_kind(kind: type[Resource]) -> Iterable[Operation]:
    path, noun = f"{PREFIX}/{kind.plural}/{{namespace}}/{{name}}", kind.__name__.lower()
    changing = [
        ("DELETE", "", f"Delete a {noun}; its instances drain", _delete),
        ("POST", "/restart", f"Replace a {noun}'s instances", _restart),
    ]
    if kind is Hibernation:
        changing = [("DELETE", "", f"Delete a {noun}, as its deletionPolicy says", _delete)]
    elif kind is Group:
        changing = [("DELETE", "", f"Delete a {noun}, as its snapshotPolicy says", _delete)]
    for method, suffix, summary, handler in (("GET", "", f"Read a {noun}", _get), *changing):
        bound = functools.partial(handler, kind)
        yield Operation(method, path + suffix, summary, bound, answer=kind)


_CODE = f"{PREFIX}/code/{{sha256}}"
_TEXT = "text/plain"

RESOURCE_OPERATIONS = (
    Operation("GET", "/healthz", "Whether the server runs", _healthz, gives=_TEXT, open=True),
    Operation("GET", "/readyz", "Whether it serves its files", _readyz, gives=_TEXT, open=True),
    Operation("GET", "/metrics", "Prometheus metrics", _metrics, gives=_TEXT, open=True),
    Operation("GET", f"{PREFIX}/server", "Describe the server", _server, answer=ServerReport),
    list_operation("pools", Pool, _pools),
    list_operation("functions", Function, _functions),
    Operation(
        "GET",
        f"{PREFIX}/seats",
        "List seats, awake and sleeping",
        _seats,
        (*LIST_QUERY, "phase"),
        items=SeatReport,
    ),
    list_operation("instances", InstanceReport, _instances),
    Operation(
        "GET", f"{PREFIX}/events", "List events", _events, (*LIST_QUERY, "order"), items=Event
    ),
    list_operation("groups", Group, _groups),
    list_operation("hibernations", Hibernation, _hibernations),
    *(operation for kind in KINDS for operation in _for_kind(kind)),
    Operation(
        "POST",
        f"{PREFIX}/apply",
        "Apply a manifest in YAML or JSON, whole or not at all",
        _apply,
        items=Applied,
        takes="application/yaml",
    ),
    Operation("GET", _CODE, "Whether this code was uploaded", _has_code, answer=StoredCode),
    Operation("PUT", _CODE, "Upload code", _put_code, answer=StoredCode, takes="application/x-tar"),
    Operation(
        "DELETE",
        f"{PREFIX}/seats",
        "Drain a seat's instances, and remove its snapshots",
        _delete_seat,
        FILTERS,
        required=("function", "tenant"),
    ),
    Operation(
        "GET",
        f"{PREFIX}/logs",
        "What a function's instances printed, a line of JSON for each line",
        _logs,
        (*FILTERS, "follow"),
        answer=LogLine,
        gives=NDJSON,
        required=("function",),
    ),
)
