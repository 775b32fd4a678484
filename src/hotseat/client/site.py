"""One installation as the SDK reaches it: its admin API, its router, and tokens for its seats."""

import contextlib
import functools
import http.client
import json
import math
import time
from collections.abc import Generator, Iterator, Mapping
from typing import Any, NoReturn

from hotseat.backends.local.state_folder import StateFolder
from hotseat.client.admin import Body
from hotseat.client.calling import TOKEN_HEADER
from hotseat.client.connections import Connections, KeptAdmin, with_query
from hotseat.client.errors import ApiError, Unreachable, refusal
from hotseat.client.finding import find_admin, find_router
from hotseat.client.trust import Trust
from hotseat.model.keys import SeatKey
from hotseat.model.problems import ERROR_HEADER, ErrorCode

NOT_A_SANDBOX = 'the answer is not a sandbox\'s; has its pool "runtime: sandbox"?'

_TOKEN_SECONDS = 3600
_MAX_TOKENS = 10_000
_MAX_EVENT_BYTES = 32 * 1024 * 1024


class Site:
    """Finds each server only when it is first needed."""

    def __init__(
        self,
        api: str | None,
        token: str | None,
        router: str | None,
        folder: StateFolder,
        timeout: float,
        trust: Trust | None = None,
    ) -> None:
        self._trust = trust
        self._api, self._token, self._router = api, token, router
        self.folder, self.timeout = folder, timeout
        self._announced: int | None = None
        self._tokens: dict[SeatKey, tuple[str, float]] = {}

    @property
    def admin(self) -> KeptAdmin:
        self._follow_restart()
        return self._admin

    @property
    def router(self) -> Connections:
        self._follow_restart()
        return self._connections

    @functools.cached_property
    def _admin(self) -> KeptAdmin:
        return KeptAdmin(*find_admin(self._api, self._token, self.folder), self._trust)

    @functools.cached_property
    def _connections(self) -> Connections:
        url = self._router or find_router(self._admin)
        return Connections((url if "://" in url else f"http://{url}").rstrip("/"), self._trust)

    def _follow_restart(self) -> None:
        """The state folder's `up` may have other ports by now."""
        if self._api is None and (announced := self.folder.announced_at()) != self._announced:
            self._announced = announced
            self.close()

    def token_for(self, seat: SeatKey) -> str:
        token, renew_at = self._tokens.get(seat, ("", 0))
        if renew_at < time.time():
            token = self.admin.token(seat, _TOKEN_SECONDS).token
            if len(self._tokens) >= _MAX_TOKENS:
                self._tokens.clear()
            self._tokens[seat] = token, time.time() + _TOKEN_SECONDS / 2
        return token

    @contextlib.contextmanager
    def request(
        self,
        seat: SeatKey | None,
        method: str,
        target: str,
        headers: Mapping[str, str],
        body: Body,
        timeout: float | None,
        body_timeout: float | None = None,
    ) -> Iterator[http.client.HTTPResponse]:
        """To the router, with a token for `seat`. One whose key was retired is replaced."""
        for last in (not isinstance(body, bytes | None), True):
            sent = {**headers, TOKEN_HEADER: self.token_for(seat)} if seat else headers
            with self.router.request(method, target, sent, body, timeout, body_timeout) as response:
                if seat and response.getheader(ERROR_HEADER) == ErrorCode.UNAUTHENTICATED:
                    self._tokens.clear()
                    if not last:
                        continue
                yield response
                return

    def close(self) -> None:
        """A later call finds the servers anew."""
        if admin := vars(self).pop("_admin", None):
            admin.connections.close()
        if router := vars(self).pop("_connections", None):
            router.close()


class Door:
    """The way to one sandbox's server."""

    def __init__(self, site: Site, seat: SeatKey, token: str | None) -> None:
        self.site, self.seat, self._token = site, seat, token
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
        headers = {"X-Hotseat-Tenant": self.seat.tenant}  # A group's token names none.
        if self._token:
            headers[TOKEN_HEADER] = self._token
        seat = None if self._token else self.seat
        target = with_query(f"/fn/{self.seat.function}{route}", query)
        sent = json.dumps(body).encode() if isinstance(body, dict) else body
        timeout = None if patient else self.site.timeout
        with self.site.request(seat, method, target, headers, sent, timeout, within) as response:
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
