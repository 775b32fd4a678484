"""Hibernating and waking, as `Client` and `Sandbox` both offer it."""

from hotseat.client import holds
from hotseat.client.seats import Seat
from hotseat.client.site import Site
from hotseat.model.errors import InvalidInput
from hotseat.model.keys import SeatKey
from hotseat.model.values import Duration

_TRANSFER_SECONDS = 1800


def seat_at(site: Site, key: SeatKey) -> Seat:
    return Seat(site.admin, key, _TRANSFER_SECONDS)


def hibernate(seat: Seat, hold: bool) -> None:
    if hold:
        holds.hold(seat)
    else:
        seat.hibernate()


def wake(seat: Seat, keep_for: float | str) -> None:
    duration = _duration(keep_for)
    if holds.lift(seat):
        holds.wake_after_lifting(seat, duration)
    else:
        seat.wake(duration)


def keep_awake(seat: Seat, keep_for: float | str) -> None:
    """Unlike `wake`, it lifts no hold."""
    seat.wake(_duration(keep_for))


def _duration(value: float | str) -> Duration:
    try:
        return Duration(value)
    except ValueError as error:
        raise InvalidInput(str(error)) from None
