"""The operations that show the whole installation at a glance."""

import functools
from collections.abc import Iterable

from aiohttp import web

from hotseat.api import changes, queries
from hotseat.api.control_plane import ControlPlane
from hotseat.api.listing import Later, Row
from hotseat.api.operations import PREFIX, Operation, list_operation, respond
from hotseat.model.functions import Function
from hotseat.model.overview import (
    Activity,
    ControllerReport,
    Finding,
    Overview,
    PoolLoad,
    RouterReport,
    Sample,
    Severity,
)
from hotseat.model.pools import Pool


async def _overview(plane: ControlPlane, request: web.Request) -> web.Response:
    return respond(plane.live.outlook.overview())


async def _history(plane: ControlPlane, request: web.Request) -> web.Response:
    function = queries.function_of(request) if "function" in request.query else None
    if function:
        changes.require(plane.store, Function, function)
    return respond({"items": plane.live.outlook.history(function)})


async def _controllers(plane: ControlPlane) -> Iterable[Row]:
    return (Row(c, (c.name,), None, text=c.name) for c in plane.live.outlook.controllers())


async def _routers(plane: ControlPlane) -> Iterable[Row]:
    return (Row(r, (r.name, r.controller), None, text=r.name) for r in plane.live.outlook.routers())


async def _pool_loads(plane: ControlPlane) -> Iterable[Row]:
    later = functools.partial(Later, plane.live.outlook.pool_load)
    return (Row(later(key), key, key.namespace, text=key.name) for key in plane.store.watch(Pool))


async def _activity(plane: ControlPlane) -> Iterable[Row]:
    later = functools.partial(Later, plane.live.outlook.activity)
    return (Row(later(key), key, *key) for key in plane.live.functions)


async def _findings(plane: ControlPlane) -> Iterable[Row]:
    def place(finding: Finding) -> tuple[str, ...]:
        rank = "0" if finding.severity is Severity.PROBLEM else "1"
        about = finding.namespace, finding.function, finding.pool
        return rank, *(name or "" for name in about), finding.code

    return (
        Row(f, place(f), f.namespace, f.function, text=f.summary)
        for f in plane.live.outlook.findings()
    )


OVERVIEW_OPERATIONS = (
    Operation("GET", f"{PREFIX}/overview", "Count what there is", _overview, answer=Overview),
    list_operation("findings", Finding, _findings, "List what is wrong, each with cause and cure"),
    list_operation("controllers", ControllerReport, _controllers),
    list_operation("routers", RouterReport, _routers),
    list_operation("pool-loads", PoolLoad, _pool_loads, "List how full each pool is"),
    list_operation("activity", Activity, _activity, "List each function's last ten minutes"),
    Operation(
        "GET",
        f"{PREFIX}/history",
        "Requests and idle time over the last hour, or one function's over ten minutes",
        _history,
        ("namespace", "function"),
        items=Sample,
    ),
)
