"""The process of `hotseat up`: a controller, its agent and the admin API, above the routers."""

import asyncio
import contextlib
import gc
import logging
import shlex
import signal
import socket
import threading
from dataclasses import dataclass, field

import click

from hotseat.agent.assignment import Agent
from hotseat.agent.code_store import CodeStore
from hotseat.api.control_plane import ControlPlane
from hotseat.api.server import serve_api
from hotseat.backends.local.backend import open_backend
from hotseat.backends.local.state_folder import StateFolder
from hotseat.cli import machine
from hotseat.cli.watching import Project
from hotseat.cli.workers import Workers
from hotseat.client.admin import Admin
from hotseat.client.calling import address
from hotseat.controller.controller import Controller
from hotseat.controller.routers import Routers
from hotseat.controller.world import World
from hotseat.model.instances import Phase
from hotseat.model.resources import Function, Pool, ready_condition

# Being ready waits this long for the pools, so that the first tenants find them warm.
_WARMING_SECONDS = 1.0
_EXAMPLE_TENANTS = ("acme", "default", "acme-1", "1")

log = logging.getLogger(__name__)


@dataclass
class Embedded:
    folder: StateFolder
    project: Project
    watch: bool
    token: str
    workers: Workers
    router_url: str
    api_listener: socket.socket
    link_listener: socket.socket
    _ready: bool = False
    _stop: asyncio.Event = field(default_factory=asyncio.Event)
    _hurry: asyncio.Event = field(default_factory=asyncio.Event)

    async def run(self) -> None:
        """Serve until a signal. An error leaves the instances running, for the next start."""
        self._catch_signals()
        self.workers.supervise()
        async with contextlib.AsyncExitStack() as stack:
            store, instances = await stack.enter_async_context(open_backend(self.folder))
            code = CodeStore(self.folder.code)
            stack.push_async_callback(code.close)
            routers = Routers(self.workers.link_key.encode(), on_lost=self.workers.kill)
            controller = Controller(
                World(store, instances, Agent(code, instances.folder_of)), routers
            )
            controller.start()
            stack.push_async_callback(controller.close)
            await routers.listen(self.link_listener)
            stack.push_async_callback(routers.close)
            plane = ControlPlane(
                store, instances, controller, code.archives, self.router_url, lambda: self._ready
            )
            await stack.enter_async_context(serve_api(plane, self.token, self.api_listener))
            try:
                await self._serve_until_stopped(controller)
            finally:
                self._ready = False
                await self.workers.stop(self._hurry)
            await controller.close()
            await instances.release_all(self._hurry)
        log.info("stopped")

    def _catch_signals(self) -> None:
        def caught() -> None:
            if self._stop.is_set():
                self._hurry.set()
            else:
                log.info("stopping once open requests have ended; signal again to cut them")
                machine.notify_systemd("STOPPING=1")
                self._stop.set()

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is not signal.SIG_IGN or number != signal.SIGHUP:
                asyncio.get_running_loop().add_signal_handler(number, caught)

    async def _serve_until_stopped(self, controller: Controller) -> None:
        admin = Admin(machine.url_of(self.api_listener), self.token)
        stop_watching = threading.Event()
        starting = asyncio.create_task(self._start(controller, admin))
        stopping = asyncio.create_task(self._stop.wait())
        try:
            await asyncio.wait([starting, stopping], return_when=asyncio.FIRST_COMPLETED)
            if starting.done():
                starting.result()
                if self.watch:
                    arguments = admin, stop_watching
                    threading.Thread(target=self.project.watch, args=arguments, daemon=True).start()
                await stopping
        finally:
            stop_watching.set()
            starting.cancel()
            stopping.cancel()

    async def _start(self, controller: Controller, admin: Admin) -> None:
        await asyncio.to_thread(self.project.apply, admin)
        await asyncio.to_thread(self.project.delete_the_removed, admin)
        await controller.routers.until_serving(self.workers.count)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(_until_pools_settle(controller.world), _WARMING_SECONDS)
        await controller.routers.settle()
        gc.freeze()
        self._ready = True
        machine.notify_systemd("READY=1")
        functions = [d.resource for d in self.project.declared if isinstance(d.resource, Function)]
        self._greet(functions or list(controller.world.functions.values()))

    def _greet(self, functions: list[Function]) -> None:
        api_url = machine.url_of(self.api_listener)
        lines = [f"Hotseat serves on {self.router_url} (admin API: {api_url})"]
        if functions:
            lines += ["Try it:", f"  {_curl_line(self.router_url, functions[0])}"]
        else:
            lines.append('There is no function yet: see "hotseat init" and "hotseat apply".')
        with contextlib.suppress(OSError):
            click.echo("\n".join(lines))


async def _until_pools_settle(world: World) -> None:
    def starting(pool: Pool) -> bool:
        ready = ready_condition(pool)
        empty = pool.spec.warm.min and not world.in_phase.count((pool.key, Phase.WARM))
        return ready is None or ready.reason == "Starting" or bool(ready.status == "True" and empty)

    changed = asyncio.Event()
    world.pools.listen(lambda old, new: changed.set())
    while any(map(starting, world.pools.values())):
        changed.clear()
        await changed.wait()


def _curl_line(router_url: str, function: Function) -> str:
    spec = function.spec
    tenant = next(filter(spec.tenants.admits, _EXAMPLE_TENANTS), "TENANT")
    route = None if spec.is_direct else spec.routes[0]
    target, headers = address(function, (route and route.tenant) or tenant, "/")
    words = ["curl"]
    if route and route.methods and "GET" not in route.methods:
        words += ["-X", route.methods[0]]
    for name, value in headers.items():
        words += ["-H", f"{name}: {value}"]
    return shlex.join([*words, router_url + target])
