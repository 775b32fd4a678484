"""What the proxy asks of the code that decides where requests go."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from email.utils import formatdate
from http import HTTPStatus
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    from hotseat.proxy.exchange import Exchange
    from hotseat.proxy.upstream import Upstream


@dataclass(frozen=True)
class Timeouts:
    """Seconds that a caller may take. Each is checked once per `tick`, or per ten in a tunnel, and
    never ends early."""

    head: float = 10  # to send a request's head, from its first byte
    idle: float = 75  # between requests
    stall: float = 60  # without sending any of a body that is due, or reading any of a response
    linger: float = 5  # to finish sending a request that has been answered
    tick: float = 0.1


class Reply(NamedTuple):
    """An answer that no upstream gave. `headers` are whole lines."""

    status: int
    headers: bytes
    body: bytes

    def head(self) -> bytes:
        return b"HTTP/1.1 %d %b\r\nDate: %b\r\nContent-Length: %d\r\n%b" % (
            self.status,
            HTTPStatus(self.status).phrase.encode(),
            formatdate(usegmt=True).encode(),
            len(self.body),
            self.headers,
        )


class Failure(enum.Enum):
    """Why an upstream gave no response."""

    UNREACHABLE = enum.auto()  # no connection, so it never saw the request
    REFUSED = enum.auto()  # it answered with its refusal header, and did not run the request
    FULL = enum.auto()  # the same, only for want of room; no fault of its own or the request's
    EXHAUSTED = enum.auto()  # this process is out of descriptors or ports
    STALE = enum.auto()  # a reused connection closed on an idempotent request, and nothing came
    CLOSED = enum.auto()
    MALFORMED = enum.auto()
    TIMEOUT = enum.auto()


class Handler(Protocol):
    def handle(self, exchange: Exchange) -> None:
        """See that `exchange.forward` or `exchange.reply` is called, now or later."""

    def refusal(self, status: int, cause: str) -> Reply:
        """The answer to a request that the proxy gives up on: status 400, 408, 431 or 500."""


class Owner(Protocol):
    def failed(self, exchange: Exchange, upstream: Upstream, failure: Failure) -> None:
        """The exchange has left its upstream unanswered: forward it again, or reply."""

    def ended(self, exchange: Exchange) -> None:
        """The exchange is over and holds no upstream. Called once, however it ended."""
