"""A request's connection, as uvicorn has it.

ASGI tells of a caller's leaving only to whoever reads the body, and has no interim responses.
"""

import asyncio
import select
from typing import Any, cast

from hotseat.runtime.asgi import Receive

_PEER_CLOSED: int = getattr(select, "POLLRDHUP", 0)


def has_left(receive: Receive) -> bool:
    """Whether nobody waits for this request's work any more."""
    cycle = cast(Any, receive).__self__
    transport: asyncio.Transport = cycle.transport
    if transport.is_closing() or getattr(cycle, "response_complete", False):
        return True
    if transport.is_reading():
        return False
    poll = select.poll()
    poll.register(transport.get_extra_info("socket").fileno(), _PEER_CLOSED)
    return bool(poll.poll(0))


class RawOutlet:
    """Writes past uvicorn."""

    def __init__(self, receive: Receive) -> None:
        self._transport: asyncio.Transport = cast(Any, receive).__self__.transport

    def write(self, data: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(data)

    def close(self) -> None:
        self._transport.abort()
