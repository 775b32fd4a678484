"""A caller's connection: one exchange at a time, in the order asked."""

from __future__ import annotations

import asyncio
import logging
import select
from typing import TYPE_CHECKING, Any, cast

from hotseat.proxy.bodies import Chunked, Sized
from hotseat.proxy.connection import Connection
from hotseat.proxy.exchange import Exchange
from hotseat.proxy.heads import CHUNKED, MAX_HEAD_BYTES, Malformed, RequestParser, check_line_ends

if TYPE_CHECKING:
    from hotseat.proxy.server import Proxy

# A request may be on its way when draining begins, and closing under it would fail it.
_DRAIN_IDLE_SECONDS = 0.3
_PEER_CLOSED: int = getattr(select, "POLLRDHUP", 0)

log = logging.getLogger(__name__)


class Caller(Connection):
    """A caller that closes its sending side has left: that cannot be told from closing both."""

    address: str
    max_head_bytes = MAX_HEAD_BYTES
    scheme = b"http"
    can_splice = True

    def __init__(self, proxy: Proxy) -> None:
        super().__init__(proxy.batch)
        self.proxy = proxy
        self.exchange: Exchange | None = None
        self.memo: Any = None  # for the handler: what it has worked out about this connection
        self._parser = RequestParser(proxy.request_names)
        self._max_head_bytes = self.max_head_bytes  # A class's attribute is slower to read.
        self._unread = b""
        self._advancing = False
        self._closing = False
        self._unsent_bytes = 0
        # A time of 0 is filled in by the next tick, which keeps the clock off a request's path.
        self._waiting_since = 0.0
        self._head_since = 0.0
        self._stalled_since = 0.0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        peer = transport.get_extra_info("peername")
        self.address = peer[0].removeprefix("::ffff:") if peer else "unknown"
        self.proxy.connections.add(self)
        self.proxy.callers.add(self)

    def receive(self, data: bytes) -> None:
        if not self._closing:
            self._unread += data
            self.advance()

    def advance(self) -> None:
        """Use what has been read, as far as the current exchange allows."""
        if self._advancing:
            return
        self._advancing = True
        try:
            while self._unread:
                exchange = self.exchange
                if exchange is None:
                    if self.write_paused or not self._begin():
                        break
                elif exchange.body is not None:
                    self._unread = exchange.feed(self._unread)
                else:
                    break
        except Malformed as error:
            self.refuse(400, f"the request is not valid HTTP: {error}")
        except Exception:
            self.crash()
        finally:
            self._advancing = False
        exchange = self.exchange
        if self._unread or self.read_paused or (exchange and exchange.body):
            self.regulate()

    def _begin(self) -> bool:
        data = self._unread.lstrip(b"\r\n")
        end = data.find(b"\r\n\r\n", 0, self._max_head_bytes) + 4
        if end < 4:
            self._check_partial_head(data)
            return False
        request = self._parser.parse(data[:end])
        self._unread = data[end:]
        self.exchange = exchange = Exchange(self, request)
        if request.length:
            chunked = request.length == CHUNKED
            exchange.body = Chunked(self.proxy.request_names) if chunked else Sized(request.length)
            self._unread = exchange.feed(self._unread)
        self.proxy.handler.handle(exchange)
        return True

    def _check_partial_head(self, data: bytes) -> None:
        self._unread = data
        if len(data) >= self._max_head_bytes:
            self.refuse(431, f"the request's head is longer than {self._max_head_bytes >> 10} KiB")
        elif data and not data[:1].isupper():
            speaks = "plain HTTP" if self.scheme == b"http" else "HTTP"
            raise Malformed(f"it does not begin with a method; this port speaks {speaks}")
        else:
            check_line_ends(data)

    def regulate(self) -> None:
        """Read only while what is read has somewhere to go."""
        exchange = self.exchange
        if exchange is not None and exchange.body is not None:
            pause = exchange.congested
        else:
            pause = len(self._unread) >= self._max_head_bytes
        self.pause_reading(pause)

    def answered(self, *, keep_alive: bool) -> None:
        self._waiting_since = self._head_since = 0.0
        if not keep_alive:
            self._close_after_writing()
        elif self._unread or self.read_paused:
            self.advance()

    def refuse(self, status: int, cause: str) -> None:
        """Answer what cannot be read, and close."""
        exchange = self.exchange
        if exchange is not None:
            exchange.abandon()
            if exchange.responded:
                self.cut_off()
                return
        reply = self.proxy.handler.refusal(status, cause)
        self.write(reply.head() + b"Connection: close\r\n\r\n" + reply.body)
        self._close_after_writing()

    def crash(self) -> None:
        """Report the exception being handled, and see that it costs no more than this caller."""
        log.exception("a request from %s failed unexpectedly", self.address)
        try:
            if self.exchange is None:
                self._close_after_writing()  # Whatever was asked may have its answer already.
            else:
                self.refuse(500, "the router failed unexpectedly; its log has the cause")
        except Exception:
            self.transport.abort()

    def _close_after_writing(self) -> None:
        # Closing with bytes unread sends a reset, which can overtake the response. So say that no
        # more will be written, and discard what comes until the caller closes too.
        self._closing = True
        self._unread = b""
        self._waiting_since = 0.0
        self.regulate()
        self.flush()
        if not self.transport.is_closing():
            self.end_writing()

    def end_writing(self) -> None:
        self.transport.write_eof()

    def cut_off(self) -> None:
        """Close so that the caller cannot take a part of a response for the whole."""
        self._closing = True
        self._unread = b""
        self.flush()
        self.reset_on_close()
        self.transport.close()

    def pause_writing(self) -> None:
        self.write_paused = True
        if self.exchange is not None and self.exchange.connection is not None:
            self.exchange.connection.pause_reading(True)

    def resume_writing(self) -> None:
        self.write_paused = False
        self._stalled_since = 0.0
        if self.exchange is None:
            self.advance()
        elif self.exchange.connection is not None:
            self.exchange.connection.pause_reading(False)

    def eof_received(self) -> None:
        self._batch.run()
        self._closing = True
        self._unread = b""
        exchange = self.exchange
        if exchange is not None:
            exchange.abandon()
            if exchange.responded and not exchange.tunnel:
                self.cut_off()

    def connection_lost(self, exc: Exception | None) -> None:
        self.proxy.forget(self)
        self.eof_received()

    def tick(self, now: float) -> None:
        unsent = self.transport.get_write_buffer_size()
        if not unsent or unsent != self._unsent_bytes or not self._stalled_since:
            self._unsent_bytes = unsent
            self._stalled_since = now
        elif now - self._stalled_since > self.proxy.timeouts.stall:
            self.cut_off()
            self.transport.abort()
            return
        exchange = self.exchange
        if exchange is None:
            self._check_wait(now, busy=unsent > 0)
        elif self.read_paused and self._has_left(exchange):
            self.transport.abort()
        else:
            try:
                exchange.tick(now)
            except Exception:
                self.crash()

    def _has_left(self, exchange: Exchange) -> bool:
        """A transport that is not reading does not notice. A tunnel's last bytes are still due
        after its caller has closed, so there only a broken connection counts."""
        if self.transport.is_closing():
            return False
        poll = select.poll()
        poll.register(self.descriptor(), 0 if exchange.tunnel else _PEER_CLOSED)
        return bool(poll.poll(0))

    def _check_wait(self, now: float, *, busy: bool) -> None:
        timeouts = self.proxy.timeouts
        if busy:
            self._waiting_since = self._head_since = 0.0
        elif self._unread:
            self._head_since = self._head_since or now
            if now - self._head_since > timeouts.head:
                self.refuse(408, f"the request's head did not arrive within {timeouts.head:g} s")
        else:
            self._waiting_since = self._waiting_since or now
            limit = timeouts.linger if self._closing else timeouts.idle
            if now - self._waiting_since > (_DRAIN_IDLE_SECONDS if self.proxy.draining else limit):
                self.transport.close()
