"""The Hibernation that `hibernate --hold` makes and `wake` lifts."""

import contextlib
import json
import time
from typing import cast

from hotseat.client.admin import Refused
from hotseat.client.seats import Seat
from hotseat.client.waiting import POLL_SECONDS, wait_until_gone, wait_until_ready, written
from hotseat.model.declared import Metadata
from hotseat.model.errors import HotseatError, InvalidInput, NotFound
from hotseat.model.functions import Function
from hotseat.model.hibernations import (
    DeletionPolicy,
    Desire,
    Hibernation,
    HibernationSpec,
    SeatName,
)
from hotseat.model.keys import SeatKey
from hotseat.model.resources import as_manifest
from hotseat.model.values import Duration

# For the seat's owner to see that the hold has gone.
_LIFT_SECONDS = 3


def hold_of(seat: SeatKey) -> Hibernation:
    return Hibernation(
        metadata=Metadata(name=f"hold-{seat.digest()[:20]}", namespace=seat.function.namespace),
        spec=HibernationSpec(seat=SeatName(function=seat.function.name, tenant=seat.tenant)),
    )


def hold(seat: Seat) -> Hibernation:
    """Gives the Hibernation that holds the seat, once it sleeps. That may be an older one."""
    admin, function = seat.admin, seat.key.function
    if not cast(Function, admin.get(Function, function)).spec.stateful:
        raise InvalidInput(f'function "{function}" keeps no state; give it "state: workspace"')
    ruling = next(iter(seat.hibernations()), None)
    if ruling is None or ruling.metadata.deletion_timestamp:
        ruling = hold_of(seat.key)
        [applied] = admin.apply(json.dumps(as_manifest(ruling), ensure_ascii=False).encode())
        wanted = written(applied)
    elif ruling.spec.desire is not Desire.HIBERNATE:
        raise Refused(f'{ruling.title} rules {seat}; set its desire to "Hibernate", or delete it')
    else:
        wanted = written(ruling)
    try:
        [held] = wait_until_ready(admin, [wanted], seat.seconds)
    except HotseatError as error:
        raise HotseatError(f"{error}\nthe hold stands, and Hotseat goes on trying") from None
    return cast(Hibernation, held)


def lift(seat: Seat) -> Hibernation | None:
    """Delete the hold that `hold` made, if any. Raises Refused if another would still hold it."""
    ours, standing = hold_of(seat.key), seat.hibernations()
    # Deleting one whose policy was changed would take the snapshots along.
    own = [
        each
        for each in standing
        if each.key == ours.key and each.spec.deletion_policy is DeletionPolicy.RETAIN
    ]
    other = next((each for each in standing if each not in own), None)
    if other and other.spec.desire is Desire.HIBERNATE:
        cure = ", or delete it" if other.spec.deletion_policy is DeletionPolicy.RETAIN else ""
        raise Refused(f'{other.title} holds {seat}; set its desire to "Wake"{cure}')
    if not own:
        return None
    with contextlib.suppress(NotFound):
        wait_until_gone(seat.admin, seat.admin.delete(Hibernation, ours.key), seat.seconds)
    return own[0]


def wake_after_lifting(seat: Seat, keep_for: Duration) -> None:
    deadline = time.monotonic() + _LIFT_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(Refused):
            return seat.wake(keep_for)
        time.sleep(POLL_SECONDS)
    return seat.wake(keep_for)
