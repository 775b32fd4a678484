"""HTTP as registries speak it: challenges, tokens, redirects and passing faults.

No error quotes a URL, because a redirect's or an upload's holds a signature.
"""

import asyncio
import base64
import contextlib
import random
import re
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from time import monotonic

import aiohttp
import msgspec
from yarl import URL

from hotseat.model.errors import HotseatError, InvalidInput
from hotseat.model.references import is_loopback
from hotseat.model.text import shortened, visible
from hotseat.model.values import now
from hotseat.wire.agent_calls import Login, RegistryAccess

ATTEMPTS = 4
# For a registry that is away, where a tenant's request may be waiting for it.
RESTART_SECONDS = 8

_FIRST_PAUSE_SECONDS = 0.1
_MAX_PAUSE_SECONDS = 10
_AWAY_PAUSE_SECONDS = 0.4
_MAX_REDIRECTS = 5
_MAX_TOKENS = 1000
_MAX_SMALL_BODY_BYTES = 256 * 1024
_TIMEOUT = aiohttp.ClientTimeout(total=1800, sock_connect=10, sock_read=60)
_REDIRECTS = (301, 302, 303, 307, 308)
_PASSING = (408, 429, 500, 502, 503, 504)
_NO_BACKEND = (502, 503)
_PARAMETER = re.compile(r'(\w+)\s*=\s*(?:"([^"]*)"|([^\s,]*))')

# A body that is sent again must be made again.
Body = bytes | Callable[[], AsyncIterator[bytes]] | None
# For credentials that change. None leaves those of the RegistryAccess.
Logins = Callable[[], Awaitable[Login | None]]


class RegistryError(HotseatError):
    """A registry did not do what was asked."""


class AccessDenied(RegistryError):
    """A registry wants other credentials."""


class Damaged(RegistryError):
    """What a registry has or sent does not match its digest, or a blob is missing."""


class Unavailable(RegistryError):
    """A fault that may pass. Before `expected_by`, the registry may just be restarting."""

    expected_by = 0.0

    def __init__(self, message: str, retry_after_seconds: float = 0) -> None:
        super().__init__(message)
        self.retry_after_seconds = retry_after_seconds


class Retries:
    """The patience of one operation."""

    def __init__(self) -> None:
        self._failures = 0
        self._expected_by = 0.0

    async def pause_after(self, error: Unavailable) -> None:
        """Wait before the next attempt, or raise the error if there is to be none."""
        self._expected_by = self._expected_by or error.expected_by
        if monotonic() < min(self._expected_by, error.expected_by):
            await asyncio.sleep(_AWAY_PAUSE_SECONDS * random.uniform(0.25, 1))
            return
        self._failures += 1
        if self._failures >= ATTEMPTS or error.retry_after_seconds > _MAX_PAUSE_SECONDS:
            raise error
        pause = _FIRST_PAUSE_SECONDS * 2**self._failures * random.uniform(0.5, 1)
        await asyncio.sleep(max(pause, error.retry_after_seconds))


class _Token(msgspec.Struct):
    token: str | None = None
    access_token: str | None = None


class _Error(msgspec.Struct):
    message: str = ""
    detail: object = None


class _Errors(msgspec.Struct):
    errors: list[_Error]


@dataclass
class _Call:
    method: str
    url: URL
    headers: Mapping[str, str]
    body: Body


