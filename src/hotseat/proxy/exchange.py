"""One request and its response, from the caller's head to the last byte passed back."""

from __future__ import annotations

import asyncio
import errno
from time import monotonic
from typing import TYPE_CHECKING, Any

from hotseat.proxy.bodies import LAST_CHUNK, Body, Chunked, Rechunked, Sized
from hotseat.proxy.heads import CHUNKED, UNTIL_CLOSE, Malformed, Request, Response
from hotseat.proxy.terms import Failure, Owner, Reply
from hotseat.proxy.upstream import Upstream, UpstreamConnection

if TYPE_CHECKING:
    from hotseat.proxy.caller import Caller

# How much of a request's body is read ahead of an upstream, and kept to send it again.
MAX_HELD_BYTES = 64 * 1024

_IDEMPOTENT = frozenset((b"GET", b"HEAD", b"OPTIONS", b"TRACE", b"PUT", b"DELETE"))
_OUT_OF_RESOURCES = frozenset(
    (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM, errno.EADDRNOTAVAIL)
)


class Exchange:
    """The handler may change `request.target` and set `owner` and `request_headers` before it
    forwards. Whatever happens afterwards, `_end` runs once and lets go of everything.

    While it is `provisional`, no more of the body is passed on than can be sent again. The upstream
    lifts that with an interim response that has its refusal header.
    """

    provisional = False
    own_reply: Reply | None = None
    streamed_at = 0.0  # when a response began, unless it came in one piece and ended at once

    def __init__(self, caller: Caller, request: Request) -> None:
        self.caller = caller
        self.request = request
        self.owner: Owner | None = None
        self.memo: Any = None  # for the owner
        self.taken_at = 0.0  # for the owner
        self.head = b""  # of the response, if an upstream gave it
        self.request_headers = b""
        self.response_headers = b""
        self.upstream: Upstream | None = None
        self.connection: UpstreamConnection | None = None
        self.body: Body | None = None  # what the caller has still to send
        self.held: bytes | None = b""  # the body so far; None once it is too long to send again
        self.failures = 0
        self.responded = False
        self.tunnel = False
        self.ended = False
        self._timeout = 0.0
        self._connecting: asyncio.Task[None] | None = None
        self._resent = False
        self._until_close = False
        self._keep_alive = False
        self._quiet_since = 0.0

    # What the handler calls.

    def forward(self, upstream: Upstream, response_headers: bytes, timeout: float) -> None:
        """Send the request. `timeout` runs from its last byte until the response begins."""
        self.upstream = upstream
        upstream.holders.add(self)
        self.response_headers = response_headers
        self._timeout = timeout
        self._quiet_since = 0.0
        try:
            while upstream.idle and not self._resent:
                connection = upstream.idle.pop()
                if not connection.transport.is_closing():
                    self._send(upstream, connection)
                    return
            self._connecting = asyncio.get_running_loop().create_task(self._connect(upstream))
        except Exception:
            self.caller.crash()

    @property
    def may_be_long(self) -> bool:
        """Whether its body may be more than is kept to send it again."""
        return not 0 <= self.request.length <= MAX_HELD_BYTES

    def reply(self, reply: Reply) -> None:
        """Answer without an upstream."""
        if self.ended:
            return
        body = b"" if self.request.method == b"HEAD" else reply.body
        self.own_reply = reply
        try:
            self.caller.write(reply.head() + self._end_of_head() + body)
            self.responded = True
            self.finish()
        except Exception:
            self.caller.crash()

    # The request, on its way to the upstream.

    async def _connect(self, upstream: Upstream) -> None:
        try:
            async with asyncio.timeout(upstream.connect_timeout):
                _, connection = await asyncio.get_running_loop().create_connection(
                    lambda: UpstreamConnection(self.caller.proxy, upstream),
                    upstream.host,
                    upstream.port,
                )
            vouched = await upstream.vouch()
            self._connecting = None
            if not vouched or connection.transport.is_closing():
                connection.close()
                self.fail(Failure.UNREACHABLE)
            else:
                self._send(upstream, connection)
        except OSError as error:
            self._connecting = None
            local = error.errno in _OUT_OF_RESOURCES
            self.fail(Failure.EXHAUSTED if local else Failure.UNREACHABLE)
        except Exception:
            self.caller.crash()

    def _send(self, upstream: Upstream, connection: UpstreamConnection) -> None:
        self.connection = connection
        connection.exchange = self
        request = self.request
        held = self.held
        assert held is not None
        parts = (
            request.method,
            b" ",
            request.target,
            b" HTTP/1.1\r\nHost: ",
            request.host,
            b"\r\n",
            request.lines,
            self.request_headers,
            upstream.request_headers,
            b"\r\n",
            held,
        )
        connection.write(b"".join(parts))
        if self.caller.write_paused:
            connection.pause_reading(True)
        if held:
            if len(held) > MAX_HELD_BYTES and not self.provisional:
                self.held = None
            self.caller.regulate()

    def feed(self, data: bytes) -> bytes:
        """Take bytes of the request's body, and return those that follow it."""
        assert self.body is not None
        out, rest = self.body.feed(data)
        self._quiet_since = 0.0
        if self.held is not None:
            self.held += out
        if self.connection is not None:
            self.connection.write(out)
            if self.held and len(self.held) > MAX_HELD_BYTES and not self.provisional:
                self.held = None
        if rest is None:
            return b""
        self.body = None
        return rest

    @property
    def congested(self) -> bool:
        """Whether more of the body would only pile up here."""
        if self.connection is not None and not self.provisional:
            return self.connection.write_paused
        return self.held is None or len(self.held) > MAX_HELD_BYTES

    def admitted(self) -> None:
        self.provisional = False
        if self.held and len(self.held) > MAX_HELD_BYTES:
            self.held = None
        self.upstream_drained()

    def upstream_drained(self) -> None:
        self._quiet_since = 0.0
        self.caller.regulate()

    # The response, on its way to the caller.

    def inform(self, response: Response) -> None:
        if not self.request.http10:
            self.caller.write(response.head + b"\r\n")

    def respond(self, head: bytes, length: int, data: bytes) -> tuple[Body | None, bytes | None]:
        """Pass on a final head and the bytes that came with it.

        Returns the reader of the remaining body and, if that has ended, what came after it.
        """
        body: Body | None = None
        framing = b""
        rest: bytes | None
        if self.request.method == b"HEAD":
            out, rest = b"", data
        elif length == len(data):
            out, rest = data, b""
        else:
            body, framing = self._response_body(length)
            out, rest = body.feed(data)
            self.streamed_at = monotonic()
        self.responded = True
        self.head = head
        self.caller.write(
            b"".join((head, framing, self.response_headers, self._end_of_head(), out))
        )
        return body, rest

    def _response_body(self, length: int) -> tuple[Body, bytes]:
        if length >= 0:
            return Sized(length), b""
        self._until_close = length == UNTIL_CLOSE
        names = self.caller.proxy.response_names
        if self.request.http10:
            self.request.keep_alive = False
            return (Chunked(names, framed=False) if length == CHUNKED else Body()), b""
        body = Chunked(names) if length == CHUNKED else Rechunked()
        return body, b"Transfer-Encoding: chunked\r\n"

    def _end_of_head(self) -> bytes:
        # An unfinished body may or may not still come, so what follows it cannot be trusted.
        if self.request.keep_alive and self.body is None and not self.caller.proxy.draining:
            self._keep_alive = True
            return b"Connection: keep-alive\r\n\r\n" if self.request.http10 else b"\r\n"
        return b"Connection: close\r\n\r\n"

    def switch_protocols(self, response: Response, data: bytes) -> None:
        if not self.request.upgrade or response.noted.get(b"upgrade", b"").lower() != b"websocket":
            raise Malformed("the upstream switched to a protocol that was not asked for")
        self.responded = self.tunnel = True
        self.head, self.streamed_at = response.head, monotonic()
        self.body = Body()
        self.held = None
        self.caller.write(
            b"%bConnection: Upgrade\r\nUpgrade: websocket\r\n%b\r\n%b"
            % (response.head, self.response_headers, data)
        )
        self.caller.advance()

    # The ways in which it ends.

    def upstream_closed(self, *, cleanly: bool) -> None:
        connection = self.connection
        assert connection is not None
        if self.tunnel or (self._until_close and cleanly):
            if self._until_close and not self.request.http10:
                self.caller.write(LAST_CHUNK)
            self.finish()
        elif (
            connection.reused
            and not connection.answered
            and self.held is not None
            and self.request.method in _IDEMPOTENT
        ):
            self._resent = True  # On a new connection, so at most once.
            self.fail(Failure.STALE)
        else:
            self.fail(Failure.CLOSED)

    def fail(self, failure: Failure) -> None:
        if self.responded or self.owner is None:
            self.abandon()
            self.caller.cut_off()
        else:
            upstream = self.upstream
            assert upstream is not None
            self._leave_upstream()
            self.failures += failure is not Failure.FULL
            try:
                self.owner.failed(self, upstream, failure)
            except Exception:
                self.caller.crash()

    def finish(self) -> None:
        self._end()
        self.caller.answered(keep_alive=self._keep_alive)

    def abandon(self) -> None:
        """End without completing the response."""
        if self.tunnel and self.connection is not None:
            self.connection.close_after_writing()
            self.connection = None
        self._end()

    def _end(self) -> None:
        if self.ended:
            return
        self.ended = True
        self.caller.exchange = None
        self._leave_upstream()
        if self.owner is not None:
            self.owner.ended(self)

    def _leave_upstream(self) -> None:
        if self.upstream is not None:
            self.upstream.holders.remove(self)
            self.upstream = None
        if self.connection is not None:
            if self.held is None and not self.responded:
                # A plain close would wait behind the part of the body that it has not read.
                self.connection.reset_on_close()
            self.connection.close()
            self.connection = None
        elif self._connecting is not None:
            self._connecting.cancel()
            self._connecting = None

    def tick(self, now: float) -> None:
        if self.responded or self.upstream is None:
            return
        if not self._quiet_since:
            self._quiet_since = now
        quiet = now - self._quiet_since
        if self.body is not None and self.connection is not None and not self.congested:
            stall = self.caller.proxy.timeouts.stall
            if quiet > stall:
                self.caller.refuse(408, f"none of the request's body arrived for {stall:g} s")
        elif quiet > self._timeout:
            self.fail(Failure.TIMEOUT)
