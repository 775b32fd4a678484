"""Having the server try what it depends on, for `hotseat doctor`."""

from aiohttp import web

from hotseat.api.control_plane import ControlPlane
from hotseat.api.operations import PREFIX, Operation, respond
from hotseat.model.checks import Check


async def _run(plane: ControlPlane, request: web.Request) -> web.Response:
    return respond({"items": await plane.examine()})


CHECK_OPERATIONS = (
    Operation(
        "POST",
        f"{PREFIX}/checks",
        "Try this server's permissions, registry, isolation and limits",
        _run,
        items=Check,
    ),
)
