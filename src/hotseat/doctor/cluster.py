"""All checks of an installation on Kubernetes."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from pathlib import Path

from msgspec.structs import replace

from hotseat.backends.kubernetes.backend import KubernetesSettings
from hotseat.backends.kubernetes.client import Client
from hotseat.backends.kubernetes.credentials import find_access
from hotseat.doctor import definitions, memory_pods, open_files, registry, rights
from hotseat.doctor.rights import Remit
from hotseat.doctor.rounds import lacking, side_by_side
from hotseat.model.checks import Check, Outcome
from hotseat.model.functions import Function
from hotseat.model.pools import Pool
from hotseat.snapshots.docker_config import login_for
from hotseat.snapshots.vault import RegistrySite

DockerConfigs = Callable[[str], Awaitable[bytes | None]]

_CALLS_A_SECOND = 400
_NAMESPACES_AT_ONCE = 8
_MORE_FILES = "raise LimitNOFILE in the systemd unit of the nodes' container runtime"


async def check_controller(
    settings: KubernetesSettings,
    skipper_deployments: bool,
    pools: Collection[Pool],
    functions: Collection[Function],
    site: RegistrySite | None,
    docker_config_of: DockerConfigs,
) -> list[Check]:
    """With the credentials and limits of this process, which is a controller."""
    remit = Remit(
        settings.system_namespace,
        settings.namespaces,
        settings.selector,
        settings.kubelet_account,
        skipper_deployments,
    )
    async with _connected(settings.kubeconfig) as client:
        return await side_by_side(
            {
                rights.NAME: rights.check_rights(client, remit),
                definitions.NAME: definitions.check_definitions(client),
                open_files.NAME: open_files.check_open_files(_MORE_FILES),
                registry.PUSH: _check_site(site, functions, docker_config_of),
                memory_pods.ADMISSION: memory_pods.check_memory_pods(client, pools, settings.pods),
            }
        )


async def check_from_outside(kubeconfig: Path, remit: Remit) -> list[Check]:
    """What a controller needs in order to start at all."""
    async with _connected(kubeconfig) as client:
        return await side_by_side(
            {
                rights.NAME: rights.check_rights(client, remit),
                definitions.NAME: definitions.check_definitions(client),
            }
        )


@contextlib.asynccontextmanager
async def _connected(kubeconfig: Path | None) -> AsyncIterator[Client]:
    """With a budget of its own, so that no claim waits behind the reviews."""
    client = Client(find_access(kubeconfig), "hotseat-doctor", _CALLS_A_SECOND, _CALLS_A_SECOND)
    try:
        yield client
    finally:
        await client.close()


async def _check_site(
    site: RegistrySite | None, functions: Collection[Function], docker_config_of: DockerConfigs
) -> list[Check]:
    stateful = [function.key for function in functions if function.spec.stateful]
    if site is None:
        cure = "set registry.url in the chart, or --registry on the controllers"
        users = [f"function {key}" for key in stateful]
        return [lacking(registry.PUSH, "there is no registry for code and snapshots", cure, users)]
    store, turns = site.access(), asyncio.Semaphore(_NAMESPACES_AT_ONCE)

    async def with_own_login(namespace: str) -> list[Check]:
        async with turns:
            login = login_for(await docker_config_of(namespace), store.registry.host)
            if login is None:
                return []
            prefix = f"{store.prefix}/seats/{namespace}"
            return await registry.check_registry(replace(store.registry, login=login), prefix)

    shared = registry.check_registry(store.registry, store.prefix)
    namespaces = sorted({key.namespace for key in stateful})
    checks, *own = await asyncio.gather(shared, *map(with_own_login, namespaces))
    if own and all(own) and store.registry.login is None:
        # Every snapshot goes with its namespace's credentials, and none were given for the rest.
        checks = [replace(c, outcome=Outcome.UNUSED) if c.cure else c for c in checks]
    return [*checks, *(check for each in own for check in each)]
