"""What controllers and routers tell each other.

Every message holds absolute state for the keys that it names, so repeating one does no harm.
A field may be added with a default; any other change needs a new `VERSION`.
"""

from datetime import datetime

import msgspec

from hotseat.model.functions import Queue, Route, Tenants
from hotseat.model.instances import Start
from hotseat.model.keys import Key, SeatKey
from hotseat.model.pools import Runtime
from hotseat.model.problems import ErrorCode
from hotseat.model.seat_terms import SeatTerms
from hotseat.model.values import Duration
from hotseat.wire.tallies import Tally

VERSION = 1


class Policy(msgspec.Struct, frozen=True, kw_only=True):
    """All that a router knows of a function. Its code and environment are no router's business."""

    key: Key
    created_at: datetime
    routes: tuple[Route, ...]
    direct: bool
    tenants: Tenants
    timeout: Duration
    queue: Queue
    oneshot: bool = False
    scales: bool = False  # on requests, so a router reports each new peak of a seat at once
    needs_token: bool = False
    runtime: Runtime | None = None  # of its pool, if there is one
    pool: str = ""
    uid: str = ""
    generation: int = 0
    terms: SeatTerms | None = None  # of one request; only a dialect sets them


class Endpoint(msgspec.Struct, frozen=True, kw_only=True):
    """A serving instance. `secret` is for its gate, if it has one.

    Without a gate, but with an agent at its address, `proof` is that agent's port and what it must
    answer before a new connection is used. With a `ticket`, only that ticket's request may come.
    With a `limit`, the gate lets that many requests run at once; one whose caller has left counts
    as stuck after `patience_seconds`.
    """

    name: str
    host: str
    port: int
    secret: str | None
    start: Start
    proof: tuple[int, str] | None = None
    ticket: str | None = None
    limit: int = 0
    patience_seconds: float = 0
    runtime: Runtime | None = None
    trace: str = ""  # its claim's


class SeatView(msgspec.Struct, frozen=True, kw_only=True):
    """Where a seat's requests go. Without endpoints, `waiting_for` may say what holds it up, and
    `error` is the code for those who wait in vain. `untold` names an instance that was recovered,
    until a caller has been answered so."""

    key: SeatKey
    endpoints: tuple[Endpoint, ...]
    waiting_for: str = ""
    error: ErrorCode = ErrorCode.NO_CAPACITY
    untold: str = ""


class Refusal(msgspec.Struct, frozen=True, kw_only=True):
    """The answer for the requests that now wait for this seat."""

    seat: SeatKey
    code: ErrorCode
    detail: str


class GroupView(msgspec.Struct, frozen=True, kw_only=True):
    """`members` has each one's role and seat, by its name."""

    key: Key
    uid: str
    members: dict[str, tuple[str, SeatKey]]


class Update(msgspec.Struct, frozen=True, kw_only=True):
    """Controller to router. A `complete` one replaces the router's whole view, except in
    the namespaces that the controller has not been able to read.

    The router answers with a report that covers the seats named here, or, with `report_all`,
    every seat whose load has changed.
    """

    version: int
    complete: bool = False
    unread_namespaces: tuple[str, ...] = ()
    report_all: bool = False
    functions: tuple[Policy, ...] = ()
    removed_functions: tuple[Key, ...] = ()
    seats: tuple[SeatView, ...] = ()
    refusals: tuple[Refusal, ...] = ()
    groups: tuple[GroupView, ...] = ()
    removed_groups: tuple[Key, ...] = ()
    token_keys: tuple[str, ...] = ()  # public, in PEM; none means no change


class SeatLoad(msgspec.Struct, frozen=True, kw_only=True):
    """One router's requests for a seat. `running` is by instance, and leaves out zeros.

    `idle_seconds` is the time since the last one ended; an age, because clocks differ.
    `tickets` has one entry for each of the queued that wants an instance to itself: the router's
    name, `#`, and a random part. `streaming` names the instances with a response that has begun and
    not ended, and `stuck` those whose gate says that abandoned work keeps a slot.
    `terms` are those of the latest request, if that came since the last report or still waits.
    `traces` has the trace context of each ticket and, under "", of one of the others that wait.
    `told` names the last instance of which a caller has been answered `recovered`.
    """

    key: SeatKey
    queued: int
    running: dict[str, int]
    idle_seconds: float | None
    unreachable: tuple[str, ...] = ()
    tickets: tuple[str, ...] = ()
    streaming: tuple[str, ...] = ()
    stuck: tuple[str, ...] = ()
    terms: SeatTerms | None = None
    ticket_terms: dict[str, SeatTerms] = {}
    traces: dict[str, str] = {}
    told: str = ""


class Report(msgspec.Struct, frozen=True, kw_only=True):
    """Router to controller: at once when a request waits or an update came, else each second.

    From `seen` on, the router sends no request to an instance that this version left out.
    The totals count from the router's start, and the `tallies` from the link's.
    """

    seen: int
    loads: tuple[SeatLoad, ...] = ()
    goodbye: bool = False  # it has drained, and will take no more requests
    requests_total: int = 0
    errors_total: dict[ErrorCode, int] = {}
    tallies: list[tuple[Key, Tally]] = []
