"""Listing the seats that have a snapshot, from the store alone. Some of them may be awake."""

import contextlib
import functools
import re
from collections.abc import AsyncIterator, Callable
from datetime import datetime
from typing import NamedTuple

from hotseat.model.errors import InvalidInput
from hotseat.model.keys import NAME_PATTERN, Key, SeatKey
from hotseat.model.values import now
from hotseat.snapshots import pruning, seat_index, timeline
from hotseat.snapshots.snapshot import Origin, Snapshot
from hotseat.snapshots.stores.protocol import (
    Repository,
    SnapshotCorrupt,
    SnapshotStore,
    SnapshotUnavailable,
)
from hotseat.snapshots.tags import Tags
from hotseat.snapshots.together import each

_NAME = NAME_PATTERN.strip("^$")
_FUNCTION = re.compile(rf"(?P<namespace>{_NAME})\.(?P<name>{_NAME})")
_DIGEST = re.compile(r"[0-9a-f]{32}")
_AGE = re.compile(rf"({_DIGEST.pattern})-([0-9]{{1,12}})")
_EXAMINED_AT_ONCE = 64
_SEARCHED_AT_ONCE = 1024
_MOST_TENANTS = 200_000


class Sleeper(NamedTuple):
    """`latest` is None if it cannot be read, and `problem` then says why."""

    seat: SeatKey
    latest: Snapshot | None
    problem: str = ""


class Page(NamedTuple):
    """`cursor` is None on the last page, which may be empty."""

    items: list[Sleeper]
    cursor: str | None


def cursor_of(seat: SeatKey) -> str:
    """Seats are listed in the order of this text, and a listing can go on after any seat's."""
    return f"{seat_index.function_entry(seat.function)}.{seat.digest()}"


async def functions(store: SnapshotStore, namespace: str | None = None) -> list[Key]:
    """Those that may have snapshots, whether or not they still exist."""
    matches = map(_FUNCTION.fullmatch, await seat_index.functions_index(store).names())
    keys = [Key(match["namespace"], match["name"]) for match in matches if match]
    return [key for key in keys if namespace in (None, key.namespace)]


async def sleepers(
    store: SnapshotStore,
    namespace: str | None = None,
    function: str | None = None,
    *,
    after: str | None = None,
    limit: int = 100,
) -> Page:
    """A seat that has a snapshot throughout is on exactly one page. Raises InvalidInput."""
    entry, _, digest = (after or "").rpartition(".")
    if after and not (_FUNCTION.fullmatch(entry) and _DIGEST.fullmatch(digest)):
        raise InvalidInput("the cursor is not one that a listing gave; start again without it")
    if limit < 1:
        raise InvalidInput("the limit of a listing is at least 1")
    if namespace and function:
        keys = [Key(namespace, function)] if _FUNCTION.fullmatch(f"{namespace}.{function}") else []
    else:
        keys = [key for key in await functions(store, namespace) if function in (None, key.name)]
    items: list[Sleeper] = []
    for start, key in sorted((f"{seat_index.function_entry(key)}.", key) for key in keys):
        if start >= f"{entry}.":
            last = digest if start == f"{entry}." else ""
            items += await _of_function(store, key, last, limit - len(items))
        if len(items) == limit:
            return Page(items, cursor_of(items[-1].seat))
    return Page(items, None)


class Finder:
    """Searches sleepers by tenant. A digest always stands for the same one, so that is kept."""

    def __init__(self) -> None:
        self._tenants: dict[str, str] = {}

    async def find(
        self,
        store: SnapshotStore,
        function: Key,
        wanted: Callable[[str], bool],
        after: str,
        limit: int,
    ) -> tuple[list[Sleeper], str | None]:
        """Does a bounded amount of work. Gives the digest to go on after, or None at the end."""
        index = seat_index.seats_index(store, function)
        digests = await index.names(after, _SEARCHED_AT_ONCE)
        more = len(digests) == _SEARCHED_AT_ONCE
        if len(self._tenants) > _MOST_TENANTS:
            self._tenants.clear()
        known = {digest: self._tenants[digest] for digest in digests if digest in self._tenants}
        unknown = [digest for digest in digests if digest not in known]
        if len(unknown) > _EXAMINED_AT_ONCE * 4:
            del unknown[_EXAMINED_AT_ONCE * 4 :]
            digests, more = digests[: digests.index(unknown[-1]) + 1], True
        for digest, tenant in zip(unknown, await each(index.read, unknown), strict=True):
            if tenant and SeatKey(function, tenant).digest() == digest:
                known[digest] = self._tenants[digest] = tenant
        hits = [digest for digest in digests if digest not in known or wanted(known[digest])]
        found = await each(functools.partial(_look_up, store, function), hits[:limit])
        last = hits[limit - 1] if len(hits) > limit else digests[-1] if more else None
        return list(filter(None, found)), last


