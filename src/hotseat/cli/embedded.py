"""The process of `hotseat up`: a controller, its agent and the admin API, above the routers."""

import asyncio
import contextlib
import gc
import importlib
import logging
import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from hotseat.agent.assignment import Agent
from hotseat.agent.code_store import CodeStore
from hotseat.api.code_shelves import FolderShelf
from hotseat.api.control_plane import ControlPlane
from hotseat.backends.local.backend import open_backend
from hotseat.backends.local.jail.limits import unenforced
from hotseat.backends.local.keeper import LocalKeeper
from hotseat.backends.local.meter import LocalMeter
from hotseat.backends.local.state_folder import StateFolder
from hotseat.cli import machine
from hotseat.cli.direct import DirectTarget
from hotseat.cli.greeting import greeting
from hotseat.cli.loading import loading
from hotseat.cli.log import print_without_waiting
from hotseat.cli.signals import StopSignals
from hotseat.cli.watching import Project
from hotseat.cli.workers import Workers
from hotseat.client.admin import Admin
from hotseat.client.trust import Trust
from hotseat.compat.skipper import public_key
from hotseat.compat.skipper.assigning import SkipperAssigner
from hotseat.compat.skipper.implying import implying
from hotseat.controller.controller import Controller
from hotseat.controller.mesh import Mesh
from hotseat.controller.rotation import Rotation
from hotseat.controller.world import Traits, World
from hotseat.doctor.sharing import shared
from hotseat.model.checks import Check
from hotseat.model.errors import HotseatError
from hotseat.model.functions import Auth, Function
from hotseat.model.instances import Phase
from hotseat.model.pools import Pool
from hotseat.model.resources import ready_condition
from hotseat.proxy.tls import Certificate
from hotseat.router.exposure import Exposure
from hotseat.snapshots.vault import RegistrySite, Vault
from hotseat.wire.passes import Issuer

if TYPE_CHECKING:
    from hotseat.compat.skipper.tokens import SkipperKey

# What is not saved by then stays on disk, for the next start.
LAST_SAVES_SECONDS = 60

