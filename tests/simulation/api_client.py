"""The Kubernetes backend's client, without HTTP. All of the backend above it is the real one."""

import asyncio
import contextlib
from collections import Counter, deque

from hotseat.backends.kubernetes.client import Client, Unreachable
from hotseat.backends.kubernetes.lag import Lags
from simulation.api_server import HOST
from simulation.network import Lost


class DirectRoute:
    """The way to the server on an ordinary event loop."""

    async def exchange(self, host, work):
        await asyncio.sleep(0)
        return work()

    def deliver(self, plural, watch, line):
        asyncio.get_running_loop().call_soon(watch.arrive, line)


class Watch:
    """Call it with a line to send that, or with None to break the connection."""

    def __init__(self, route, plural):
        self.route, self.due = route, 0.0
        self._plural = plural
        self._lines = deque()
        self._waiter = None

    def __call__(self, line):
        self.route.deliver(self._plural, self, line)

    def arrive(self, line):
        self._lines.append(line)
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    def __aiter__(self):
        return self

    async def __anext__(self):
        if not self._lines:
            self._waiter = asyncio.get_running_loop().create_future()
            await self._waiter
        if (line := self._lines.popleft()) is None:
            raise Unreachable("the watch was cut")
        return line


class SimulatedClient(Client):
    """Like the real one, it sends a call once more if the connection breaks under it."""

    def __init__(self, server, route, manager):
        self.requests, self.lags = Counter(), Lags()
        self._server, self._api, self._route, self._manager = HOST, server, route, manager

    async def close(self):
        pass

    async def call(self, verb, address, body=None, *, query=None, urgency=None, seconds=30):
        return await self._ask(
            lambda: self._api.call(verb, address, body, query, self._manager), seconds
        )

    @contextlib.asynccontextmanager
    async def stream(self, verb, address, query, *, silence_seconds):
        plural, since = address.plural, int(query["resourceVersion"])
        watch = Watch(self._route, plural)
        try:
            await self._ask(lambda: self._api.watch(plural, query["labelSelector"], since, watch))
            with self._reaching():
                yield watch
        finally:
            self._api.watches[plural].pop(watch, None)

    async def _ask(self, work, seconds=30):
        with self._reaching():
            async with asyncio.timeout(seconds):
                for _ in range(2):
                    with contextlib.suppress(Lost):
                        return await self._route.exchange(HOST, work)
        raise Unreachable("Kubernetes closed the connection")
