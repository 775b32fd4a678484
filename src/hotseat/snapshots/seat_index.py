"""The names of a store's repositories, and the indexes that say which exist.

An entry is written once, and says only that a seat may have a snapshot. The seat's own repository
says the rest, so an entry is never out of date.
"""

from hotseat.model.keys import Key, SeatKey
from hotseat.snapshots import timeline
from hotseat.snapshots.stores.protocol import Index, SnapshotStore
from hotseat.snapshots.tags import Tags


def repository_name(function: Key, seat_digest: str) -> str:
    return f"{_folder(function)}/{seat_digest}"


def function_entry(function: Key) -> str:
    return f"{function.namespace}.{function.name}"


def functions_index(store: SnapshotStore) -> Index:
    return store.index("functions")


def seats_index(store: SnapshotStore, function: Key) -> Index:
    """Each seat's digest, with its tenant as the note."""
    return store.index(f"{_folder(function)}/index")


def ages_index(store: SnapshotStore, function: Key) -> Index:
    """`DIGEST-SECONDS`: that seat was written at this time or later."""
    return store.index(f"{_folder(function)}/ages")


async def enter(store: SnapshotStore, seat: SeatKey) -> None:
    await seats_index(store, seat.function).add(seat.digest(), seat.tenant)
    await functions_index(store).add(function_entry(seat.function))


async def leave(store: SnapshotStore, seat: SeatKey) -> None:
    """Remove the entry of a seat that has no snapshot."""
    await seats_index(store, seat.function).remove(seat.digest())
    # A writer that came meanwhile has found the entry still there, and so made none.
    repository = store.repository(repository_name(seat.function, seat.digest()))
    tags = Tags(await repository.tags())
    if tags.snapshots:
        newest = await timeline.read_leniently(repository, tags.snapshots[0])
        if not timeline.is_tombstone(newest):
            await enter(store, seat)


def _folder(function: Key) -> str:
    return f"seats/{function.namespace}/{function.name}"
