"""Changing declared resources."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from hotseat.api.control_plane import ControlPlane
from hotseat.backends.protocols import Conflict, Store
from hotseat.model.errors import NotFound
from hotseat.model.functions import Function, with_defaults
from hotseat.model.groups import Group
from hotseat.model.hibernations import Hibernation
from hotseat.model.keys import Key
from hotseat.model.pools import Pool
from hotseat.model.reports import Applied, Outcome
from hotseat.model.resources import KINDS, SOURCE_FILE, Resource, as_manifest
from hotseat.model.values import now

_RETRY_SECONDS = (0.02, 0.1, 0.5)
_DELETION_SECONDS = 10
_DELETION_POLL_SECONDS = 0.05


def stored(store: Store, kind: type[Resource], key: Key) -> Resource | None:
    if kind is Pool:
        return store.watch(Pool).get(key)
    if kind is Group:
        return store.watch(Group).get(key)
    return store.watch(Function).get(key) if kind is Function else store.watch(Hibernation).get(key)


def require(store: Store, kind: type[Resource], key: Key) -> Resource:
    resource = stored(store, kind, key)
    if resource is None:
        raise NotFound(
            f'there is no {kind.__name__.lower()} "{key}"; "hotseat get {kind.plural}" lists them'
        )
    return resource


def require_function(plane: ControlPlane, key: Key) -> Function:
    """As it runs: with what follows from its pool filled in."""
    return plane.live.functions[require(plane.store, Function, key).key]


async def apply(store: Store, resources: Sequence[Resource]) -> list[Applied]:
    """Create or replace, in one write. What others name goes first, so that they find it."""
    ordered = sorted(resources, key=lambda r: KINDS.index(type(r)))

    def current() -> list[Resource | None]:
        return [stored(store, type(resource), resource.key) for resource in ordered]

    def changes() -> list[Resource]:
        pairs = zip(current(), ordered, strict=True)
        merged = [(old, _over(store, old, given) if old else given) for old, given in pairs]
        return [new for old, new in merged if new != old or _is_going(old)]

    # One that is being deleted is made anew once it has gone. Until then the store refuses it.
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_DELETION_SECONDS):
            while any(map(_is_going, current())):
                await asyncio.sleep(_DELETION_POLL_SECONDS)
    before = current()
    await _write(store, changes)
    return [
        Applied(
            kind=type(given).__name__,
            namespace=given.key.namespace,
            name=given.key.name,
            outcome=_outcome(old, new),
            uid=new.metadata.uid if new else "",
            generation=new.metadata.generation if new else 0,
        )
        for given, old, new in zip(ordered, before, current(), strict=True)
    ]


def _is_going(resource: Resource | None) -> bool:
    return resource is not None and resource.metadata.deletion_timestamp is not None


async def _write(store: Store, changes: Callable[[], list[Resource]]) -> None:
    """The cache that the changes are worked out from may be behind another controller's write."""
    for pause in (*_RETRY_SECONDS, None):
        try:
            if resources := changes():
                await store.write(resources)
            return
        except Conflict:
            if pause is None:
                raise
            await asyncio.sleep(pause)


def _outcome(old: Resource | None, new: Resource | None) -> Outcome:
    """By what was stored, as a store may keep labels that others have put there."""
    if old is None:
        return Outcome.CREATED
    same = new is not None and as_manifest(new) == as_manifest(old)
    return Outcome.UNCHANGED if same else Outcome.CONFIGURED


def _over(store: Store, current: Resource, given: Resource) -> Resource:
    annotations = current.metadata.annotations
    ours = {SOURCE_FILE: annotations[SOURCE_FILE]} if SOURCE_FILE in annotations else {}
    metadata = replace(
        current.metadata,
        labels=given.metadata.labels,
        annotations=ours | given.metadata.annotations,
    )
    if isinstance(given, Hibernation | Group) or isinstance(current, Hibernation | Group):
        return replace(current, metadata=metadata, spec=given.spec)
    spec = replace(given.spec, restarted_at=given.spec.restarted_at or current.spec.restarted_at)
    # What was read, with its pool's defaults filled in, and is written back is no change.
    if isinstance(current, Function):
        pool = store.watch(Pool).get(current.pool)
        shown = with_defaults(current, sandbox=pool is not None and pool.sandboxes)
        spec = current.spec if spec == shown.spec else spec
    return replace(current, metadata=metadata, spec=spec)


async def restart(store: Store, resource: Resource) -> None:
    """Give it a new revision, so that its instances are replaced."""

    def changes() -> list[Resource]:
        current = require(store, type(resource), resource.key)
        return [replace(current, spec=replace(current.spec, restarted_at=now().isoformat()))]

    await _write(store, changes)
