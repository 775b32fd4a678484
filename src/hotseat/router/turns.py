"""A router's turns at one gate. `wire/gate.py` describes the line that carries them."""

import asyncio
import itertools
import secrets
from collections.abc import Callable
from typing import cast

from hotseat.wire import gate
from hotseat.wire.messages import Endpoint

# Far longer than a reservation lasts, so that closing takes none from a request on its way.
_IDLE_SECONDS = 5


class Turns(asyncio.Protocol):
    """Its length is the number that wait. It lasts as long as one connection.

    `on_grant` gets a turn whose slot is reserved, and whether that slot was to spare. `on_end`
    hears whether the gate is worth calling again at once. Nothing is called after `close`.
    """

    def __init__(
        self,
        endpoint: Endpoint,
        connect_timeout: float | None,
        *,
        on_grant: Callable[[bytes, bool], None],
        on_stuck: Callable[[], None],
        on_end: Callable[[bool], None],
    ) -> None:
        self.stuck = False
        self._on_grant = on_grant
        self._on_stuck = on_stuck
        self._on_end = on_end
        self._waiting: dict[bytes, None] = {}  # oldest first
        prefix = secrets.token_hex(6).encode()
        self._names = (b"%b-%d" % (prefix, number) for number in itertools.count())
        self._transport: asyncio.Transport | None = None
        self._call = gate.line_call(
            endpoint.secret or "", endpoint.limit, endpoint.patience_seconds
        )
        self._greeting_due = gate.LINE_OPENED
        self._listener = gate.Listener()
        self._used = self._closed = False
        loop = asyncio.get_running_loop()
        self._idle_check = loop.call_later(_IDLE_SECONDS, self._end_if_idle)
        self._dialling = loop.create_task(self._dial(endpoint, connect_timeout))

    def __len__(self) -> int:
        return len(self._waiting)

    def keep(self, count: int) -> None:
        """Have this many wait. Those that have waited longest stay."""
        words = []
        while len(self._waiting) < count:
            self._waiting[turn := next(self._names)] = None
            words.append(gate.say(gate.WAIT, turn))
        while len(self._waiting) > count:
            words.append(gate.say(gate.DROP, self._waiting.popitem()[0]))
        if words:
            self._say(b"".join(words))

    def give_back(self, turn: bytes) -> None:
        """For a reservation that may not have been used."""
        self._say(gate.say(gate.DROP, turn))

    def close(self) -> None:
        self._closed = True
        self._waiting.clear()
        self._idle_check.cancel()
        self._dialling.cancel()
        if self._transport is not None:
            self._transport.abort()

    async def _dial(self, endpoint: Endpoint, timeout: float | None) -> None:
        loop = asyncio.get_running_loop()
        try:
            async with asyncio.timeout(timeout):
                await loop.create_connection(lambda: self, endpoint.host, endpoint.port)
        except OSError:
            self._end()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._say(self._call + b"".join(gate.say(gate.WAIT, turn) for turn in self._waiting))

    def data_received(self, data: bytes) -> None:
        if due := self._greeting_due:
            if not due.startswith(data[: len(due)]):
                self._end()
                return
            self._greeting_due, data = due[len(data) :], data[len(due) :]
        self._used = True
        for verb, turn in self._listener.hear(data):
            if verb in (gate.GO, gate.NOW) and turn in self._waiting:
                del self._waiting[turn]
                self._on_grant(turn, verb == gate.NOW)
            elif verb in (gate.STUCK, gate.UNSTUCK) and not self._closed:
                self.stuck = verb == gate.STUCK
                self._on_stuck()

    def connection_lost(self, exc: Exception | None) -> None:
        self._end()

    def _say(self, words: bytes) -> None:
        self._used = True
        if self._transport is not None and not self._transport.is_closing():
            self._transport.write(words)

    def _end_if_idle(self) -> None:
        if self._used or self._waiting:
            self._used = False
            loop = asyncio.get_running_loop()
            self._idle_check = loop.call_later(_IDLE_SECONDS, self._end_if_idle)
        else:
            self._end()

    def _end(self) -> None:
        if not self._closed:
            # A gate in a blocked process is silent, and that alone says nothing against it.
            sound = not self._greeting_due or not self._waiting
            self.close()
            self._on_end(sound)
