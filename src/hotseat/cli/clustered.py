"""The process of `hotseat controller`: one of several, on Kubernetes."""

import asyncio
import contextlib
import gc
import logging
import signal
import socket
from dataclasses import dataclass

from hotseat.api.code_shelves import RegistryShelf
from hotseat.api.control_plane import ControlPlane
from hotseat.api.server import serve_api
from hotseat.backends.kubernetes.backend import KubernetesSettings, open_meter
from hotseat.backends.kubernetes.instances import KubernetesInstances
from hotseat.cli import machine
from hotseat.compat.skipper.assigning import SkipperAssigner
from hotseat.compat.skipper.backend import open_backend
from hotseat.compat.skipper.tokens import SkipperKey
from hotseat.controller.agents import PodAgents
from hotseat.controller.controller import Controller
from hotseat.controller.mesh import Mesh
from hotseat.controller.pod_keeper import PodKeeper
from hotseat.controller.shares import Shares
from hotseat.controller.world import Traits, World
from hotseat.doctor.sharing import shared
from hotseat.model.checks import Check
from hotseat.model.members import Member
from hotseat.model.resources import Pool
from hotseat.snapshots.code_artifact import CodeRegistry
from hotseat.snapshots.vault import RegistrySite, Vault
from hotseat.wire.passes import Issuer
from hotseat.wire.tokens import Signer

# Long enough for a router to find a controller, even if every one of them has just been replaced.
ROUTER_PATIENCE_SECONDS = 20
# A pod takes seconds to start, but on some other machine.
_TRAITS = Traits(enforces_limits=True, max_starting=64)

log = logging.getLogger(__name__)


@dataclass
class Clustered:
    settings: KubernetesSettings
    member: Member
    signer: Signer
    registry: CodeRegistry | None
    snapshots: RegistrySite | None
    forsaken_store: str | None
    token: str
    link_key: bytes
    router_url: str
    api_listener: socket.socket
    link_listener: socket.socket
    hibernation_workers: int
    group_workers: int
    skipper_deployments: bool
    skipper_key: SkipperKey
    _ready: bool = False

    async def run(self) -> None:
        """Serve until SIGTERM or SIGINT, then hand over. No instance is stopped."""
        serving = asyncio.create_task(self._serve())

        def stop() -> None:
            if not serving.cancelling():
                serving.cancel()

        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop)
        with contextlib.suppress(asyncio.CancelledError):
            await serving
        log.info("stopped")

    async def _examine(self, world: World, instances: KubernetesInstances) -> list[Check]:
        from hotseat.doctor.cluster import check_controller

        return await check_controller(
            self.settings,
            self.skipper_deployments,
            [*world.pools.values()],
            [*world.functions.values()],
            self.snapshots,
            instances.docker_config,
        )

    async def _serve(self) -> None:
        async with contextlib.AsyncExitStack() as stack:
            store, instances, members = await stack.enter_async_context(
                open_backend(self.settings, self.skipper_key, deployments=self.skipper_deployments)
            )
            if self.registry is not None:
                stack.push_async_callback(self.registry.close)
            agents = PodAgents(self.signer, self.registry, instances.docker_config)
            stack.push_async_callback(agents.close)
            vault = Vault(
                store,
                self.snapshots,
                forsaken=self.forsaken_store,
                docker_config_of=instances.docker_config,
            )
            stack.push_async_callback(vault.close)
            keeper = PodKeeper(self.signer, vault)
            stack.push_async_callback(keeper.close)
            instances.prepare_agent = keeper.refresh
            keeper.remind_the_draining(instances.watch())
            shares = Shares(self.member.name, members.watch())
            mesh = Mesh(
                self.link_key,
                shares,
                patience_seconds=ROUTER_PATIENCE_SECONDS,
                in_touch=members.in_touch,
            )
            meter = await stack.enter_async_context(open_meter(self.settings, instances.client))
            world = World(
                store,
                instances,
                SkipperAssigner(agents, store.watch(Pool), lambda: self.skipper_key),
                _TRAITS,
                meter=meter,
                keeper=keeper,
                vault=vault,
                issuer=Issuer(lambda: self.signer),
                router_url=self.router_url,
            )
            controller = Controller(world, mesh, self.hibernation_workers, self.group_workers)
            # Before any router is let in, so that its first view is whole.
            controller.start()
            await mesh.listen(self.link_listener)
            stack.push_async_callback(mesh.close)
            stack.push_async_callback(controller.close)
            shelf = RegistryShelf(self.registry)
            plane = ControlPlane(
                store,
                instances,
                controller,
                shelf,
                self.router_url,
                lambda: self._ready and not mesh.cut_off,
                vault,
                shared("hotseat.doctor.cluster", lambda: self._examine(world, instances)),
            )
            await stack.enter_async_context(serve_api(plane, self.token, self.api_listener))
            # Others take over its share at once, while it finishes the claims that it has begun.
            stack.push_async_callback(controller.finish_claims)
            stack.push_async_callback(members.leave)
            await members.join(self.member)
            gc.freeze()
            self._ready = True
            api = machine.url_of(self.api_listener)
            log.info(
                "%s is ready: API at %s, link at port %d", self.member.name, api, self.member.port
            )
            try:
                await asyncio.Event().wait()
            finally:
                self._ready = False
