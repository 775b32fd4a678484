"""Reading and changing what is recorded of a stateful seat."""

import contextlib
import logging
from typing import Any

from msgspec.structs import replace

from hotseat.backends.protocols import Conflict
from hotseat.controller.world import World
from hotseat.model.errors import HotseatError
from hotseat.model.functions import Snapshots, State
from hotseat.model.instances import Instance
from hotseat.model.keys import Key, SeatKey
from hotseat.model.log_fields import about
from hotseat.model.tenures import Tenure
from hotseat.snapshots.keeping import Terms

_MAX_CONFLICTS = 3

log = logging.getLogger(__name__)


def policy_of(world: World, seat: SeatKey) -> Snapshots:
    """The defaults, for a seat that has outlived its function."""
    function = world.functions.get(seat.function)
    return function.spec.snapshots if function else Snapshots()


def keeps_memory(world: World, seat: SeatKey) -> bool:
    function = world.functions.get(seat.function)
    return function is not None and function.spec.state is State.MEMORY


def terms_of(world: World, seat: SeatKey) -> Terms:
    return Terms(max_bytes=int(policy_of(world, seat).max_size.amount))


def named_by(world: World, tenure: Tenure) -> Instance | None:
    instance = world.instances.get(Key(tenure.seat.function.namespace, tenure.instance))
    return instance if instance and instance.uid == tenure.instance_uid else None


async def amend(world: World, seat: SeatKey, epoch: int, **changes: Any) -> Tenure | None:
    """Change the seat's tenure, if it is still the one of this epoch. Raises HotseatError."""
    tenure = world.tenures.get(seat)
    for _ in range(_MAX_CONFLICTS):
        if tenure and tenure.epoch == epoch:
            if (amended := replace(tenure, **changes)) == tenure:
                return tenure
            with contextlib.suppress(Conflict):
                return await world.store.put_tenure(amended)
        tenure = await world.store.read_tenure(seat)
        if tenure is None or tenure.epoch != epoch:
            return None
    raise Conflict("the seat's record keeps changing; try again")


async def remark(world: World, seat: SeatKey, epoch: int, **changes: Any) -> None:
    """Amend what no state depends on."""
    try:
        await amend(world, seat, epoch, **changes)
    except HotseatError as error:
        log.warning(
            "the record of a seat of %s is behind: %s", seat.function, error, extra=about(seat)
        )


async def prune(world: World, seat: SeatKey) -> None:
    """The next save does what this one could not. Without a function, nothing says how many."""
    if seat.function in world.functions:
        try:
            await (await world.vault.history(seat)).prune(policy_of(world, seat).keep)
        except HotseatError as error:
            log.warning(
                "old snapshots of a seat of %s are still there: %s",
                seat.function,
                error,
                extra=about(seat),
            )
