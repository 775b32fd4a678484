"""A trace once it is read."""

from collections.abc import Callable
from typing import NamedTuple

from hotseat.replay.activity import Activity

Progress = Callable[[str, float | None], None]  # what is being done, and how much of it is


class Seat(NamedTuple):
    timer: bool
    activity: Activity


class Trace(NamedTuple):
    """Time runs from 0 to `seconds`. `seats` are a `share` of all; `notes` say what was assumed."""

    seats: list[Seat]
    seconds: float
    share: float
    notes: list[str]
