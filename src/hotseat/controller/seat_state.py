"""What the controller remembers of a seat. All of it can be lost without harm."""

import asyncio
import math
from dataclasses import dataclass, field

from hotseat.controller.claiming import Attempt
from hotseat.decisions.backoff import Backoff
from hotseat.model.errors import StartFailed
from hotseat.model.keys import SeatKey


@dataclass
class SeatState:
    """Times are monotonic. A seat that was adopted counts as used at that moment."""

    key: SeatKey
    used_at: float
    requested_at: float | None = None
    attempt: Attempt | None = None
    attempting: asyncio.Task[None] | None = None
    checking: asyncio.Task[None] | None = None  # waits on routers, which the reconciler must not
    failure: StartFailed | None = None
    backoffs: dict[str, Backoff] = field(default_factory=dict)  # by the function's revision
    quiet_until: float = -math.inf  # starts nothing before this, unless a request waits
    paused: bool = False  # its requests are held, so that it can give up its instance
    waiting_for: str = ""
