"""The functions as they run. A stored one may leave its `state` and `auth` to its pool."""

from hotseat.backends.protocols import Store
from hotseat.model.functions import Function, with_defaults
from hotseat.model.keys import Key
from hotseat.model.pools import Pool
from hotseat.reconcile.cache import Cache


def functions_with_defaults(store: Store) -> Cache[Key, Function]:
    """Call it before anything else listens to the pools, so that it is never behind them."""
    view: Cache[Key, Function] = Cache()
    stored, pools = store.watch(Function), store.watch(Pool)
    sandboxes: set[Key] = set()
    on_pool = stored.index(lambda function: function.pool)

    def function_changed(old: Function | None, new: Function | None) -> None:
        if new is not None:
            # While its pool is missing, a sandbox goes on needing tokens and keeping its state.
            if pool := pools.get(new.pool):
                (sandboxes.add if pool.sandboxes else sandboxes.discard)(new.key)
            view.put(new.key, with_defaults(new, sandbox=new.key in sandboxes))
        elif old is not None:
            sandboxes.discard(old.key)
            view.remove(old.key)

    def pool_changed(old: Pool | None, new: Pool | None) -> None:
        if new and (old is None or old.sandboxes != new.sandboxes):
            for function in on_pool[new.key]:
                if (function.key in sandboxes) != new.sandboxes:
                    function_changed(function, function)

    pools.listen(pool_changed)
    stored.listen(function_changed)
    return view
