"""Forking a group."""

import asyncio
import re

from aiohttp import web
from msgspec.structs import replace

from hotseat.api import changes
from hotseat.api.control_plane import ControlPlane
from hotseat.api.operations import PREFIX, Operation, respond
from hotseat.backends.protocols import Conflict
from hotseat.model.declared import Metadata
from hotseat.model.errors import HotseatError, InvalidInput, NotFound
from hotseat.model.groups import ForkState, Group
from hotseat.model.keys import NAME_PATTERN, Key
from hotseat.model.text import quoted

_POLL_SECONDS = 0.02
_WAIT_SECONDS = 1500


async def _fork(plane: ControlPlane, request: web.Request) -> web.Response:
    key, name = (
        Key(request.match_info["namespace"], request.match_info["name"]),
        request.query.get("to", ""),
    )
    source, groups = changes.require(plane.store, Group, key), plane.store.watch(Group)
    assert isinstance(source, Group)
    if not re.fullmatch(NAME_PATTERN, name):
        raise InvalidInput(f"{quoted(name)} is not a group's name; use a-z, 0-9 and -")
    if source.source or source.metadata.deletion_timestamp:
        raise Conflict(f"{source.title} is not whole; wait until it is, or fork another")
    metadata = Metadata(name=name, namespace=key.namespace, labels=source.metadata.labels)
    copy = Group(metadata=metadata, spec=replace(source.spec, fork_of=key.name))
    if copy.key in groups:
        raise Conflict(f"{copy.title} exists; delete it first, or choose another name")
    await plane.store.write([copy])
    try:
        async with asyncio.timeout(_WAIT_SECONDS):
            while (made := groups.get(copy.key)) and made.status.fork in (None, ForkState.COPYING):
                await asyncio.sleep(_POLL_SECONDS)
    except TimeoutError:
        raise HotseatError(f'{copy.title} is not copied yet; see "hotseat describe"') from None
    if made is None:
        raise NotFound(f"{copy.title} was deleted meanwhile")
    if made.status.fork is not ForkState.DONE:
        await plane.store.delete(made)
        cause = made.status.conditions[0].message
        raise Conflict(f"{source.title} is not forked, and goes on as it was; {cause}")
    return respond(made)


GROUP_OPERATIONS = (
    Operation(
        "POST",
        f"{PREFIX}/groups/{{namespace}}/{{name}}/fork",
        "Copy a group and the state of its members to a new one",
        _fork,
        ("to",),
        answer=Group,
        required=("to",),
    ),
)
