"""Everything that is wrong with the running system now."""

from collections import Counter
from collections.abc import Iterator
from datetime import timedelta

from hotseat.controller.activity.book import ActivityBook
from hotseat.controller.mesh import Mesh
from hotseat.controller.world import World
from hotseat.decisions import findings
from hotseat.model.functions import Function
from hotseat.model.keys import Key
from hotseat.model.overview import Finding, Severity
from hotseat.model.pools import Pool
from hotseat.model.resources import ready_condition
from hotseat.model.values import now

# Reasons for not being ready that pass by themselves, as a rule within this time.
_PASSING = frozenset(("Starting", "Updating", "PoolNotReady"))
_PATIENCE = timedelta(minutes=2)


def diagnose(world: World, mesh: Mesh, book: ActivityBook) -> list[Finding]:
    found = (
        *_of_functions(world, book),
        *_of_pools(world, book),
        *map(_not_ready, world.pools.values()),
        *map(_not_ready, world.functions.values()),
        *_unsaved(world),
        *_of_processes(world, mesh),
    )
    return [finding for finding in found if finding]


def _of_functions(world: World, book: ActivityBook) -> Iterator[Finding | None]:
    failures = book.strains.failures.counts()
    for key in book.functions.keys() | failures.keys():
        if function := world.functions.get(key):
            recent, last = book.window_of(key).tally, book.strains.last_failure.get(key)
            yield findings.broken_reuse(function, recent)
            yield findings.crash_loop(function, recent, failures[key] if last else 0, last or "")


def _of_pools(world: World, book: ActivityBook) -> Iterator[Finding | None]:
    claims, while_full = book.strains.claims.counts(), book.strains.waits_while_full.counts()
    for key, waits in book.strains.waits.counts().items():
        if pool := world.pools.get(key):
            yield findings.undersized_pool(pool, claims[key], waits, while_full[key])


def _not_ready(resource: Pool | Function) -> Finding | None:
    ready = ready_condition(resource)
    if ready is None or ready.status == "True":
        return None
    if ready.reason in _PASSING and now() - ready.last_transition_time < _PATIENCE:
        return None
    key, is_pool = resource.key, isinstance(resource, Pool)
    noun = "pool" if is_pool else "function"
    return Finding(
        code="NotReady",
        severity=Severity.PROBLEM,
        summary=f'{noun} "{key}" is not ready: {ready.reason}',
        cause=ready.message.partition("\n")[0] or ready.reason,
        cure=f'mend that; "hotseat describe {noun} {key}" has more',
        namespace=key.namespace,
        pool=key.name if is_pool else None,
        function=None if is_pool else key.name,
    )


def _unsaved(world: World) -> Iterator[Finding]:
    troubled = [tenure for tenure in world.tenures.values() if tenure.problem]
    problems: dict[Key, str] = {t.seat.function: t.problem or "" for t in troubled}
    for key, count in Counter(tenure.seat.function for tenure in troubled).items():
        yield Finding(
            code="HibernationStuck",
            severity=Severity.PROBLEM,
            summary=f'function "{key}" has seats that cannot be saved, and stay awake: {count:,}',
            cause=problems[key],
            cure='mend that, and they are saved; "hotseat get seats" names them',
            namespace=key.namespace,
            function=key.name,
        )


def _of_processes(world: World, mesh: Mesh) -> Iterator[Finding]:
    shares = mesh.shares
    if unheard := sorted(shares.members.keys() - shares.linked - {shares.me}):
        yield Finding(
            code="ControllerUnlinked",
            severity=Severity.WARNING,
            summary=f"{shares.me} does not reach every controller, so nothing is reaped",
            cause=f"there is no link to {', '.join(unheard)}",
            cure="one that was killed leaves the ring in seconds; otherwise check the network "
            "between the controllers, and that they have the same link key",
        )
    for namespace, problem in world.store.problems().items():
        yield Finding(
            code="NamespaceUnreadable",
            severity=Severity.PROBLEM,
            summary=f'namespace "{namespace}" cannot be read, so nothing in it changes',
            cause=problem,
            cure="check the API server, and the controller's Role in that namespace",
            namespace=namespace,
        )
