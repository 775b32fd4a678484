"""Opening the Kubernetes backend."""

import contextlib
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from pathlib import Path

from hotseat.backends.kubernetes.client import Client
from hotseat.backends.kubernetes.credentials import find_access
from hotseat.backends.kubernetes.events import Events
from hotseat.backends.kubernetes.facts import Facts
from hotseat.backends.kubernetes.instances import KubernetesInstances
from hotseat.backends.kubernetes.kubelets import KUBELET_PORT, Kubelets
from hotseat.backends.kubernetes.members import KubernetesMembers
from hotseat.backends.kubernetes.meter import KubernetesMeter
from hotseat.backends.kubernetes.pod_spec import PodSettings
from hotseat.backends.kubernetes.scopes import Scopes
from hotseat.backends.kubernetes.store import KubernetesStore
from hotseat.model.errors import InvalidInput
from hotseat.model.keys import Key
from hotseat.reconcile.tasks import Tasks

DEFAULT_QPS = 200
DEFAULT_BURST = 400


@dataclass(frozen=True, kw_only=True)
class KubernetesSettings:
    """`name` is this controller's, and its field manager. Without a kubeconfig it uses its pod's
    service account; with neither `namespaces` nor `selector` it serves every namespace.
    Kubelets are read only with a `kubelet_account`, a service account in the system namespace."""

    kubeconfig: Path | None = None
    name: str
    system_namespace: str
    namespaces: tuple[str, ...] = ()
    selector: str | None = None
    pods: PodSettings
    qps: float = DEFAULT_QPS
    burst: int = DEFAULT_BURST
    kubelet_account: str | None = None
    kubelet_port: int = KUBELET_PORT


@contextlib.asynccontextmanager
async def open_backend(
    settings: KubernetesSettings,
    instances_of: Callable[[Client, Scopes, KubernetesStore], KubernetesInstances] | None = None,
) -> AsyncIterator[tuple[KubernetesStore, KubernetesInstances, KubernetesMembers]]:
    """Enters once the caches are complete. Leaving stops no pod, and does not `leave`."""
    if not (settings.qps > 0 and settings.burst >= 1):
        raise InvalidInput("--api-qps must be above 0, and --api-burst at least 1")
    access = find_access(settings.kubeconfig)
    async with contextlib.AsyncExitStack() as stack:
        client = Client(access, settings.name[:128], settings.qps, settings.burst)
        scopes = Scopes(client, settings.namespaces, settings.selector)
        events = Events(client, scopes, settings.name, settings.system_namespace)
        store = KubernetesStore(client, scopes, events, Facts(client, settings.system_namespace))
        if instances_of is None:
            instances = KubernetesInstances(client, scopes, settings.pods)
        else:
            instances = instances_of(client, scopes, store)
        members = KubernetesMembers(client, settings.system_namespace)
        tasks = Tasks()
        for part in (client, store, scopes, members, tasks):
            stack.push_async_callback(part.close)
        # First, so that a server that is down is not taken for namespaces that are slow.
        await members.start()
        await scopes.start()
        tasks.start(events.run())
        stack.push_async_callback(events.close)
        yield store, instances, members


@contextlib.asynccontextmanager
async def open_meter(
    settings: KubernetesSettings, client: Client
) -> AsyncIterator[KubernetesMeter]:
    """It asks nothing until it is read. `client` is the open backend's, whose budget it shares."""
    kubelets = None
    if settings.kubelet_account:
        account = Key(settings.system_namespace, settings.kubelet_account)
        access = find_access(settings.kubeconfig)
        kubelets = Kubelets(client, access, account, settings.kubelet_port)
    meter = KubernetesMeter(client, kubelets)
    try:
        yield meter
    finally:
        await meter.close()
