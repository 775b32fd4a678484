"""The admin API's calls. On the standard library, because a command should start quickly."""

import contextlib
import http.client
import json
import select
import ssl
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Any
from urllib.parse import quote, urlencode, urlsplit

from hotseat.client.trust import Trust, advice
from hotseat.model.errors import HotseatError, InvalidInput, NotFound
from hotseat.model.groups import Group
from hotseat.model.keys import Key, SeatKey
from hotseat.model.redaction import redacted
from hotseat.model.reports import Applied, IssuedToken, LogLine, ServerReport, StoredCode
from hotseat.model.resources import Resource
from hotseat.model.values import from_json, from_plain

_TIMEOUT_SECONDS = 120
_PAGE_ITEMS = 2000

CUT_BY_A_REFUSAL = (BrokenPipeError, ConnectionResetError, ssl.SSLEOFError, ssl.SSLZeroReturnError)

Query = Mapping[str, str | None]
Body = bytes | IO[bytes] | Iterable[bytes] | None


class Refused(HotseatError):
    """Something else is in the way: a hold, a seat that exists, another's write."""


class Forbidden(HotseatError):
    """The token is read-only."""


class NoAnswer(HotseatError):
    """The time to wait for the server is up."""


class Items(list[Any]):
    """`partial` says why, if the server could not list everything."""

    partial = ""


_ERRORS = {
    "bad-request": InvalidInput,
    "not-found": NotFound,
    "conflict": Refused,
    "forbidden": Forbidden,
}


def connect(
    url: str, timeout: float | None, trust: Trust | None = None
) -> http.client.HTTPConnection:
    """A connection to the server that this URL names, never through a proxy."""
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        if "@" in parts.netloc:
            raise InvalidInput("the server's URL has a login; leave it out, and set HOTSEAT_TOKEN")
        if not parts.hostname or parts.scheme not in ("http", "https"):
            raise ValueError
        parts.hostname.encode("idna")  # Connecting would raise this same ValueError.
        host, port = parts.hostname, parts.port
        if parts.scheme == "http":
            return http.client.HTTPConnection(host, port, timeout=timeout, blocksize=1 << 20)
        context = trust.context_for(host, port or 443) if trust else None
        return http.client.HTTPSConnection(
            host, port, timeout=timeout, context=context, blocksize=1 << 20
        )
    except (ValueError, http.client.InvalidURL):
        raise InvalidInput(
            f'"{redacted(url)}" is not a URL; write it like http://127.0.0.1:8081'
        ) from None


def unsendable(error: Exception) -> InvalidInput:
    """Without the value of a header, which may be a token."""
    in_value = str(error).startswith("Invalid header value")
    cause = "a header's value has a line break" if in_value else redacted(str(error))
    return InvalidInput(f"this request cannot be sent: {cause}")


