"""A router's connection to an agent's gate."""

import asyncio
import contextlib

from hotseat.proxy.caller import Caller
from hotseat.proxy.exchange import Exchange
from hotseat.proxy.heads import MAX_HEAD_BYTES

# A response that has begun may never end, and only closing tells its server that nobody reads it.
_UNREAD_RESPONSE_SECONDS = 1.0


class GateCaller(Caller):
    """Its exchange outlasts it: a server goes on working, and only its answer says that it has
    done. What is written to a caller that has left is dropped."""

    max_head_bytes = 4 * MAX_HEAD_BYTES  # The router's limit, and room for what it adds.
    left = False

    def eof_received(self) -> None:
        self._batch.run()
        exchange = self.exchange
        if exchange is None or exchange.connection is None:
            super().eof_received()
        elif not self.left:
            self.left = self._closing = True
            self.write_paused = False
            self._unread = b""
            self.transport.abort()
            connection = exchange.connection
            connection.pause_reading(False)
            if exchange.body is not None and not connection.transport.is_closing():
                connection.flush()
                with contextlib.suppress(OSError):
                    connection.transport.write_eof()  # Or it would wait for the rest for good.
            _outlast(exchange, overdue=False)


def _outlast(exchange: Exchange, overdue: bool) -> None:
    if overdue:
        exchange.abandon()
    elif not exchange.ended:
        loop = asyncio.get_running_loop()
        loop.call_later(_UNREAD_RESPONSE_SECONDS, _outlast, exchange, exchange.responded)
