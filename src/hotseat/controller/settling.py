"""The functions as they run. A stored one may leave its `state` and `auth` to its pool."""

from hotseat.backends.protocols import Store
from hotseat.model.keys import Key
from hotseat.model.resources import Function, Pool, settled
from hotseat.reconcile.cache import Cache


def settled_functions(store: Store) -> Cache[Key, Function]:
    """Call it before anything else listens to the pools, so that it is never behind them."""
    view: Cache[Key, Function] = Cache()
    stored, pools = store.watch(Function), store.watch(Pool)
    on_pool = stored.index(lambda function: function.pool)

    def function_changed(old: Function | None, new: Function | None) -> None:
        if new is not None:
            view.put(new.key, settled(new, pools.get(new.pool)))
        elif old is not None:
            view.remove(old.key)

    def pool_changed(old: Pool | None, new: Pool | None) -> None:
        if (pool := new or old) and bool(old and old.sandboxes) != bool(new and new.sandboxes):
            for function in on_pool[pool.key]:
                function_changed(function, function)

    pools.listen(pool_changed)
    stored.listen(function_changed)
    return view
