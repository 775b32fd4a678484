"""Stands between a client and the lab's API server, to put faults in the way."""

import asyncio
import contextlib
import ssl
from dataclasses import dataclass, field

import aiohttp
from aiohttp import web
from yarl import URL

_PASSED = ("Authorization", "Content-Type", "Accept")


@dataclass
class Call:
    """One request. A fault may change `query`, and `answer` is set once the server gave one."""

    method: str
    path: str
    query: dict
    request: web.Request = field(repr=False)
    answer: bytes | None = None

    def is_a(self, verb, plural):
        """`list`, `watch`, or an HTTP method."""
        if verb in ("list", "watch"):
            wanted = self.method == "GET" and ("watch" in self.query) == (verb == "watch")
            return wanted and self.path.endswith(f"/{plural}")
        return self.method == verb and f"/{plural}" in self.path

    def hang_up(self):
        if self.request.transport:
            self.request.transport.abort()
        raise asyncio.CancelledError


class Relay:
    """`before` and `after` are coroutine functions of a Call, run around the server's part in it.

    `before` may return a response to give in the server's place. Watches have no `after`.
    """

    def __init__(self, lab):
        self.before = self.after = None
        self.calls = []
        self._lab = lab
        self.watches = []  # those that the server has begun to answer
        self._flowing = asyncio.Event()
        self._flowing.set()

    @contextlib.asynccontextmanager
    async def running(self, tls=None):
        connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=self._lab.ca))
        server = web.Server(self._relay, handler_cancellation=True)
        runner = web.ServerRunner(server, shutdown_timeout=0.1)
        async with aiohttp.ClientSession(connector=connector) as self._session:
            await runner.setup()
            await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
            self.server = f"{'https' if tls else 'http'}://127.0.0.1:{runner.addresses[0][1]}"
            try:
                yield self
            finally:
                await runner.cleanup()

    def count(self, verb, plural):
        return sum(call.is_a(verb, plural) for call in self.calls)

    def hold_watches(self):
        self._flowing.clear()

    def free_watches(self):
        self._flowing.set()

    def cut_watches(self):
        for request in self.watches:
            if request.transport:
                request.transport.abort()

    async def _relay(self, request):
        call = Call(request.method, request.path, dict(request.query), request)
        self.calls.append(call)
        body = await request.read()
        if self.before and (instead := await self.before(call)) is not None:
            return instead
        async with self._session.request(
            call.method,
            URL(self._lab.server).with_path(call.path).with_query(call.query),
            headers={name: request.headers[name] for name in _PASSED if name in request.headers},
            data=body or None,
        ) as answer:
            if "watch" in call.query:
                return await self._stream(request, answer)
            call.answer = await answer.read()
        if self.after:
            await self.after(call)
        return web.Response(status=answer.status, body=call.answer)

    async def _stream(self, request, answer):
        response = web.StreamResponse(status=answer.status)
        self.watches.append(request)
        with contextlib.suppress(ConnectionError):
            await response.prepare(request)
            async for chunk in answer.content.iter_any():
                await self._flowing.wait()
                await response.write(chunk)
        return response