class Admin:
    def __init__(self, url: str, token: str, trust: Trust | None = None) -> None:
        self.url = url
        self.trust = trust
        self._token = token

    def server(self) -> ServerReport:
        return from_plain(self.json("GET", "server"), ServerReport)

    def items(self, plural: str, query: Query | None = None, most: int | None = None) -> Items:
        """The items of a list in their JSON form: all, or one page of at `most` so many."""
        items = Items()
        paging: dict[str, str | None] = {**(query or {}), "limit": str(most or _PAGE_ITEMS)}
        while True:
            page = self.json("GET", plural, paging)
            items += page["items"]
            items.partial = page.get("partial", items.partial)
            if most or "cursor" not in page:
                return items
            paging["cursor"] = page["cursor"]

    def get(self, kind: type[Resource], key: Key) -> Resource:
        return from_plain(self.json("GET", _path(kind, key)), kind)

    def delete(self, kind: type[Resource], key: Key) -> Resource:
        """As it last was. With a `deletion_timestamp` it is still there, held by a finalizer."""
        return from_plain(self.json("DELETE", _path(kind, key)), kind)

    def restart(self, kind: type[Resource], key: Key) -> Resource:
        return from_plain(self.json("POST", f"{_path(kind, key)}/restart"), kind)

    def delete_seat(self, seat: SeatKey, timeout: float = _TIMEOUT_SECONDS) -> None:
        self.json("DELETE", "seats", seat_query(*seat), timeout=timeout)

    def token(self, seat: SeatKey, seconds: float, port: int | None = None) -> IssuedToken:
        query = {**seat_query(*seat), "ttl": f"{seconds:.3f}", "port": str(port) if port else None}
        return from_plain(self.json("POST", "tokens", query), IssuedToken)

    def fork_group(self, key: Key, name: str, timeout: float = _TIMEOUT_SECONDS) -> Group:
        path = f"{_path(Group, key)}/fork"
        return from_plain(self.json("POST", path, {"to": name}, timeout=timeout), Group)

    def apply(self, manifest: bytes) -> list[Applied]:
        return from_plain(self.json("POST", "apply", body=manifest)["items"], list[Applied])

    def find_code(self, sha256: str) -> StoredCode | None:
        try:
            return from_plain(self.json("GET", f"code/{sha256}"), StoredCode)
        except NotFound:
            return None

    def put_code(self, sha256: str, archive: IO[bytes]) -> StoredCode:
        return from_plain(self.json("PUT", f"code/{sha256}", body=archive), StoredCode)

    def logs(self, function: Key, tenant: str | None, *, follow: bool) -> Iterator[LogLine]:
        query = {**seat_query(function, tenant), "follow": str(follow).lower()}
        with self.call("GET", "logs", query, None, None) as response:
            for line in response:
                if not line.endswith(b"\n"):
                    raise http.client.IncompleteRead(line)
                yield from_json(line, LogLine)
        if follow:
            raise HotseatError(f"Hotseat at {self.url} has stopped")

    def json(
        self,
        method: str,
        path: str,
        query: Query | None = None,
        body: Body = None,
        timeout: float = _TIMEOUT_SECONDS,
    ) -> Any:
        with self.call(method, path, query or {}, body, timeout) as response:
            try:
                return json.load(response)
            except ValueError:
                raise self._not_the_api() from None

    @contextlib.contextmanager
    def call(
        self,
        method: str,
        path: str,
        query: Query,
        body: Body,
        timeout: float | None,
    ) -> Iterator[http.client.HTTPResponse]:
        given = {name: value for name, value in query.items() if value is not None}
        target = f"/api/v1/{path}?{urlencode(given, errors='surrogateescape')}"
        headers = {"Authorization": b"Bearer " + self._token.encode(errors="surrogateescape")}
        try:
            with contextlib.closing(connect(self.url, timeout, self.trust)) as connection:
                connection.connect()
                if isinstance(body, Iterator) and not hasattr(body, "read"):
                    body = _until_answered(body, connection)
                # A refusal can come, and end the connection, before the whole body has gone.
                with contextlib.suppress(*CUT_BY_A_REFUSAL, _Answered):
                    connection.request(method, target, body, headers)
                response = connection.getresponse()
                if response.status != 200:
                    raise self._error(response)
                yield response
        except TimeoutError:
            raise NoAnswer(
                f"no answer from Hotseat at {self.url} in {timeout:g} s; "
                'work that it has begun goes on, and "hotseat describe" shows it'
            ) from None
        except (OSError, http.client.HTTPException) as error:
            cure = advice(error, self.url) or 'is "hotseat up" running?'
            raise HotseatError(f"no answer from Hotseat at {self.url} ({error}); {cure}") from None

    def _error(self, response: http.client.HTTPResponse) -> HotseatError:
        try:
            problem = json.load(response)
            code, detail = problem["code"], problem["detail"]
        except (ValueError, KeyError, TypeError):
            return self._not_the_api()
        if code == "unknown-function":
            return self._not_the_api()
        return _ERRORS.get(code, HotseatError)(detail)

    def _not_the_api(self) -> HotseatError:
        return HotseatError(
            f"{self.url} is not Hotseat's admin API; point HOTSEAT_API at --api-port"
        )


class _Answered(Exception):
    pass


def _until_answered(
    pieces: Iterator[bytes], connection: http.client.HTTPConnection
) -> Iterator[bytes]:
    # Under TLS there can be something to read that is no answer.
    plain = not isinstance(connection, http.client.HTTPSConnection)
    for piece in pieces:
        if plain and select.select([connection.sock], [], [], 0)[0]:
            raise _Answered
        yield piece


def _path(kind: type[Resource], key: Key) -> str:
    namespace, name = (quote(part, safe="", errors="surrogateescape") for part in key)
    return f"{kind.plural}/{namespace}/{name}"


def seat_query(function: Key, tenant: str | None) -> Query:
    return {"namespace": function.namespace, "function": function.name, "tenant": tenant}
