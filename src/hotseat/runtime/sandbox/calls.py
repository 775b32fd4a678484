"""One HTTP request to the sandbox, and the forms of its answer."""

import asyncio
import errno
import json
from collections.abc import Coroutine
from http import HTTPStatus
from typing import Any, TypeVar
from urllib.parse import parse_qsl

from hotseat.runtime.asgi import Receive, Scope, Send

T = TypeVar("T")
Json = dict[str, Any]

MAX_BODY_BYTES = 16 * 1024 * 1024
_STATUS = {
    "bad-request": 400,
    "unauthenticated": 401,
    "forbidden": 403,
    "not-found": 404,
    "method-not-allowed": 405,
    "conflict": 409,
    "port-closed": 502,
    "no-capacity": 503,
}
_CODES = {
    "not-found": (errno.ENOENT,),
    "forbidden": (errno.EACCES, errno.EPERM, errno.EROFS),
    "conflict": (errno.EEXIST, errno.ENOTEMPTY),
    "no-capacity": (errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.ENOMEM, errno.EAGAIN),
}


class Refusal(Exception):
    def __init__(self, code: str, detail: str) -> None:
        super().__init__(detail)
        self.code = code

    @classmethod
    def of(cls, error: OSError) -> "Refusal":
        code = next((c for c, numbers in _CODES.items() if error.errno in numbers), "bad-request")
        place = f"{error.filename}: " if error.filename else ""
        return cls(code, f"{place}{error.strerror or error}")


class CallerLeft(Exception):
    pass


def field(body: Json, name: str, kind: type[T], default: T) -> T:
    value = body.get(name)
    if value is None:
        return default
    if kind is float and type(value) is int and value.bit_length() < 64:
        value = float(value)
    if type(value) is not kind:
        raise Refusal("bad-request", f'"{name}" must be of type {kind.__name__}')
    return value


def amount(body: Json, name: str) -> float | None:
    """A limit, or None for none."""
    if body.get(name) is None:
        return None
    if not 0 < (value := field(body, name, float, 0.0)) < 1e15:
        raise Refusal("bad-request", f'"{name}" must be above 0; leave it out for no limit')
    return value


class Call:
    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.scope, self.receive, self.send = scope, receive, send
        self.begun = False
        self._more = True

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self.scope["query_string"].decode(), errors="surrogateescape"))

    def flag(self, name: str) -> bool:
        return self.query.get(name) == "true"

    async def piece(self) -> bytes:
        """The next of the body; empty at its end."""
        while self._more:
            message = await self.receive()
            if message["type"] != "http.request":
                raise CallerLeft
            self._more = message.get("more_body", False)
            if body := message.get("body"):
                return bytes(body)
        return b""

    async def body(self) -> bytes:
        body = bytearray()
        while piece := await self.piece():
            body += piece
            if len(body) > MAX_BODY_BYTES:
                raise Refusal("bad-request", "the body is over 16 MiB; write it to a file instead")
        return bytes(body)

    async def json(self) -> Json:
        try:
            body = json.loads(await self.body())
        except (ValueError, RecursionError):
            body = None
        if not isinstance(body, dict):
            raise Refusal("bad-request", "the body must be a JSON object")
        return body

    async def while_wanted(self, work: Coroutine[Any, Any, None]) -> None:
        """Cancel the work if the caller leaves. Only for after the body has been read."""
        await first_of(work, self.left())

    async def left(self) -> None:
        while (await self.receive())["type"] == "http.request":
            pass

    async def begin(
        self, kind: bytes = b"application/x-ndjson", length: int | None = None, status: int = 200
    ) -> None:
        headers = [(b"content-type", kind)]
        if length is not None:
            headers.append((b"content-length", b"%d" % length))
        self.begun = True
        await self.send({"type": f"{self._kind}.start", "status": status, "headers": headers})

    async def write(self, data: bytes, *, last: bool = False) -> None:
        await self.send({"type": f"{self._kind}.body", "body": data, "more_body": not last})

    async def tell(self, *events: Json, last: bool = False) -> None:
        await self.write("".join(f"{json.dumps(e)}\n" for e in events).encode(), last=last)

    async def answer(
        self, document: Json, kind: bytes = b"application/json", status: int = 200
    ) -> None:
        body = json.dumps(document).encode() + b"\n"
        await self.begin(kind, len(body), status)
        await self.write(body, last=True)

    async def refuse(self, refusal: Refusal) -> None:
        """An answer that has begun is left unfinished, which its reader notices."""
        if not self.begun:
            status = _STATUS[refusal.code]
            problem = {"title": HTTPStatus(status).phrase, "status": status, "code": refusal.code}
            problem["detail"] = str(refusal).encode(errors="backslashreplace").decode()
            await self.answer(problem, b"application/problem+json", status)

    @property
    def _kind(self) -> str:
        return "http.response" if self.scope["type"] == "http" else "websocket.http.response"


async def first_of(*works: Coroutine[Any, Any, None]) -> None:
    """Run them until one ends, and raise what it raised."""
    tasks = [asyncio.create_task(work) for work in works]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        outcomes = await asyncio.gather(*tasks, return_exceptions=True)
    for outcome in outcomes:
        if isinstance(outcome, Exception):
            raise outcome
