"""What the admin API tells of the whole installation, whichever replica is asked."""

import enum
from datetime import datetime

from hotseat.model.declared import Value
from hotseat.model.instances import Start


class ControllerReport(Value, frozen=True, kw_only=True):
    """One member of the ring. `share` is its part of all keys, from 0 to 1. `answering` marks the
    one that was asked, and `linked` those that it reaches."""

    name: str
    share: float
    answering: bool
    linked: bool
    routers: int


class RouterReport(Value, frozen=True, kw_only=True):
    """One router, and the controller that it is linked to. `requests` counts from its start."""

    name: str
    controller: str
    requests: int
    in_flight: int
    queued: int


class PoolLoad(Value, frozen=True, kw_only=True):
    """A pool's instances. `claimed` are all that belong to a seat. `waiting` counts the claims
    that have found no warm one."""

    namespace: str
    name: str
    starting: int
    warm: int
    claimed: int
    waiting: int
    max_instances: int


class Sample(Value, frozen=True, kw_only=True):
    """The requests that ended in the `seconds` from `time`. `errors` were answered with a 5xx or
    with one of Hotseat's own. The percentiles are of the seconds until a response began.

    Idle cost is in instance-seconds: `warm_seconds` unclaimed, and `idle_seconds` claimed but
    without a request.
    """

    time: datetime
    seconds: float
    requests: int
    errors: int
    starts: dict[Start, int]
    p50: float | None
    p99: float | None
    warm_seconds: float
    idle_seconds: float
    busy_seconds: float


class Activity(Value, frozen=True, kw_only=True):
    """A function in the last minutes. `reuse` is the part of its answers, from 0 to 1, that needed
    no new instance. `ends` counts its instances that went, by the reason of their event."""

    namespace: str
    function: str
    recent: Sample
    reuse: float | None
    ends: dict[str, int]
    seats: int
    instances: int


class Severity(enum.StrEnum):
    WARNING = "Warning"
    PROBLEM = "Problem"


class Finding(Value, frozen=True, kw_only=True):
    """Something that is wrong with the running system. Programs may rely on `code`."""

    code: str
    severity: Severity
    summary: str
    cause: str
    cure: str
    namespace: str | None = None
    pool: str | None = None
    function: str | None = None


class Overview(Value, frozen=True, kw_only=True):
    """Counts over the whole installation. `seats` are those that are awake."""

    pools: int
    functions: int
    groups: int
    seats: int
    warm: int
    claimed: int
    in_flight: int
    queued: int
    controllers: int
    routers: int
