"""What controllers tell each other. The rules of `messages` hold here too.

A router is linked to one controller, its home. The home passes the router's load on to every other
controller, and nobody passes on what it has heard from another, so nothing can loop.
"""

import enum
from datetime import datetime

import msgspec

from hotseat.model.keys import Key, SeatKey
from hotseat.wire.messages import Refusal, SeatLoad
from hotseat.wire.tallies import Tally


class Presence(enum.StrEnum):
    """Of a router, at the controller that speaks."""

    LINKED = "linked"
    LOST = "lost"
    LEFT = "left"


class Relayed(msgspec.Struct, frozen=True, kw_only=True):
    """One router's load. `server` is the controller that its home asks to serve those who wait.

    That one does, even if its own ring says otherwise; it is the claim that has one winner.
    """

    router: str
    load: SeatLoad
    server: str


class Failure(msgspec.Struct, frozen=True, kw_only=True):
    """A version of a function did not start for a seat."""

    seat: SeatKey
    revision: str
    pool_revision: str
    summary: str
    detail: str
    on_terms: bool = False  # which its callers chose, so it says nothing of other seats


class Settle(msgspec.Struct, frozen=True, kw_only=True):
    """Asks for an answer once the receiver's routers act on what the sender knows.

    The receiver's watch may lag, so `withdrawn` names instances that no longer serve, and
    `function` a generation to wait for. With `pause_seconds`, `seat` takes no requests for so long.
    """

    number: int = 0
    seat: SeatKey | None = None
    pause_seconds: float = 0
    withdrawn: tuple[tuple[SeatKey, str], ...] = ()
    function: tuple[Key, int] | None = None
    report_all: bool = False


class Verb(enum.StrEnum):
    HIBERNATE = "hibernate"
    WAKE = "wake"
    SAVE = "save"
    FORK = "fork"
    RESTORE = "restore"
    IMPORT = "import"
    DELETE = "delete"
    EXPIRE = "expire"


class Command(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """For a seat's owner. `text` is the tenant to fork from, the tag to restore, or the time before
    which a seat has expired. A layer is a media type, a digest and a size."""

    verb: Verb
    seat: SeatKey
    text: str = ""
    seconds: float = 0
    layers: tuple[tuple[str, str, int], ...] = ()
    workspace_bytes: int = 0
    replace: bool = False
    afresh: bool = False


class Outcome(msgspec.Struct, frozen=True, kw_only=True):
    """A command's result or, with the name of an `error`, that error's message."""

    text: str
    error: str | None = None


class Decision(msgspec.Struct, frozen=True):
    """The event that last changed how many instances a seat has."""

    seat: SeatKey
    time: datetime
    reason: str
    message: str


class Pulse(msgspec.Struct, frozen=True):
    """Sent each second: the totals that have changed, or all in a link's first, and the requests
    that each of the sender's routers has taken."""

    tallies: list[tuple[Key, Tally]]
    routers: dict[str, int]


class Gossip(msgspec.Struct, kw_only=True, omit_defaults=True):
    """`wants` counts the claims that wait for a pool, by rank, and `wanted_since` has the Unix time
    at which the first of each rank came. `recalls` names the instances that a pool's owner wants
    back, each with why. `counts_you_out` is sent each second, and says that the sender is in its
    ring and the receiver is not."""

    counts_you_out: bool | None = None
    routers: list[tuple[str, Presence]] = []
    loads: list[Relayed] = []
    reserved: list[Key] = []  # warm instances that the sender is about to claim; a hint
    wants: list[tuple[Key, dict[int, int]]] = []
    wanted_since: list[tuple[Key, dict[int, float]]] = []
    recalls: list[tuple[Key, dict[str, str]]] = []
    refusals: list[Refusal] = []
    failures: list[Failure] = []
    settles: list[Settle] = []
    settled: list[int] = []
    commands: list[tuple[int, Command]] = []
    outcomes: list[tuple[int, Outcome]] = []
    decisions: list[Decision] = []
    pulse: Pulse | None = None
