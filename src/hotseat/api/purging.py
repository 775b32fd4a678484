"""Removing the snapshots of a function that is gone, a few seats at a time."""

import asyncio
import contextlib

from hotseat.api.control_plane import ControlPlane
from hotseat.model.functions import Function
from hotseat.model.keys import Key, SeatKey
from hotseat.model.problems import ErrorCode, Problem
from hotseat.model.reports import Purged
from hotseat.snapshots import sleepers
from hotseat.snapshots.together import each

_SEATS_AT_ONCE = 64
# Another controller may have deleted the function a moment ago.
_CACHE_SECONDS = 2
_POLL_SECONDS = 0.05
_FROM_THE_START = "start"


async def purge_some(plane: ControlPlane, function: Key, cursor: str | None) -> Purged:
    """Nothing is kept between calls, so a purge that was cut short is simply begun again."""
    await _require_gone(plane, function)
    if not await plane.vault.in_use():
        return Purged(seats=0)
    seats: list[SeatKey] = []
    if cursor is None:
        # Those that are still awake first, or they would be saved behind the cursor.
        seats = [seat for seat in plane.store.tenures() if seat.function == function]
        cursor = _FROM_THE_START
    if not seats:
        store = await plane.vault.store(function.namespace)
        after = None if cursor == _FROM_THE_START else cursor
        found, cursor = await sleepers.sleepers(store, *function, after=after, limit=_SEATS_AT_ONCE)
        seats = [sleeper.seat for sleeper in found]

    async def delete(seat: SeatKey) -> bool:
        await _require_gone(plane, function)
        return await plane.live.delete_seat(seat)

    return Purged(seats=sum(await each(delete, seats)), cursor=cursor)


async def _require_gone(plane: ControlPlane, function: Key) -> None:
    functions = plane.store.watch(Function)
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_CACHE_SECONDS):
            while function in functions:
                await asyncio.sleep(_POLL_SECONDS)
    if function in functions:
        raise Problem(
            ErrorCode.CONFLICT,
            f'function "{function}" exists, so its snapshots stay; delete it first',
        )
