"""Listening, keeping time, and draining."""

import asyncio
import contextlib
import socket
import time
from collections.abc import Iterable

from hotseat.proxy.caller import Caller
from hotseat.proxy.connection import Batch, Connection
from hotseat.proxy.heads import Names, UsualResponses
from hotseat.proxy.splicing import Splicer
from hotseat.proxy.terms import Handler, Timeouts
from hotseat.proxy.tls import Certificate, TlsCaller

BACKLOG = 4096

# A tunnel has no deadline but a stall, and a router may hold thousands.
_TICKS_PER_TUNNEL_CHECK = 10

# A stream has no deadline, so only these probes notice that its caller has lost power.
_KEEPALIVE_OPTIONS = {"TCP_KEEPIDLE": 60, "TCP_KEEPINTVL": 15, "TCP_KEEPCNT": 4}


class Proxy:
    """Serves callers on one socket.

    Headers whose lower-case names begin with a withheld prefix are not passed on in that direction.
    """

    def __init__(
        self,
        handler: Handler,
        *,
        withheld_from_requests: Iterable[bytes] = (),
        withheld_from_responses: Iterable[bytes] = (),
        timeouts: Timeouts | None = None,
        caller: type[Caller] = Caller,
    ) -> None:
        self.handler = handler
        self._caller = caller
        self.request_names = Names(withheld_from_requests)
        self.response_names = Names(withheld_from_responses)
        self.usual_responses = UsualResponses(self.response_names)
        self.timeouts = timeouts or Timeouts()
        self.connections: set[Connection] = set()
        self.callers: set[Caller] = set()
        self.batch = Batch()
        self.splicer = Splicer()
        self.draining = False
        self._drained = asyncio.Event()
        self._ticks = 0
        self._tunnels: set[Connection] = set()  # both ends, as of their last check

    async def start(self, listener: socket.socket, tls: Certificate | None = None) -> None:
        # Accepted sockets inherit these.
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _KEEPALIVE_OPTIONS.items():
            if hasattr(socket, name):
                listener.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
        caller = TlsCaller if tls else self._caller
        self._server = await asyncio.get_running_loop().create_server(
            lambda: caller(self),
            sock=listener,
            backlog=BACKLOG,
            ssl=tls.context if tls else None,
            ssl_handshake_timeout=self.timeouts.head if tls else None,
            ssl_shutdown_timeout=self.timeouts.stall if tls else None,
        )
        self._tick()

    async def drain(self, timeout: float) -> None:
        """Stop listening, give open requests `timeout` seconds to end, and close everything."""
        self.draining = True
        self._server.close()
        await asyncio.sleep(0)  # Lets a connection that was just accepted announce itself.
        if self.callers:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._drained.wait(), timeout)
        self._timer.cancel()
        for connection in list(self.connections):
            connection.transport.abort()
        self.splicer.close()

    def forget(self, caller: Caller) -> None:
        self.connections.discard(caller)
        self.callers.discard(caller)
        if self.draining and not self.callers:
            self._drained.set()

    def _tick(self) -> None:
        # One sweep serves every timeout: a timer for each request would cost more than parsing it.
        self._timer = asyncio.get_running_loop().call_later(self.timeouts.tick, self._tick)
        now = time.monotonic()
        self._ticks += 1
        if self.draining or self._ticks % _TICKS_PER_TUNNEL_CHECK == 0:
            due = list(self.connections)
            self._note_tunnels()
        else:
            due = list(self.connections - self._tunnels)
        for connection in due:
            connection.tick(now)

    def _note_tunnels(self) -> None:
        self._tunnels &= self.connections
        for caller in self.callers - self._tunnels:
            if (exchange := caller.exchange) and exchange.tunnel and exchange.connection:
                self._tunnels |= {caller, exchange.connection}
