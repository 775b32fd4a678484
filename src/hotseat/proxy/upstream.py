"""Connections to the servers that requests are passed to."""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, cast

from hotseat.proxy.bodies import Body, Sized
from hotseat.proxy.connection import Connection
from hotseat.proxy.heads import (
    MAX_HEAD_BYTES,
    UNTIL_CLOSE,
    Malformed,
    Response,
    check_line_ends,
    parse_response,
)
from hotseat.proxy.terms import Failure

if TYPE_CHECKING:
    from hotseat.proxy.caller import Caller
    from hotseat.proxy.exchange import Exchange
    from hotseat.proxy.server import Proxy

# A server of unknown make may close a connection after as little as 2 s, as gunicorn does.
FOREIGN_KEEP_ALIVE_SECONDS = 1.5

_MAX_IDLE_CONNECTIONS = 256
# A shorter read has emptied the socket, so a splice would find nothing.
_MIN_READ_TO_SPLICE_BYTES = 64 * 1024
_MAX_LAST_WORDS_BYTES = 256 * 1024


class Upstream:
    """One server: the exchanges it holds, and its idle connections.

    `request_headers` are added to every request. A response that has `refusal_header`, which must
    be among the withheld ones, says that the server did not run the request, unless `verdicts` has
    another meaning for its value. `keep_alive` must be shorter than the server's own, or it may
    close a connection under a request.
    """

    def __init__(
        self,
        host: str,
        port: int,
        *,
        keep_alive: float,
        connect_timeout: float | None = None,
        request_headers: bytes = b"",
        refusal_header: bytes | None = None,
        verdicts: Mapping[bytes, Failure] | None = None,
    ) -> None:
        self.host = host
        self.port = port
        self.keep_alive = keep_alive
        self.connect_timeout = connect_timeout
        self.request_headers = request_headers
        self.refusal_header = refusal_header
        self.verdicts = verdicts or {}
        self.holders: set[Exchange] = set()
        self.idle: list[UpstreamConnection] = []
        self.retired = False

    async def vouch(self) -> bool:
        """Whether a connection that was just made reached the server that is meant."""
        return True

    def retire(self) -> None:
        """Make no more connections: the address may soon be another server's."""
        self.retired = True
        for connection in self.idle[:]:
            connection.close()
        for exchange in [e for e in self.holders if e.connection is None]:
            if exchange in self.holders:
                exchange.fail(Failure.UNREACHABLE)


