"""Calls to the API server."""

import asyncio
import contextlib
import random
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Mapping
from typing import Generic, Literal, NamedTuple, TypeVar

import aiohttp
import msgspec

from hotseat import __version__
from hotseat.backends.kubernetes.credentials import Access, Credentials
from hotseat.backends.kubernetes.decoding import decode
from hotseat.backends.kubernetes.lag import Lags
from hotseat.backends.kubernetes.objects import Address
from hotseat.backends.kubernetes.rate_limit import RateLimit, Urgency
from hotseat.model.declared import Value
from hotseat.model.errors import BackendError

T = TypeVar("T")
Verb = Literal["get", "list", "watch", "create", "apply", "patch", "delete"]
Query = Mapping[str, str]

PAGE_SIZE = 500

_JSON = "application/json"
_FORMS: dict[Verb, tuple[str, str]] = {
    "get": ("GET", _JSON),
    "list": ("GET", _JSON),
    "watch": ("GET", _JSON),
    "create": ("POST", _JSON),
    "apply": ("PATCH", "application/apply-patch+yaml"),
    "patch": ("PATCH", "application/json-patch+json"),
    "delete": ("DELETE", _JSON),
}
_CALL_SECONDS = 30
_LIST_SECONDS = 90
_CONNECT_SECONDS = 5
_MAX_TRIES = 6
_MAX_RETRY_AFTER_SECONDS = 10


class Unreachable(BackendError):
    """No answer came. A write may or may not have been made."""


class Refused(BackendError):
    """The API server answered with an error. `message` is in its own words."""

    def __init__(self, code: int, reason: str, message: str) -> None:
        super().__init__(f"Kubernetes answered {code}: {message}")
        self.code = code
        self.reason = reason
        self.message = message

    @property
    def transient(self) -> bool:
        return self.code in (401, 408, 429) or self.code >= 500


class Call(NamedTuple):
    """`result` is an HTTP status, or 0 where none came."""

    verb: Verb
    resource: str
    result: int


class _Status(Value, frozen=True):
    code: int = 500
    reason: str = ""
    message: str = ""


class _ListMeta(Value, frozen=True):
    resource_version: str
    next: str = msgspec.field(name="continue", default="")


class _Page(Value, Generic[T], frozen=True):
    metadata: _ListMeta
    items: list[T] | None = None


def refusal(body: bytes, code: int | None = None) -> Refused:
    try:
        status = msgspec.json.decode(body, type=_Status)
    except msgspec.DecodeError:
        status = _Status(message=body[:500].decode(errors="replace").strip())
    return Refused(code or status.code, status.reason, status.message)


class Client:
    """Any call may be sent twice, so every write must be conditional or name its own object."""

    def __init__(self, access: Access, manager: str, qps: float, burst: int) -> None:
        self.requests: Counter[Call] = Counter()
        self.lags = Lags()
        self._server = access.server
        self._manager = manager
        self._credentials = Credentials(access)
        self._limit = RateLimit(qps, burst)
        self._session = aiohttp.ClientSession(
            # Each watch holds a connection; the rate limit and the timeouts bound the others.
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=60),
            headers={"User-Agent": f"hotseat/{__version__}", "Accept": f"{_JSON}, */*"},
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def close(self) -> None:
        await self._session.close()

    async def call(
        self,
        verb: Verb,
        address: Address,
        body: object = None,
        *,
        query: Query | None = None,
        urgency: Urgency = Urgency.UPKEEP,
        seconds: float = _CALL_SECONDS,
    ) -> bytes:
        """The answer's body, within `seconds` in all. Raises Refused or Unreachable."""
        with self._reaching():
            async with asyncio.timeout(seconds):
                response = await self._send(verb, address, body, query or {}, urgency, None)
                async with response:
                    return await response.read()

    async def find(self, address: Address, urgency: Urgency = Urgency.UPKEEP) -> bytes | None:
        """One object, or None if the server says that there is none."""
        try:
            return await self.call("get", address, urgency=urgency)
        except Refused as error:
            if error.code != 404:
                raise
            return None

    async def list(
        self, address: Address, kind: type[T], selector: str, urgency: Urgency = Urgency.UPKEEP
    ) -> tuple[list[T], int]:
        """Everything as of one version, which is no older than the call."""
        decoder = msgspec.json.Decoder(_Page[kind])  # type: ignore[valid-type]
        items: list[T] = []
        paging = {"limit": str(PAGE_SIZE)}
        while True:
            query = {"labelSelector": selector, **paging}
            try:
                answer = await self.call(
                    "list", address, query=query, urgency=urgency, seconds=_LIST_SECONDS
                )
            except Refused as error:
                if error.code != 410 or "continue" not in paging:
                    raise
                # Paging took longer than the server keeps history, and might again.
                items, paging = [], {}
                continue
            page = decode(decoder, answer)
            items += page.items or ()
            if not page.metadata.next:
                return items, int(page.metadata.resource_version)
            paging["continue"] = page.metadata.next

    @contextlib.asynccontextmanager
    async def stream(
        self, verb: Verb, address: Address, query: Query, *, silence_seconds: float | None
    ) -> AsyncIterator[AsyncIterator[bytes]]:
        """The answer's body as it comes. Raises Refused or Unreachable."""
        with self._reaching():
            async with asyncio.timeout(_CALL_SECONDS):
                response = await self._send(
                    verb, address, None, query, Urgency.UPKEEP, silence_seconds
                )
            async with response:
                yield response.content.iter_any()

    @contextlib.contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except TimeoutError:
            raise Unreachable(f"Kubernetes at {self._server} did not answer in time") from None
        except (aiohttp.ClientError, OSError) as error:
            cause = str(error) or type(error).__name__
            raise Unreachable(f"Kubernetes at {self._server} cannot be reached: {cause}") from None

    async def _send(
        self,
        verb: Verb,
        address: Address,
        body: object,
        query: Query,
        urgency: Urgency,
        silence_seconds: float | None,
    ) -> aiohttp.ClientResponse:
        method, content_type = _FORMS[verb]
        if verb in ("create", "apply", "patch"):
            query = {"fieldManager": self._manager, **query}
        timeout = aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS, sock_read=silence_seconds)
        tries, renewed = 0, False
        while True:
            tries += 1
            await self._limit.take(urgency)
            identity = await self._credentials.current()
            result = 0
            try:
                response = await self._session.request(
                    method,
                    self._server + address.path,
                    params=query,
                    data=None if body is None else msgspec.json.encode(body),
                    headers={"Content-Type": content_type, **identity.headers},
                    ssl=identity.tls,
                    timeout=timeout,
                    allow_redirects=False,
                )
                result = response.status
            except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError) as error:
                # A pooled connection may have been closed just as it was used.
                if tries > 1 or isinstance(error, aiohttp.ClientConnectorError):
                    raise
                continue
            finally:
                self.requests[Call(verb, address.resource, result)] += 1
            if result < 300:
                return response
            async with response:
                refused = refusal(await response.read(), result)
            if result == 401 and not renewed:
                self._credentials.refused(identity)
                renewed = True
            elif tries < _MAX_TRIES and (pause := _retry_after(response)) is not None:
                await asyncio.sleep(pause * random.uniform(1, 1.25))
            else:
                raise refused


def _retry_after(response: aiohttp.ClientResponse) -> float | None:
    asked = response.headers.get("Retry-After", "")
    if asked.isdecimal() and (response.status == 429 or response.status >= 500):
        return min(int(asked), _MAX_RETRY_AFTER_SECONDS)
    return 1 if response.status == 429 else None
