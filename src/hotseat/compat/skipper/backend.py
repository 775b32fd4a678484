"""Opening the Kubernetes backend together with what Skipper's users need of it."""

import contextlib
from collections.abc import AsyncIterator

from hotseat.backends.kubernetes import backend
from hotseat.backends.kubernetes.client import Client
from hotseat.backends.kubernetes.instances import KubernetesInstances
from hotseat.backends.kubernetes.objects import Custom
from hotseat.backends.kubernetes.scopes import Scopes
from hotseat.backends.protocols import Members, Store
from hotseat.compat.skipper import public_key
from hotseat.compat.skipper.implying import implying
from hotseat.compat.skipper.instances import InstancesWithDeployments
from hotseat.compat.skipper.tokens import SkipperKey
from hotseat.model.functions import Function
from hotseat.model.keys import Key
from hotseat.model.pools import Pool
from hotseat.model.resources import Resource
from hotseat.reconcile.cache import Cache
from hotseat.reconcile.tasks import Tasks


@contextlib.asynccontextmanager
async def open_backend(
    settings: backend.KubernetesSettings, key: SkipperKey, *, deployments: bool
) -> AsyncIterator[tuple[Store, KubernetesInstances, Members]]:
    pools: Cache[Key, Pool] = Cache()
    named: Cache[Key, Key] = Cache()

    def stored_changed(kind: type[Resource], old: Custom | None, new: Custom | None) -> None:
        """The store leaves out an invalid Function, which must not leave its pool open."""
        if kind is Function and new is not None:
            named.put(new.key, Key(new.key.namespace, str(new.spec.get("pool"))))
        elif kind is Function and old is not None:
            named.remove(old.key)

    def instances_of(client: Client, scopes: Scopes, store: Store) -> KubernetesInstances:
        scopes.on_resource.append(stored_changed)
        if deployments:
            return InstancesWithDeployments(pools, settings.pods, client, scopes, store)
        return KubernetesInstances(client, scopes, settings.pods)

    async with backend.open_backend(settings, instances_of) as (declared, instances, members):
        store, tasks = implying(declared, pools if deployments else None, named), Tasks()
        tasks.start(public_key.publish(store, key, at_once=deployments))
        try:
            yield store, instances, members
        finally:
            await tasks.close()
