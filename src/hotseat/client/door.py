"""Calls to one sandbox's server, whose answers are not to be trusted."""

import contextlib
import http.client
import json
import math
import time
from collections.abc import Generator, Iterator
from typing import Any, NoReturn

from hotseat.client.admin import Body
from hotseat.client.calling import TOKEN_HEADER
from hotseat.client.connections import with_query
from hotseat.client.errors import ApiError, Unreachable, refusal
from hotseat.client.site import Site
from hotseat.model.keys import SeatKey

NOT_A_SANDBOX = 'the answer is not a sandbox\'s; has its pool "runtime: sandbox"?'


_MAX_EVENT_BYTES = 32 * 1024 * 1024


class Door:
    """The way to one sandbox's server."""

    def __init__(self, site: Site, seat: SeatKey, token: str | None) -> None:
        self._site, self._seat, self._token = site, seat, token
        self.start: str | None = None
        self.memory: str | None = None

    @contextlib.contextmanager
    def open(
        self,
        method: str,
        route: str,
        body: Body | dict[str, Any] = None,
        *,
        patient: bool = False,
        within: float | None = None,
        **query: str | None,
    ) -> Iterator[http.client.HTTPResponse]:
        """`patient` is for an answer that may rightly be silent for any time."""
        headers = {"X-Hotseat-Tenant": self._seat.tenant}  # A group's token names none.
        if self._token:
            headers[TOKEN_HEADER] = self._token
        seat = None if self._token else self._seat
        target = with_query(f"/fn/{self._seat.function}{route}", query)
        sent = json.dumps(body).encode() if isinstance(body, dict) else body
        timeout = None if patient else self._site.timeout
        with self._site.request(seat, method, target, headers, sent, timeout, within) as response:
            self.start = response.getheader("X-Hotseat-Start", self.start)
            if self.start != "reused":
                self.memory = None
            self.memory = response.getheader("X-Hotseat-Memory", self.memory)
            if response.status != 200:
                raise refusal(response)
            yield response

    def ask(
        self, method: str, route: str, body: Body | dict[str, Any] = None, **query: Any
    ) -> dict[str, Any]:
        with self.open(method, route, body, **query) as response:
            return _event(response.read(_MAX_EVENT_BYTES))

    def events(
        self,
        method: str,
        route: str,
        body: dict[str, Any] | None = None,
        within: float | None = None,
        **query: Any,
    ) -> Generator[dict[str, Any], None, None]:
        """`within` bounds the time spent waiting for them, as a tenant can subvert its server."""
        with self.open(method, route, body, within=within, **query) as response:
            unread, left = b"", within or math.inf
            while left > 0:
                began = time.monotonic()
                # Not `readline`, which takes a broken connection for the end.
                if not (piece := response.read1(1 << 20)):
                    return
                left -= time.monotonic() - began
                *lines, unread = (unread + piece).split(b"\n")
                if len(unread) > _MAX_EVENT_BYTES:
                    raise Unreachable("the sandbox sent an event of over 32 MiB")
                for event in map(_event, lines):
                    if "detail" in event:
                        raise ApiError.of(str(event["code"]), str(event["detail"]))
                    yield event
        raise Unreachable("the sandbox did not keep the timeout; hibernate or delete it")


class _Event(dict[str, Any]):
    def __missing__(self, name: str) -> NoReturn:
        raise Unreachable(NOT_A_SANDBOX)


def _event(line: bytes) -> dict[str, Any]:
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(event := json.loads(line, object_hook=_Event), dict):
            return event
    raise Unreachable(NOT_A_SANDBOX)


def flag(value: bool) -> str | None:
    return "true" if value else None
