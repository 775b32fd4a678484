"""The record of one running server."""

import enum
import hashlib
from datetime import datetime
from typing import NamedTuple

from hotseat.model.declared import Value
from hotseat.model.keys import Key, SeatKey
from hotseat.model.pools import Runtime
from hotseat.model.seat_terms import SeatTerms


class Phase(enum.StrEnum):
    """An instance only moves down this list, and may skip to the end from anywhere."""

    STARTING = "Starting"
    WARM = "Warm"
    CLAIMED = "Claimed"
    SERVING = "Serving"
    DRAINING = "Draining"


class Start(enum.StrEnum):
    """What a request waited for: the value of `X-Hotseat-Start`."""

    REUSED = "reused"
    CLAIMED = "claimed"
    COLD = "cold"
    WOKEN = "woken"
    RECOVERED = "recovered"


class Claim(Value, frozen=True, kw_only=True):
    """Binds an instance to a seat for life. Its gate admits only requests that carry `secret`.

    With a `ticket` it serves only the one oneshot request that holds that ticket.
    """

    seat: SeatKey
    revision: str
    secret: str
    start: Start
    ticket: str | None = None
    by: str = ""  # the controller that is assigning it
    epoch: int = 0  # above 0 if its workspace is the seat's state
    terms: SeatTerms | None = None
    key_id: str = ""  # of a group's member: the signing key behind its HOTSEAT_GROUP_URL
    trace: str = ""  # the context of its span, to which the requests that waited link

    @property
    def proof(self) -> str:
        """What a pod's agent shows a router, so that it need not give the secret away."""
        return hashlib.sha256(self.secret.encode()).hexdigest()


class Instance(Value, frozen=True, kw_only=True):
    """`ended` says how the server stopped, if it has. Its address stays its own until release.

    `agent_port` is set where an agent runs at the instance's own address, `gate_port` where an
    agent's gate leads to the server, and `uid` where a name could be given out twice.
    """

    name: str
    pool: Key
    pool_revision: str
    runtime: Runtime
    readiness_path: str | None = None
    phase: Phase
    since: datetime
    created_at: datetime
    host: str
    port: int
    agent_port: int | None = None
    gate_port: int | None = None
    uid: str = ""
    key_id: str = ""  # the signing key that its agent trusts
    pid: int | None = None
    claim: Claim | None = None
    ended: str | None = None

    @property
    def key(self) -> Key:
        return Key(self.pool.namespace, self.name)

    @property
    def seat(self) -> SeatKey | None:
        return self.claim.seat if self.claim else None

    @property
    def ticket(self) -> str | None:
        return self.claim.ticket if self.claim else None

    @property
    def epoch(self) -> int:
        return self.claim.epoch if self.claim else 0

    @property
    def gated(self) -> bool:
        """Whether the server has a gate of its own, which every request passes."""
        return self.runtime.hosted

    @property
    def gate(self) -> int | None:
        """The port at which a concurrency limit can be kept, if there is one yet."""
        return self.port if self.gated else self.gate_port

    def alive_in(self, *phases: Phase) -> bool:
        return self.ended is None and self.phase in phases


class Usage(NamedTuple):
    """What an instance's server consumes, with its children. None is a missing reading."""

    cpu_cores: float | None = None
    memory_bytes: float | None = None