class Transport:
    """Credentials go only to the registry's own origin, and to the token service that it names."""

    def __init__(
        self, access: RegistryAccess, logins: Logins | None = None, restart_seconds: float = 0
    ) -> None:
        self.name = f"registry {access.host}"
        self._restart_seconds = restart_seconds
        # For all calls, so that in a longer outage each fails quickly.
        self._away_since: float | None = None
        self._login = access.login or Login()
        self._logins = logins
        self._origin = URL(f"{'http' if access.plain_http else 'https'}://{access.host}")
        self._may_be_plain = is_loopback(access.host) and not access.plain_http
        self._tls = _tls(access.ca)
        self._session: aiohttp.ClientSession | None = None
        # By scope. One that has expired is refused, and then replaced.
        self._authorizations: dict[str, str] = {}
        # A password holds for every scope.
        self._basic: str | None = None

    async def close(self) -> None:
        if self._session is not None:
            await self._session.close()

    @contextlib.asynccontextmanager
    async def request(
        self,
        method: str,
        target: str | URL,
        scope: str,
        headers: Mapping[str, str] | None = None,
        body: Body = None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """One attempt. `scope` has the token scopes that it needs, between spaces.

        Raises RegistryError: Unavailable also for a fault while the response is being read.
        """
        with self._noting_absence(), self._translating():
            try:
                response = await self._authorized(self._call(method, target, headers, body), scope)
            except aiohttp.ClientConnectorSSLError as error:
                # A registry on loopback has nobody between it and us, and seldom a certificate.
                if not self._may_be_plain or "WRONG_VERSION_NUMBER" not in str(error.os_error):
                    raise
                self._origin = self._origin.with_scheme("http")
                response = await self._authorized(self._call(method, target, headers, body), scope)
            async with response:
                await self._check(response)
                yield response

    async def refusal(self, response: aiohttp.ClientResponse) -> str:
        """An unexpected answer in words."""
        return self._in_words(response, await self._error_in(response))

    async def _error_in(self, response: aiohttp.ClientResponse) -> _Error:
        with contextlib.suppress(ValueError, IndexError, RecursionError, RegistryError):
            body = await self.read(response, _MAX_SMALL_BODY_BYTES)
            return msgspec.json.decode(body, type=_Errors).errors[0]
        return _Error()

    def _in_words(self, response: aiohttp.ClientResponse, error: _Error) -> str:
        reason = f" ({visible(shortened(error.message))})" if error.message else ""
        return f"{self.name} answered {response.status}{reason}"

    async def read(self, response: aiohttp.ClientResponse, limit_bytes: int) -> bytes:
        body = bytearray()
        async for piece in response.content.iter_any():
            body += piece
            if len(body) > limit_bytes:
                raise RegistryError(f"{self.name} sent more than the {limit_bytes:,} bytes allowed")
        return bytes(body)

    def follow(self, response: aiohttp.ClientResponse, location: str | None) -> URL:
        """Where a response points, exactly as it was written."""
        try:
            url = response.url.join(URL(location or "", encoded=True))
        except ValueError:
            location = None
        if not location:
            raise RegistryError(f"{self.name} answered {response.status} without a valid Location")
        if url.scheme not in ("https", self._origin.scheme):
            raise RegistryError(f"{self.name} pointed away from HTTPS; correct its public address")
        return url.with_user(None)

    def _call(
        self, method: str, target: str | URL, headers: Mapping[str, str] | None, body: Body
    ) -> _Call:
        url = target if isinstance(target, URL) else self._origin.join(URL(target))
        return _Call(method, url, headers or {}, body)

    async def _authorized(self, call: _Call, scope: str) -> aiohttp.ClientResponse:
        response = await self._redirected(call, self._authorizations.get(scope, self._basic))
        if response.status != 401 or not self._is_own(response.url):
            return response
        response.release()
        if self._logins is not None:
            self._login = await self._logins() or self._login
        authorization = await self._answer(response, scope)
        if len(self._authorizations) >= _MAX_TOKENS:
            del self._authorizations[next(iter(self._authorizations))]
        self._authorizations[scope] = authorization
        return await self._redirected(call, authorization)

    async def _redirected(self, call: _Call, authorization: str | None) -> aiohttp.ClientResponse:
        url = call.url
        for _ in range(_MAX_REDIRECTS + 1):
            headers = dict(call.headers)
            if authorization and self._is_own(url):
                headers["Authorization"] = authorization
            data = call.body() if callable(call.body) else call.body
            response = await self._send(call.method, url, headers, data)
            if response.status not in _REDIRECTS:
                return response
            response.release()
            url = self.follow(response, response.headers.get("Location"))
        raise RegistryError(f"{self.name} redirected more than {_MAX_REDIRECTS} times")

    async def _send(
        self, method: str, url: URL, headers: Mapping[str, str], data: object
    ) -> aiohttp.ClientResponse:
        if self._session is None:
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(ssl=self._tls, limit=0),
                timeout=_TIMEOUT,
                cookie_jar=aiohttp.DummyCookieJar(),
                headers={"Accept-Encoding": "identity"},
                auto_decompress=False,
            )
        try:
            response = await self._session.request(
                method, url, headers=headers, data=data, allow_redirects=False
            )
        except aiohttp.ClientConnectionError:
            self._away_since = self._away_since or monotonic()
            raise
        # As a proxy answers for it. One that names a pause is obeyed instead.
        away = response.status in _NO_BACKEND and "Retry-After" not in response.headers
        self._away_since = (self._away_since or monotonic()) if away else None
        return response

    def _is_own(self, url: URL) -> bool:
        own = self._origin
        return (url.scheme, url.host, url.port) == (own.scheme, own.host, own.port)

    async def _answer(self, response: aiohttp.ClientResponse, scope: str) -> str:
        """The `Authorization` that meets a challenge."""
        for challenge in response.headers.getall("WWW-Authenticate", ()):
            scheme, _, rest = challenge.partition(" ")
            if scheme.lower() == "bearer":
                values = {m[1].lower(): m[2] or m[3] or "" for m in _PARAMETER.finditer(rest)}
                token = self._login.registry_token or await self._token(response, values, scope)
                if not re.fullmatch(r"[!-~]+", token):
                    raise RegistryError(f"there is no valid token for {self.name}")
                return f"Bearer {token}"
            if scheme.lower() == "basic" and self._login.password:
                self._basic = _basic(self._login)
                return self._basic
        raise self._denied(f"{self.name} answered 401")

    async def _token(
        self, challenge: aiohttp.ClientResponse, values: dict[str, str], scope: str
    ) -> str:
        realm, login = self.follow(challenge, values.get("realm")), self._login
        service = {"service": values["service"]} if "service" in values else {}
        if login.identity_token:
            form = {"grant_type": "refresh_token", "refresh_token": login.identity_token}
            form |= {"client_id": "hotseat", "scope": scope, **service}
            response = await self._send("POST", realm, {}, form)
        else:
            query = [*service.items(), *(("scope", one) for one in scope.split())]
            headers = {"Authorization": _basic(login)} if login.password else {}
            response = await self._send("GET", realm.extend_query(query), headers, None)
        async with response:
            await self._check(response)
            if response.status != 200:
                raise self._denied(f"the token service of {await self.refusal(response)}")
            body = await self.read(response, _MAX_SMALL_BODY_BYTES)
        try:
            answer = msgspec.json.decode(body, type=_Token)
        except ValueError:
            return ""
        return answer.token or answer.access_token or ""

    async def _check(self, response: aiohttp.ClientResponse) -> None:
        if response.status in _PASSING:
            error = await self._error_in(response)
            # Go's error for JSON that is cut short, as Distribution passes it on.
            if isinstance(error.detail, dict) and error.detail.keys() == {"Offset"}:
                raise Damaged(f"{self.name} has only a part of the manifest")
            raise Unavailable(self._in_words(response, error), _retry_after(response))
        if response.status in (401, 403):
            raise self._denied(await self.refusal(response))

    def _denied(self, problem: str) -> AccessDenied:
        if self._login == Login():
            return AccessDenied(f'{problem}; give Hotseat a Docker config with it under "auths"')
        return AccessDenied(f"{problem}; check its credentials, and what they may do")

    @contextlib.contextmanager
    def _noting_absence(self) -> Iterator[None]:
        try:
            yield
        except Unavailable as error:
            if self._away_since is not None:
                error.expected_by = self._away_since + self._restart_seconds
            raise

    @contextlib.contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except aiohttp.ClientConnectorCertificateError as error:
            cause = getattr(error.certificate_error, "verify_message", "it is not valid")
            raise RegistryError(
                f"the certificate of {self.name} is not trusted ({cause}); give Hotseat its CA"
            ) from None
        except aiohttp.ClientConnectorSSLError:
            raise RegistryError(
                f"{self.name} does not speak TLS; plain HTTP is only for loopback, and for a "
                "registry that is given as --registry http://..."
            ) from None
        except aiohttp.ClientConnectorError as error:
            cause = error.os_error.strerror or type(error.os_error).__name__
            raise Unavailable(f"{self.name} cannot be reached: {cause}") from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Unavailable(f"a call to {self.name} broke off: {type(error).__name__}") from None


def _tls(ca: str | None) -> ssl.SSLContext | bool:
    if ca is None:
        return True
    context = ssl.create_default_context()
    try:
        context.load_verify_locations(cadata=ca)
    except (ssl.SSLError, ValueError, TypeError):
        raise InvalidInput("the registry's CA is not a certificate in PEM") from None
    return context


def _basic(login: Login) -> str:
    return "Basic " + base64.b64encode(f"{login.username}:{login.password}".encode()).decode()


def _retry_after(response: aiohttp.ClientResponse) -> float:
    value = response.headers.get("Retry-After", "")
    try:
        if value.isdecimal():
            return float(value)
        return (parsedate_to_datetime(value) - now()).total_seconds()
    except (ValueError, TypeError, OverflowError):
        return 0
