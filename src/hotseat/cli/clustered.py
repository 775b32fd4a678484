"""The process of `hotseat controller`: one of several, on Kubernetes."""

import asyncio
import contextlib
import gc
import logging
import signal
import socket
from dataclasses import dataclass

from msgspec.structs import replace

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
from hotseat.controller.rotation import Rotation
from hotseat.controller.shares import Shares
from hotseat.controller.world import Traits, World
from hotseat.doctor.sharing import shared
from hotseat.model.checks import Check
from hotseat.model.errors import HotseatError
from hotseat.model.members import Member
from hotseat.model.pools import Pool
from hotseat.proxy.tls import Certificate
from hotseat.snapshots.code_artifact import CodeRegistry
from hotseat.snapshots.vault import RegistrySite, Vault
from hotseat.wire.keyring import Keyring
from hotseat.wire.passes import Issuer

# Long enough for a router to find a controller, even if every one of them has just been replaced.
ROUTER_PATIENCE_SECONDS = 20
# A pod takes seconds to start, but on some other machine.
_TRAITS = Traits(enforces_limits=True, max_starting=64)

log = logging.getLogger(__name__)


@dataclass
class Clustered:
    settings: KubernetesSettings
    member: Member
    keys: Keyring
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
    skipper_source: str  # the signing key that it was derived from, if any
    read_only_token: str | None
    tls: Certificate | None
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
            keys = self.keys
            keys.agree(m.keys for m in members.watch().values() if m.name != self.member.name)
            instances.public_key = lambda: keys.current.public_pem
            if self.registry is not None:
                stack.push_async_callback(self.registry.close)
            agents = PodAgents(keys, self.registry, instances.docker_config)
            stack.push_async_callback(agents.close)
            vault = Vault(
                store,
                self.snapshots,
                forsaken=self.forsaken_store,
                docker_config_of=instances.docker_config,
            )
            stack.push_async_callback(vault.close)
            keeper = PodKeeper(keys, vault)
            stack.push_async_callback(keeper.close)
            instances.prepare_agent = keeper.refresh
            keeper.follow(instances.watch())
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
                issuer=Issuer.of(keys),
                router_url=self.router_url,
            )
            controller = Controller(world, mesh, self.hibernation_workers, self.group_workers)
            # Before any router is let in, so that its first view is whole.
            controller.start()
            await mesh.listen(self.link_listener)
            stack.push_async_callback(mesh.close)
            stack.push_async_callback(controller.close)

            async def announce(ids: tuple[str, ...]) -> None:
                if not self._ready:
                    raise HotseatError("this controller is not in the ring")
                await members.join(replace(self.member, keys=ids))

            rotation = Rotation(world, mesh, keys, announce, self.skipper_source)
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
                signing_keys=rotation.report,
            )
            context = self.tls.context if self.tls else None
            await stack.enter_async_context(
                serve_api(plane, self.token, self.api_listener, self.read_only_token, context)
            )
            # Others take over its share at once, while it finishes the claims that it has begun.
            stack.push_async_callback(controller.finish_claims)
            stack.push_async_callback(members.leave)
            await members.join(replace(self.member, keys=keys.ids))
            rotation.start()
            stack.push_async_callback(rotation.close)
            gc.freeze()
            machine.return_freed_memory()
            self._ready = True
            api = machine.url_of(self.api_listener, self.tls)
            log.info(
                "%s is ready: API at %s, link at port %d", self.member.name, api, self.member.port
            )
            try:
                await asyncio.Event().wait()
            finally:
                self._ready = False
