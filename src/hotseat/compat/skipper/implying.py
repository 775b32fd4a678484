"""A store that also holds what Skipper's users never declare: Functions, and Deployments' Pools."""

from collections.abc import Sequence
from typing import Any, cast

from msgspec.structs import replace

from hotseat.backends.protocols import Conflict, Store
from hotseat.compat.skipper.header import oneshot_function
from hotseat.model.declared import Metadata
from hotseat.model.errors import InvalidInput
from hotseat.model.functions import Function, FunctionSpec, Scale
from hotseat.model.implied import IMPLIED_BY, implied_metadata, is_implied
from hotseat.model.keys import Key
from hotseat.model.pools import Pool, Runtime
from hotseat.model.resources import Resource
from hotseat.reconcile.cache import Cache


def implying(
    store: Store, pools: Cache[Key, Pool] | None = None, named: Cache[Key, Key] | None = None
) -> Store:
    """`pools` stands in for the store's own. `named` has the pool of each stored Function, where
    the store may leave some out."""
    pools = store.watch(Pool) if pools is None else pools
    return cast(Store, _Implying(store, pools, Cache() if named is None else named))


class _Implying:
    """A skipper pool implies two functions, unless a declared one names it: beside that, an
    implied one would be a way around its `auth`, `tenants` and `routes`."""

    def __init__(self, store: Store, pools: Cache[Key, Pool], named: Cache[Key, Key]) -> None:
        self._store = store
        self._pools = pools
        self._declared = store.watch(Function)
        self._on_pool = self._declared.index(lambda function: function.pool)
        self._naming = named.index(lambda pool: pool)
        self._by_oneshot_name = pools.index(
            lambda pool: oneshot_function(pool.key) if _is_skippers(pool) else None
        )
        # Listeners of the pools must find a pool before its functions, and never without them.
        self._shown_pools: Cache[Key, Pool] = Cache()
        self._functions: Cache[Key, Function] = Cache()
        pools.listen(self._pool_changed)
        self._declared.listen(self._function_changed)
        named.listen(self._named_changed)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store, name)

    def watch(self, kind: Any) -> Cache[Key, Any]:
        if kind is Pool:
            return self._shown_pools
        return self._functions if kind is Function else self._store.watch(kind)

    async def write(self, resources: Sequence[Resource]) -> None:
        await self._store.write([self._as_declared(r) if is_implied(r) else r for r in resources])

    async def write_status(self, resource: Resource) -> None:
        if not (isinstance(resource, Function) and is_implied(resource)):
            await self._store.write_status(resource)
            return
        current = self._functions.get(resource.key)
        if current is None or not is_implied(current):
            raise Conflict(f"{resource.title} has changed since it was read")
        self._functions.put(resource.key, replace(current, status=resource.status))

    async def delete(self, resource: Resource) -> None:
        if is_implied(resource):
            raise _not_declared(resource, "delete that instead")
        await self._store.delete(resource)

    def _as_declared(self, resource: Resource) -> Resource:
        """Applying a resource under the name of an implied one creates it."""
        assert isinstance(resource, Pool | Function)
        current, given = self.watch(type(resource))[resource.key], resource.metadata
        if resource.spec.restarted_at and replace(resource.spec, restarted_at=None) == current.spec:
            raise _not_declared(current, "restart that instead")
        annotations = {name: text for name, text in given.annotations.items() if name != IMPLIED_BY}
        metadata = Metadata(
            name=given.name, namespace=given.namespace, labels=given.labels, annotations=annotations
        )
        return replace(resource, metadata=metadata, status=type(resource.status)())

    def _pool_changed(self, old: Pool | None, new: Pool | None) -> None:
        pool = new or old
        assert pool is not None
        if new is not None:
            self._shown_pools.put(new.key, new)
        if _is_skippers(old) or _is_skippers(new):
            self._show_functions_of(pool.key)
        if new is None:
            self._shown_pools.remove(pool.key)

    def _function_changed(self, old: Function | None, new: Function | None) -> None:
        if function := new or old:
            self._show(function.key)
        self._named_changed(old.pool if old else None, new.pool if new else None)

    def _named_changed(self, old: Key | None, new: Key | None) -> None:
        for pool in (old, new) if old != new else ():
            if pool and _is_skippers(self._pools.get(pool)):
                self._show_functions_of(pool)

    def _show_functions_of(self, pool: Key) -> None:
        self._show(pool)
        self._show(oneshot_function(pool))

    def _show(self, key: Key) -> None:
        function, before = self._declared.get(key) or self._implied(key), self._functions.get(key)
        if function is None:
            self._functions.remove(key)
            return
        if before and is_implied(function) and is_implied(before):
            function = replace(function, status=before.status)
        if function != before:
            self._functions.put(key, function)

    def _implied(self, key: Key) -> Function | None:
        for pool in (self._pools.get(key), *self._by_oneshot_name[key]):
            if pool and _is_skippers(pool) and not self._is_named(pool.key):
                return implied_function(key, pool)
        return None

    def _is_named(self, pool: Key) -> bool:
        return bool(self._on_pool.count(pool) or self._naming.count(pool))


def implied_function(key: Key, pool: Pool) -> Function:
    spec = FunctionSpec(
        pool=pool.key.name, scale=Scale(max=pool.spec.max_instances), oneshot=key != pool.key
    )
    metadata = implied_metadata(key, pool.title, pool.metadata.creation_timestamp)
    return Function(metadata=metadata, spec=spec)


def _is_skippers(pool: Pool | None) -> bool:
    return pool is not None and pool.spec.runtime is Runtime.SKIPPER


def _not_declared(resource: Resource, cure: str) -> InvalidInput:
    source = resource.metadata.annotations[IMPLIED_BY]
    return InvalidInput(f"{resource.title} is not declared, but follows from {source}; {cure}")
