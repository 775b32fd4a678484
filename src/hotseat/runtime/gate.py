"""Stands between an instance's port and the user's application."""

import functools
import hmac
import time
from email.utils import formatdate
from typing import Any

from hotseat.runtime.asgi import App, Message, Receive, Scope, Send
from hotseat.wire.control import CLAIM_HEADER, REFUSED_HEADER


class Gate:
    """Refuses, before any user code runs, a request that does not carry this instance's claim.

    A router sends a refused request elsewhere, so no answer of the application's may look like one.
    """

    def __init__(self) -> None:
        self._app: App | None = None
        self._secret = b""
        self._state: dict[str, Any] = {}

    def open(self, app: App, secret: str, state: dict[str, Any]) -> None:
        self._app, self._secret, self._state = app, secret.encode(), state

    def close(self) -> None:
        self._app = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        claim = _take_claim(scope["headers"])
        if self._app is None or not hmac.compare_digest(claim, self._secret):
            await _refuse(scope, send)
            return

        async def send_checked(message: Message) -> None:
            if message["type"].endswith("http.response.start"):
                message = {**message, "headers": _response_headers(message)}
            await send(message)

        scope["state"] = self._state.copy()
        await self._app(scope, receive, send_checked)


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


async def _refuse(scope: Scope, send: Send) -> None:
    kind = "websocket.http.response" if scope["type"] == "websocket" else "http.response"
    body = b"This instance answers only its own seat's requests. Send them to the router.\n"
    headers = [(REFUSED_HEADER, b"claim"), (b"content-length", b"%d" % len(body))]
    await send({"type": f"{kind}.start", "status": 421, "headers": headers})
    await send({"type": f"{kind}.body", "body": body})
