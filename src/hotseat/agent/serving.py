"""As much of an HTTP server as an agent needs. A framework would slow the start of every pod."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import NamedTuple

import httptools

_MAX_HEAD_BYTES = 16 * 1024
_HEAD_SECONDS = 10
_BODY_SECONDS = 60
_LINGER_SECONDS = 2
_BACKLOG = 1024


class Reply(NamedTuple):
    status: int
    body: bytes = b""


class Request:
    """Its body is read only on demand, so a caller without a token costs no memory."""

    def __init__(self, head: bytes, reader: asyncio.StreamReader) -> None:
        self.path = ""
        self.headers: dict[bytes, bytes] = {}
        self._reader = reader
        parser = httptools.HttpRequestParser(self)
        parser.feed_data(head)
        self.method = parser.get_method().decode()
        self.body_bytes = int(self.headers.get(b"content-length", 0))

    def on_url(self, url: bytes) -> None:
        self.path += url.decode("latin-1")

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.lower()] = value

    async def body(self) -> bytes:
        async with asyncio.timeout(_BODY_SECONDS):
            return await self._reader.readexactly(self.body_bytes)


class Server:
    """Answers one request on each connection."""

    def __init__(self, handle: Callable[[Request], Awaitable[Reply]]) -> None:
        self._handle = handle
        self._conversations: set[asyncio.Task[None]] = set()

    async def start(self, host: str, port: int) -> None:
        self._server = await asyncio.start_server(
            self._accept, host, port, limit=_MAX_HEAD_BYTES, backlog=_BACKLOG
        )

    async def close(self, grace_seconds: float) -> None:
        self._server.close()
        if self._conversations:
            await asyncio.wait(self._conversations, timeout=grace_seconds)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(self._converse(reader, writer))
        self._conversations.add(task)
        task.add_done_callback(self._conversations.discard)

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.IncompleteReadError):
            status, body = await self._reply(reader)
            writer.write(
                f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\n"
                f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n".encode()
                + body
            )
            writer.write_eof()
            # Closing over a body that was not read would reset the connection, reply and all.
            async with asyncio.timeout(_LINGER_SECONDS):
                while await reader.read(65536):
                    pass

    async def _reply(self, reader: asyncio.StreamReader) -> Reply:
        try:
            async with asyncio.timeout(_HEAD_SECONDS):
                request = Request(await reader.readuntil(b"\r\n\r\n"), reader)
        except asyncio.LimitOverrunError:
            return Reply(431)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            return Reply(400)
        return await self._handle(request)
