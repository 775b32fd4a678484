"""One installation as the SDK reaches it: its admin API, its router, and tokens for its seats."""

import contextlib
import functools
import http.client
import time
from collections.abc import Iterator, Mapping

from hotseat.backends.local.state_folder import StateFolder
from hotseat.client.admin import Body
from hotseat.client.calling import TOKEN_HEADER
from hotseat.client.connections import Connections, KeptAdmin
from hotseat.client.finding import find_admin, find_router
from hotseat.client.trust import Trust
from hotseat.model.keys import SeatKey
from hotseat.model.problems import ERROR_HEADER, ErrorCode

_TOKEN_SECONDS = 3600
_MAX_TOKENS = 10_000


class Site:
    """Finds each server only when it is first needed."""

    def __init__(
        self,
        api: str | None,
        token: str | None,
        router: str | None,
        folder: StateFolder,
        timeout: float,
        trust: Trust,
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