class UpstreamConnection(Connection):
    """Reads responses, and hands them to the exchange that it is lent to."""

    def __init__(self, proxy: Proxy, upstream: Upstream) -> None:
        super().__init__(proxy.batch)
        self.exchange: Exchange | None = None
        self.reused = False
        self.answered = False
        self._proxy = proxy
        self._upstream = upstream
        self._partial_head = b""
        self._body: Body | None = None
        self._keep_alive = False
        self._idle_since = 0.0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._proxy.connections.add(self)

    def data_received(self, data: bytes) -> None:
        # Not left to the batch, in which a request could take these bytes for its response.
        if self.exchange is None:
            self.close()
        else:
            Connection.data_received(self, data)

    def receive(self, data: bytes) -> None:
        exchange = self.exchange
        if exchange is None:
            self.close()
            return
        self.answered = True
        try:
            if self._body is None:
                self._read_head(exchange, data)
                return
            out, rest = self._body.feed(data)
            exchange.caller.write(out)
            if rest is not None:
                self._complete(exchange, rest)
            elif len(data) >= _MIN_READ_TO_SPLICE_BYTES and isinstance(self._body, Sized):
                self._splice(exchange.caller, self._body)
        except Malformed:
            exchange.fail(Failure.MALFORMED)
        except Exception:
            exchange.caller.crash()

    def _splice(self, caller: Caller, body: Sized) -> None:
        """Pass on what else has arrived. The last byte is left to end the body in the usual way."""
        transport = caller.transport
        if not caller.can_splice or transport.is_closing() or transport.get_write_buffer_size():
            return
        taken, unsent = self._proxy.splicer.move(
            self.descriptor(), caller.descriptor(), body.remaining - 1
        )
        body.remaining -= taken
        caller.write(unsent)

    def _read_head(self, exchange: Exchange, data: bytes) -> None:
        if self._partial_head:
            data, self._partial_head = self._partial_head + data, b""
        usual = self._proxy.usual_responses.read(data)
        if usual is not None:
            self._keep_alive = True
            head, length, data = usual
            self._body, rest = exchange.respond(head, length, data)
            if rest is not None:
                self._complete(exchange, rest)
        else:
            self._read_any_head(exchange, data)

    def _read_any_head(self, exchange: Exchange, data: bytes) -> None:
        while True:
            end = data.find(b"\r\n\r\n", 0, MAX_HEAD_BYTES) + 4
            if end < 4:
                if len(data) >= MAX_HEAD_BYTES:
                    raise Malformed("the response's head has no end")
                check_line_ends(data)
                self._partial_head = data
                return
            response = parse_response(data[:end], self._proxy.response_names)
            data = data[end:]
            if response.status >= 200:
                break
            if response.status == 101:
                self._body = Body()
                exchange.switch_protocols(response, data)
                return
            if self._upstream.refusal_header in response.noted:
                exchange.admitted()
            else:
                exchange.inform(response)
        if self._upstream.refusal_header in response.noted:
            self._refused(exchange, response, data)
            return
        # A 204 has no body, but a server that declares one may go on to send it.
        self._keep_alive = response.keep_alive and (
            response.status != 204 or response.length in (0, UNTIL_CLOSE)
        )
        length = 0 if response.status in (204, 304) else response.length
        self._body, rest = exchange.respond(response.head, length, data)
        if rest is not None:
            self._complete(exchange, rest)

    def _refused(self, exchange: Exchange, response: Response, rest: bytes) -> None:
        upstream = self._upstream
        verdict = response.noted[upstream.refusal_header or b""]
        failure = upstream.verdicts.get(verdict, Failure.REFUSED)
        if failure is Failure.FULL and response.length == 0 and not exchange.request.upgrade:
            self._keep_alive = response.keep_alive
            self._complete(exchange, rest, failure)
        else:
            exchange.fail(failure)

    def _complete(self, exchange: Exchange, rest: bytes, failure: Failure | None = None) -> None:
        upstream = self._upstream
        if (
            self._keep_alive
            and not rest
            and exchange.body is None
            and not self.write_paused
            and not upstream.retired
            and len(upstream.idle) < _MAX_IDLE_CONNECTIONS
        ):
            self.exchange = exchange.connection = self._body = None
            self.reused = True
            self.answered = False
            self._idle_since = 0.0
            if self.read_paused:
                self.pause_reading(False)
            upstream.idle.append(self)
        if failure is None:
            exchange.finish()
        else:
            exchange.fail(failure)

    def eof_received(self) -> None:
        self.transport.abort()  # First, so that no request in the batch picks this connection.
        self._batch.run()
        if self.exchange is not None:
            self.exchange.upstream_closed(cleanly=True)
        self.close()

    def connection_lost(self, exc: Exception | None) -> None:
        self._batch.run()
        if self.exchange is not None:
            self._read_last_words()
        if self.exchange is not None:
            self.exchange.upstream_closed(cleanly=False)
        self.close()

    def _read_last_words(self) -> None:
        """A server that answers an upload early and closes makes the next write fail, and the
        transport then stops reading with that answer still in the socket."""
        with contextlib.suppress(OSError):
            if data := os.read(self.descriptor(), _MAX_LAST_WORDS_BYTES):
                self.receive(data)

    def close(self) -> None:
        self.exchange = None
        self._proxy.connections.discard(self)
        if self in self._upstream.idle:
            self._upstream.idle.remove(self)
        self.transport.abort()

    def close_after_writing(self) -> None:
        self.exchange = None
        self._idle_since = 0.0
        self.flush()
        self.transport.close()

    def resume_writing(self) -> None:
        self.write_paused = False
        if self.exchange is not None:
            self.exchange.upstream_drained()

    def tick(self, now: float) -> None:
        if self.exchange is not None:
            return
        if not self._idle_since:
            self._idle_since = now
        elif now - self._idle_since > self._upstream.keep_alive:
            self.close()
