"""Stands between an instance's port and the user's application."""

import asyncio
import functools
import time
from email.utils import formatdate
from typing import Any

from hotseat.decisions.gatekeeper import Gatekeeper
from hotseat.runtime.asgi import App, Message, Receive, Scope, Send
from hotseat.runtime.callers import RawOutlet, has_left
from hotseat.wire import gate
from hotseat.wire.control import CLAIM_HEADER, REFUSED_HEADER
from hotseat.wire.gate import Terms
from hotseat.wire.memory import HEADER as MEMORY_HEADER


class Gate:
    """Refuses, before any user code runs, a request without this instance's claim or a free slot.

    A router sends a refused request elsewhere, so no answer of the application's may look like one.
    """

    _app: App

    def __init__(self) -> None:
        self._keeper: Gatekeeper[Receive] | None = None
        self._state: dict[str, Any] = {}
        self._news: list[tuple[bytes, bytes]] = []

    def open(self, app: App, secret: str, state: dict[str, Any]) -> None:
        self._app, self._state = app, state
        self.rekey(secret)

    def rekey(self, secret: str) -> None:
        later = asyncio.get_running_loop().call_later
        self._keeper = Gatekeeper(secret, has_left, time.monotonic, later)

    def announce(self, memory: str | None) -> None:
        """The next response says what became of the seat's memory."""
        self._news = [(MEMORY_HEADER, memory.encode())] if memory else []

    def close(self) -> None:
        self._keeper = None

    def hang_up(self) -> None:
        """End the routers' lines, which a stopping server would wait for."""
        if self._keeper is not None:
            self._keeper.hang_up_all()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        keeper = self._keeper
        if keeper is None or (terms := keeper.read(_take_claim(scope["headers"]))) is None:
            await _answer(scope, send, 421, gate.WRONG_CLAIM, gate.WRONG_CLAIM_TEXT)
        elif terms.call == gate.STATE:
            await _answer(scope, send, 200, gate.STATE, keeper.state())
        elif terms.call:
            await _keep_line(keeper, terms, receive)
        elif not keeper.admit(receive, terms):
            await _answer(scope, send, 503, gate.FULL, b"")
        else:

            async def send_checked(message: Message) -> None:
                if message["type"].endswith("http.response.start"):
                    message = {**message, "headers": _response_headers(message)}
                    if self._news:
                        message["headers"] += self._news
                        self._news = []
                await send(message)

            try:
                if terms.confirm:
                    RawOutlet(receive).write(gate.ADMITTED)
                scope["state"] = self._state.copy()
                await self._app(scope, receive, send_checked)
            finally:
                keeper.release(receive)


async def _keep_line(keeper: Gatekeeper[Receive], terms: Terms, receive: Receive) -> None:
    line = keeper.open_line(RawOutlet(receive), terms)
    try:
        while (message := await receive())["type"] == "http.request":
            keeper.hear(line, message["body"])
    finally:
        keeper.hang_up(line)


def _take_claim(headers: list[tuple[bytes, bytes]]) -> bytes:
    for at in range(len(headers) - 1, -1, -1):
        if headers[at][0] == CLAIM_HEADER:
            return headers.pop(at)[1]
    return b""


def _response_headers(message: Message) -> list[tuple[bytes, bytes]]:
    headers = []
    dated = False
    for name, value in message.get("headers", ()):
        # Against ASGI, but h11 takes a name as text too.
        lower = (name.encode() if isinstance(name, str) else bytes(name)).lower()
        dated = dated or lower == b"date"
        if lower != REFUSED_HEADER:
            headers.append((name, value))
    if not dated:
        headers.append((b"date", _date(int(time.time()))))
    return headers


@functools.lru_cache(maxsize=1)
def _date(second: int) -> bytes:
    return formatdate(second, usegmt=True).encode()


async def _answer(scope: Scope, send: Send, status: int, mark: bytes, body: bytes) -> None:
    kind = "websocket.http.response" if scope["type"] == "websocket" else "http.response"
    headers = [(REFUSED_HEADER, mark), (b"content-length", b"%d" % len(body))]
    await send({"type": f"{kind}.start", "status": status, "headers": headers})
    await send({"type": f"{kind}.body", "body": body})
