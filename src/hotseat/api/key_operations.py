"""Showing how far a rotation of the signing keys has come."""

from aiohttp import web

from hotseat.api.control_plane import ControlPlane
from hotseat.api.operations import PREFIX, Operation, respond
from hotseat.model.reports import KeyReport


async def _keys(plane: ControlPlane, request: web.Request) -> web.Response:
    return respond({"items": await plane.signing_keys() if plane.signing_keys else []})


KEY_OPERATIONS = (
    Operation("GET", f"{PREFIX}/keys", "List signing keys, newest first", _keys, items=KeyReport),
)
