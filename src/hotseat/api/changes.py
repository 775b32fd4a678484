"""Changing declared resources."""

from collections.abc import Sequence

from msgspec.structs import replace

from hotseat.backends.protocols import Store
from hotseat.model.errors import NotFound
from hotseat.model.keys import Key
from hotseat.model.reports import Applied, Outcome
from hotseat.model.resources import SOURCE_FILE, Function, Pool, Resource
from hotseat.model.values import now


def stored(store: Store, kind: type[Resource], key: Key) -> Resource | None:
    return store.watch(Pool).get(key) if kind is Pool else store.watch(Function).get(key)


def require(store: Store, kind: type[Resource], key: Key) -> Resource:
    resource = stored(store, kind, key)
    if resource is None:
        raise NotFound(
            f'there is no {kind.__name__.lower()} "{key}"; "hotseat get {kind.plural}" lists them'
        )
    return resource


async def apply(store: Store, resources: Sequence[Resource]) -> list[Applied]:
    """Create or replace, in one write. Pools go first, so that each function finds its own."""
    writes, results = [], []
    for resource in sorted(resources, key=lambda r: not isinstance(r, Pool)):
        current = stored(store, type(resource), resource.key)
        outcome = Outcome.CREATED
        if current is not None:
            resource = _over(current, resource)
            outcome = Outcome.UNCHANGED if resource == current else Outcome.CONFIGURED
        if outcome is not Outcome.UNCHANGED:
            writes.append(resource)
        namespace, name = resource.key
        results.append(
            Applied(kind=type(resource).__name__, namespace=namespace, name=name, outcome=outcome)
        )
    if writes:
        await store.write(writes)
    return results


def _over(current: Resource, given: Resource) -> Resource:
    annotations = current.metadata.annotations
    ours = {SOURCE_FILE: annotations[SOURCE_FILE]} if SOURCE_FILE in annotations else {}
    metadata = replace(
        current.metadata,
        labels=given.metadata.labels,
        annotations=ours | given.metadata.annotations,
    )
    spec = replace(given.spec, restarted_at=given.spec.restarted_at or current.spec.restarted_at)
    return replace(current, metadata=metadata, spec=spec)


async def restart(store: Store, resource: Resource) -> None:
    """Give it a new revision, so that its instances are replaced."""
    spec = replace(resource.spec, restarted_at=now().isoformat())
    await store.write([replace(resource, spec=spec)])