async def expired(store: SnapshotStore, function: Key, before: datetime) -> AsyncIterator[Sleeper]:
    """The seats that were last saved or woken before a time. An unreadable one never is.

    A seat that is found to be younger is noted with its age, and not read again until that has
    passed. So a call costs two listings, and a read for each seat that is new or may be due.
    """
    ages = seat_index.ages_index(store, function)
    noted: dict[str, list[int]] = {}
    for match in filter(None, map(_AGE.fullmatch, await ages.names())):
        noted.setdefault(match[1], []).append(int(match[2]))
    digests = await seat_index.seats_index(store, function).names()

    async def examine(digest: str) -> Sleeper | None:
        sleeper = await _look_up(store, function, digest)
        latest = sleeper.latest if sleeper else None
        if latest and latest.written_at < before:
            return sleeper
        written = latest.written_at if latest else now()
        with contextlib.suppress(SnapshotUnavailable):
            await ages.add(f"{digest}-{int(written.timestamp())}")
            for seconds in set(noted.get(digest, ())) - {int(written.timestamp())}:
                await ages.remove(f"{digest}-{seconds}")
        return None

    cutoff = before.timestamp()
    due = [digest for digest in digests if max(noted.get(digest, [0])) < cutoff]
    for start in range(0, len(due), _EXAMINED_AT_ONCE):
        for sleeper in filter(None, await each(examine, due[start : start + _EXAMINED_AT_ONCE])):
            yield sleeper
    with contextlib.suppress(SnapshotUnavailable):
        await each(ages.remove, [f"{d}-{s}" for d in noted.keys() - digests for s in noted[d]])


async def _of_function(
    store: SnapshotStore, function: Key, after: str, limit: int
) -> list[Sleeper]:
    index, items = seat_index.seats_index(store, function), list[Sleeper]()
    while wanted := limit - len(items):
        digests = await index.names(after, wanted)
        items += filter(None, await each(functools.partial(_look_up, store, function), digests))
        if not digests and not after:
            await _forget_function(store, function)
        if len(digests) < wanted:
            break
        after = digests[-1]
    return items


async def _look_up(store: SnapshotStore, function: Key, digest: str) -> Sleeper | None:
    if not _DIGEST.fullmatch(digest):
        return None
    repository = store.repository(seat_index.repository_name(function, digest))

    async def attempt() -> Snapshot | None:
        return await timeline.newest(repository, Tags(await repository.tags()))

    try:
        latest, problem = await timeline.settled(attempt), ""
    except SnapshotCorrupt as error:
        latest, problem = None, str(error)
    if latest and latest.seat.digest() == digest:
        seat = latest.seat
    else:
        seat = SeatKey(function, await seat_index.seats_index(store, function).read(digest) or "")
        if seat.digest() != digest:
            return None
    if problem or (latest and latest.origin is not Origin.DELETED):
        return Sleeper(seat, latest, problem)
    with contextlib.suppress(SnapshotUnavailable):
        if latest is None or await _finish_deletion(repository, latest):
            await seat_index.leave(store, seat)
    return None


async def _finish_deletion(repository: Repository, tombstone: Snapshot) -> bool:
    under = pruning.tags_under(Tags(await repository.tags()), tombstone.tag)
    # One first, in case this is a store that keeps them all.
    for tags in (under[:1], under[1:]):
        digests = set(await pruning.digests_of(repository, tags)) - {tombstone.digest}
        if not await repository.remove(digests):
            return False
    return True


async def _forget_function(store: SnapshotStore, function: Key) -> None:
    index, entry = seat_index.functions_index(store), seat_index.function_entry(function)
    with contextlib.suppress(SnapshotUnavailable):
        await index.remove(entry)
        # A seat that came meanwhile has found the entry still there, and so made none.
        if await seat_index.seats_index(store, function).names(limit=1):
            await index.add(entry)
