"""Controllers, wired as in `cli/clustered.py`, and routers, which run `router/process.py`."""

import asyncio
import contextlib
import signal
from types import SimpleNamespace

from hotseat.backends.kubernetes import backend
from hotseat.backends.kubernetes.pod_spec import PodSettings
from hotseat.cli.clustered import _TRAITS, ROUTER_PATIENCE_SECONDS
from hotseat.cli.router import _PATIENCE_SECONDS
from hotseat.controller import pod_keeper
from hotseat.controller.agent_line import AgentLine
from hotseat.controller.agents import PodAgents
from hotseat.controller.controller import Controller
from hotseat.controller.mesh import Mesh
from hotseat.controller.shares import Shares
from hotseat.controller.world import World
from hotseat.model.members import Member
from hotseat.router.process import RouterSettings, run_router
from hotseat.snapshots import vault
from simulation import agent, api_server
from simulation.api_client import SimulatedClient
from simulation.loop import CURRENT
from simulation.network import Socket
from simulation.registry import Store

SERVICE = "controllers"
ROUTER_PORT = 80
_LINK_PORT = 8082
_LINK_KEY = b"simulated"
_KEYS = SimpleNamespace(trusted_by=lambda _: SimpleNamespace(secret_for=lambda _: b""))
_SITE = vault.RegistrySite("registry.invalid/hotseat")
_WORKERS = 4


def install():
    backend.find_access = lambda _: None
    backend.Client = lambda _, manager, *__: CURRENT.get().replica.client(manager)
    vault._store_at = lambda _: Store(CURRENT.get().replica.world.registry)
    pod_keeper.seal = lambda *_: ""
    AgentLine.post = agent.post


def pick_controller(world):
    """As a Service does, which now and then lags behind who is ready."""
    ready = [replica for replica in world.controllers if replica.ready]
    among = ready if ready and world.dice.random() < 0.95 else world.controllers
    return world.dice.choice(among).name if among else None


class Replica:
    """One life of a controller. Its name is its host too."""

    def __init__(self, world, name=None):
        self.world, self.name = world, name or f"controller-{next(world.numbers)}"
        self.process = world.process(self.name, self.name)
        self.process.replica = self
        self.controller = None
        self.lags = {}  # until when the watch of each plural stands still
        self._joined = False
        world.controllers.append(self)
        self.process.on_end.append(lambda _: world.controllers.remove(self))
        self.process.run(self._run())

    @property
    def ready(self):
        return self._joined and not self.controller.mesh.cut_off

    def client(self, manager):
        return SimulatedClient(self.world.api, self, manager)

    def exchange(self, host, work):
        return self.world.network.exchange(host, work)

    def deliver(self, plural, watch, line):
        arrival = self.world.network.arrival(api_server.HOST, self.name)
        watch.due = max(watch.due, arrival, self.lags.get(plural, 0))
        self.world.loop.call_at(watch.due, watch.arrive, line, context=self.process.context)

    async def _run(self):
        serving = asyncio.create_task(self._serve())
        self.world.loop.add_signal_handler(signal.SIGTERM, serving.cancel)
        await asyncio.wait([serving])
        if not serving.cancelled():
            self.world.uncaught("the controller failed", serving.exception())
            self.world.note(f"it exits: {serving.exception()}")

    async def _serve(self):
        pods = PodSettings(image="hotseat", public_key="")
        settings = backend.KubernetesSettings(name=self.name, system_namespace="system", pods=pods)
        async with contextlib.AsyncExitStack() as stack:
            store, instances, members = await stack.enter_async_context(
                backend.open_backend(settings)
            )
            snapshots = vault.Vault(store, _SITE)
            keeper = pod_keeper.PodKeeper(_KEYS, snapshots)
            stack.push_async_callback(keeper.close)
            instances.prepare_agent = keeper.refresh
            keeper.follow(instances.watch())
            mesh = Mesh(
                _LINK_KEY,
                Shares(self.name, members.watch()),
                patience_seconds=ROUTER_PATIENCE_SECONDS,
                in_touch=members.in_touch,
            )
            self.world.promises.observe(self.name, instances, keeper)
            agents = PodAgents(_KEYS, None, instances.docker_config)
            world = World(store, instances, agents, _TRAITS, keeper=keeper, vault=snapshots)
            controller = self.controller = Controller(world, mesh, _WORKERS)
            controller.start()
            await mesh.listen(Socket(_LINK_PORT))
            for step in (mesh.close, controller.close, controller.finish_claims, members.leave):
                stack.push_async_callback(step)
            await members.join(Member(name=self.name, host=self.name, port=_LINK_PORT))
            self._joined = True
            try:
                await asyncio.Event().wait()
            finally:
                self._joined = False


class Router:
    """One life of a router. `ready` says whether a load balancer sends it callers."""

    def __init__(self, world):
        self.name = f"router-{next(world.numbers)}"
        self.process = world.process(self.name, self.name)
        self.ready = False
        self.troubled_until = 0.0  # by a fault that its callers cannot help noticing
        self.knows_steady = False
        world.routers.append(self)
        self.process.on_end.append(lambda _: world.routers.remove(self))
        settings = RouterSettings(
            name=self.name,
            controller=(SERVICE, _LINK_PORT),
            link_key=_LINK_KEY,
            trusted_proxies=(),
            shutdown_timeout=60,
            linger=1,
            patience=_PATIENCE_SECONDS,
        )
        self.process.run(run_router(self._listen, settings))

    def _listen(self):
        self.ready = True
        return Socket(ROUTER_PORT)
