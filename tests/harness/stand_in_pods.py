"""Servers in place of the pods of an `api` lab, each on a loopback address of its own."""

import asyncio
import itertools
import json
import os
import random
import socket
import threading
from collections import defaultdict

from aiohttp import web

from hotseat.backends.kubernetes.pod_spec import AGENT_PORT, APP_PORT


class StandInPods:
    """`address_for` suits `Kubelet(ip=...)`. A pod takes any order, and then says whose it is.

    `orders` has each pod's tenants. A pod named in `refusing` turns its order down, and an order
    for a tenant in `holding` or a request for `/hold` waits for as long as that holds.
    """

    def __init__(self):
        self.orders = defaultdict(list)
        self.refusing = set()
        self.holding = set()
        self.failing = set()  # tenants whose code does not start
        self.running = {}
        self.gate_calls = 0
        self.keeping = None  # answers the calls about a workspace
        self._names = {}
        self._addresses = {}
        self._numbers = itertools.count(1)
        # Tests that run side by side must not draw the same addresses.
        worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
        self._network = random.randrange(1 + worker % 16, 255, 16)
        self.loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self.loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        self._runner = self.run(self._start())
        return self

    def __exit__(self, *_):
        self.run(self._runner.cleanup())
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()

    def run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self.loop).result(60)

    def address_for(self, key):
        if key.name not in self._addresses:
            high, low = divmod(next(self._numbers), 250)
            address = self._addresses[key.name] = f"127.{self._network}.{high}.{low + 1}"
            self._names[address] = key.name
            for port in (AGENT_PORT, APP_PORT):
                self.run(self._listen(socket.create_server((address, port))))
        return self._addresses[key.name]

    async def _start(self):
        runner = web.ServerRunner(web.Server(self._handle), shutdown_timeout=0.1)
        await runner.setup()
        return runner

    async def _listen(self, listener):
        await web.SockSite(self._runner, listener).start()

    async def _handle(self, request):
        address, port = request.transport.get_extra_info("sockname")
        name = self._names[address]
        if port == APP_PORT:
            if "call=state" in request.headers.get("X-Hotseat-Claim", ""):
                return self._gate_state(name)
            self.running[id(request)] = name, request.transport
            await self._while(lambda: request.path == "/hold" and "/hold" in self.holding)
            del self.running[id(request)]
            return web.json_response({"pod": name, "tenants": self.orders[name]})
        if name in self.refusing:
            return web.json_response({"summary": "its token was refused"}, status=401)
        if request.path != "/assign":
            return await self.keeping(name, request)
        tenant = json.loads(await request.read())["instance"]["claim"]["seat"][1]
        if tenant in self.failing:
            return web.json_response({"summary": "told to fail"}, status=422)
        self.orders[name].append(tenant)
        await self._while(lambda: tenant in self.holding)
        return web.Response()

    def _gate_state(self, name):
        self.gate_calls += 1
        running = sum(n == name and not t.is_closing() for n, t in self.running.values())
        state = {"running": running, "idle_seconds": 0 if running else 3600}
        return web.json_response(state, headers={"X-Hotseat-Refused": "state"})

    async def _while(self, condition):
        while condition():
            await asyncio.sleep(0.01)