# Being ready waits this long for the pools, so that the first tenants find them warm.
_WARMING_SECONDS = 1.0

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
    hibernation_workers: int
    group_workers: int
    registry: RegistrySite | None = None
    forsaken_store: str | None = None
    skipper_key: "SkipperKey | None" = None
    read_only_token: str | None = None
    tls: Certificate | None = None
    signals: StopSignals = field(default_factory=StopSignals)
    _ready: bool = False
    _stop: asyncio.Event = field(default_factory=asyncio.Event)
    _hurry: asyncio.Event = field(default_factory=asyncio.Event)

    async def run(self) -> None:
        """Serve until a signal. A crash leaves the instances running, for the next start."""
        self._catch_signals()
        self.workers.supervise()
        async with contextlib.AsyncExitStack() as stack:
            declared, instances = await stack.enter_async_context(open_backend(self.folder))
            store, folder = implying(declared), self.folder
            adopted = sum(not instance.ended for instance in instances.watch().values())
            if adopted:
                log.info("instances adopted from the last start: %d", adopted)
            code = CodeStore(self.folder.code, self.registry)
            stack.push_async_callback(code.close)
            mesh = Mesh(self.workers.link_key.encode(), on_router_lost=self.workers.kill)
            keys = folder.keyring()
            key = public_key.kept_in_folder(
                folder.root, declared, self.skipper_key, folder.skipper_key, keys
            )
            agent = SkipperAssigner(Agent(code, instances.folder_of), store.watch(Pool), key)
            site = self.registry or self.folder.snapshots
            vault = Vault(store, site, forsaken=self.forsaken_store)
            stack.push_async_callback(vault.close)
            keeper = LocalKeeper(instances, vault)
            world = World(
                store,
                instances,
                agent,
                Traits(unenforced=unenforced),
                meter=LocalMeter(),
                keeper=keeper,
                vault=vault,
                issuer=Issuer.of(keys),
                router_url=self.router_url,
            )
            controller = Controller(world, mesh, self.hibernation_workers, self.group_workers)
            controller.start()
            stack.push_async_callback(controller.close)
            rotation = Rotation(world, mesh, keys)
            rotation.start()
            stack.push_async_callback(rotation.close)
            _warn_of_open_functions(world, self.api_listener.getsockname()[0])
            await mesh.listen(self.link_listener)
            stack.push_async_callback(mesh.close)
            plane = ControlPlane(
                store,
                instances,
                controller,
                FolderShelf(code.archives),
                self.router_url,
                lambda: self._ready,
                vault,
                shared("hotseat.doctor.machine", lambda: self._examine(world)),
                signing_keys=rotation.report,
            )
            refusal = None
            try:
                await self._serve_until_stopped(controller, plane, stack)
            except HotseatError as error:
                refusal = error
            finally:
                self._ready = False
                await self.workers.stop(self._hurry)
            await controller.close()
            # A start that is refused must not cost the tenants of the last one their instances.
            if not (refusal and adopted):
                await instances.release_all(self._hurry)
                await controller.conclude_all(LAST_SAVES_SECONDS, self._hurry)
            if refusal:
                raise refusal
        log.info("stopped")

    async def _examine(self, world: World) -> list[Check]:
        from hotseat.doctor.machine import check_machine

        return await check_machine(self.folder.root, [*world.pools.values()], self.registry)

    def _catch_signals(self) -> None:
        def caught() -> None:
            if self._stop.is_set():
                self._hurry.set()
            else:
                log.info("stopping once open requests have ended; signal again to cut them")
                machine.notify_systemd("STOPPING=1")
                self._stop.set()

        loop = asyncio.get_running_loop()
        self.signals.listen(lambda: loop.is_closed() or loop.call_soon_threadsafe(caught))

    async def _serve_until_stopped(
        self, controller: Controller, plane: ControlPlane, stack: contextlib.AsyncExitStack
    ) -> None:
        admin = Admin(
            machine.url_of(self.api_listener, self.tls), self.token, Trust(folder=self.folder)
        )
        stop_watching = threading.Event()
        starting = asyncio.create_task(self._start(controller, plane, stack, admin))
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

    async def _start(
        self,
        controller: Controller,
        plane: ControlPlane,
        stack: contextlib.AsyncExitStack,
        admin: Admin,
    ) -> None:
        # Loading the admin API takes as long as warming a pool, so tenants do not wait for it.
        direct = DirectTarget(plane, asyncio.get_running_loop())
        await _abandonable(lambda: self.project.apply(direct))
        with loading():
            await asyncio.to_thread(importlib.import_module, "hotseat.api.server")
        from hotseat.api.server import serve_api

        context = self.tls.context if self.tls else None
        await stack.enter_async_context(
            serve_api(plane, self.token, self.api_listener, self.read_only_token, context)
        )
        await _abandonable(lambda: self.project.delete_the_removed(admin))
        await controller.mesh.routers.until_serving(self.workers.count)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(_until_pools_settle(controller.world), _WARMING_SECONDS)
        await controller.mesh.settle()
        gc.freeze()
        machine.return_freed_memory()
        self._ready = True
        machine.notify_systemd("READY=1")
        functions = [d.resource for d in self.project.declared if isinstance(d.resource, Function)]
        functions = functions or list(controller.world.functions.values())
        print_without_waiting(greeting(self.router_url, admin.url, functions))


def _warn_of_open_functions(world: World, address: str) -> None:
    def changed(old: Function | None, new: Function | None) -> None:
        if function := new or old:
            exposure.note(function.key, is_open=new is not None and new.spec.auth is not Auth.TOKEN)

    exposure = Exposure()
    exposure.listen_on(address)
    world.functions.listen(changed)


async def _abandonable(work: Callable[[], None]) -> None:
    """Run it in a thread that stopping does not wait for: packing code can take long."""
    done: Future[None] = Future()
    done.set_running_or_notify_cancel()

    def run() -> None:
        try:
            work()
        except Exception as error:
            done.set_exception(error)
        else:
            done.set_result(None)

    threading.Thread(target=run, daemon=True).start()
    await asyncio.wrap_future(done)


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
