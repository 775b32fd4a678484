"""The gate in front of a server that has none of its own. `wire/gate.py` has its language."""

import asyncio
import math
import socket
import time
from collections.abc import Awaitable
from typing import cast

from hotseat.agent.gate_caller import GateCaller
from hotseat.decisions.gatekeeper import Gatekeeper
from hotseat.proxy.bodies import Body
from hotseat.proxy.exchange import Exchange
from hotseat.proxy.server import Proxy
from hotseat.proxy.terms import Failure, Reply, Timeouts
from hotseat.proxy.upstream import FOREIGN_KEEP_ALIVE_SECONDS, Upstream
from hotseat.wire import gate
from hotseat.wire.control import CLAIM_HEADER, REFUSED_HEADER
from hotseat.wire.gate import Terms

# The router keeps the time, and keeps a connection for less than `idle`.
_TIMEOUTS = Timeouts(head=600, idle=600, stall=math.inf, tick=0.5)
_DRAIN_SECONDS = 5
_VERDICTS = {
    Failure.UNREACHABLE: gate.UNREACHABLE,
    Failure.EXHAUSTED: gate.UNREACHABLE,
    Failure.MALFORMED: gate.MALFORMED,
}


async def serve_gate(
    listener: socket.socket, secret: str, server: tuple[str, int], until: Awaitable[object]
) -> None:
    """Afterwards it still passes on, for a moment, what the server has already said."""
    keeper = Gatekeeper(secret, _has_left, time.monotonic, asyncio.get_running_loop().call_later)
    proxy = Proxy(
        _Gate(keeper, Upstream(*server, keep_alive=FOREIGN_KEEP_ALIVE_SECONDS)),
        withheld_from_requests=[CLAIM_HEADER],
        withheld_from_responses=[REFUSED_HEADER],
        timeouts=_TIMEOUTS,
        caller=GateCaller,
    )
    await proxy.start(listener)
    await until
    keeper.hang_up_all()
    await proxy.drain(_DRAIN_SECONDS)


def _has_left(exchange: Exchange) -> bool:
    return cast(GateCaller, exchange.caller).left


def _marked(status: int, mark: bytes, body: bytes = b"") -> Reply:
    return Reply(status, b"%b: %b\r\n" % (REFUSED_HEADER, mark), body)


class _Gate:
    def __init__(self, keeper: Gatekeeper[Exchange], server: Upstream) -> None:
        self._keeper = keeper
        self._server = server

    def handle(self, exchange: Exchange) -> None:
        terms = self._keeper.read(exchange.request.noted.get(CLAIM_HEADER, b""))
        if terms is None:
            exchange.reply(_marked(421, gate.WRONG_CLAIM, gate.WRONG_CLAIM_TEXT))
        elif terms.call == gate.STATE:
            exchange.reply(_marked(200, gate.STATE, self._keeper.state()))
        elif terms.call:
            _LineCall(self._keeper, exchange, terms).feed(exchange.held or b"")
        elif not self._keeper.admit(exchange, terms):
            exchange.reply(_marked(503, gate.FULL))
        else:
            exchange.owner = self
            if terms.confirm:
                exchange.caller.write(gate.ADMITTED)
            exchange.forward(self._server, b"", math.inf)

    def refusal(self, status: int, cause: str) -> Reply:
        return Reply(status, b"Content-Type: text/plain\r\n", f"{cause}\n".encode())

    def failed(self, exchange: Exchange, upstream: Upstream, failure: Failure) -> None:
        if _has_left(exchange):
            exchange.abandon()
        elif failure is Failure.STALE:
            exchange.forward(upstream, b"", math.inf)
        else:
            exchange.reply(_marked(502, _VERDICTS.get(failure, gate.CLOSED)))

    def ended(self, exchange: Exchange) -> None:
        self._keeper.release(exchange)


class _LineCall(Body):
    """Takes the place of its exchange's body and owner, and is the way back to the router."""

    def __init__(self, keeper: Gatekeeper[Exchange], exchange: Exchange, terms: Terms) -> None:
        self._keeper = keeper
        self._caller = exchange.caller
        self._line = keeper.open_line(self, terms)
        exchange.body = exchange.owner = self
        exchange.responded = True

    def feed(self, data: bytes) -> tuple[bytes, None]:
        self._keeper.hear(self._line, data)
        return b"", None

    def write(self, data: bytes) -> None:
        self._caller.write(data)

    def close(self) -> None:
        self._caller.transport.abort()

    def failed(self, exchange: Exchange, upstream: Upstream, failure: Failure) -> None:
        exchange.abandon()

    def ended(self, exchange: Exchange) -> None:
        self._keeper.hang_up(self._line)
