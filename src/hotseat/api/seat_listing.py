"""Listing seats: the awake ones from the controller, and a page of sleepers from the store."""

import asyncio
import functools
import itertools
import re
import time
from collections.abc import AsyncIterator, Collection, Iterable, Mapping

from hotseat.api.control_plane import ControlPlane
from hotseat.api.listing import FILTERS, Row, cursor_at, mentions, page, read_cursor, read_limit
from hotseat.model.errors import HotseatError, InvalidInput
from hotseat.model.hibernations import Desire, Hibernation
from hotseat.model.keys import DEFAULT_NAMESPACE, NAME_PATTERN, Key, SeatKey
from hotseat.model.reports import SeatPhase, SeatReport
from hotseat.snapshots import seat_index, sleepers
from hotseat.snapshots.sleepers import Sleeper
from hotseat.snapshots.stores.protocol import SnapshotCorrupt

# One read of the store is given up after this long, and none is begun after it.
STORE_SECONDS = 5.0

_READ_AT_ONCE = 64
_MOST_SLEEPERS = 10_000
_LAST_DIGEST = "f" * 32
_AWAKE = (SeatPhase.ACTIVE, SeatPhase.HIBERNATING, SeatPhase.WAKING)

# A function, then its seats: by tenant if they cannot sleep, else by digest, as the store has them.
Place = tuple[str, ...]
_BY_TENANT, _BY_DIGEST = "0", "1"


async def list_seats(plane: ControlPlane, query: Mapping[str, str]) -> dict[str, object]:
    """A seat keeps its place whether it sleeps or not, so paging meets it once."""
    if "order" in query:
        raise InvalidInput("seats are listed in one order only; leave out order")
    phase = _read_phase(query)
    limit = read_limit(query["limit"]) if "limit" in query else None
    await plane.live.refresh()
    awake = plane.live.awake_seats()
    rows = _awake_rows(plane, awake, query, phase, limit)
    search = _Search(plane, query, set(awake), phase)
    if phase not in _AWAKE:
        await search.run(min(limit or _MOST_SLEEPERS, _MOST_SLEEPERS))
    if search.reached and limit:
        rows = [row for row in rows if row.order <= search.reached]
    answer = page([*rows, *search.rows], query)
    if search.reached and limit:
        answer.setdefault("cursor", cursor_at(search.reached))
    elif search.reached:
        search.problem = "there are more than one answer holds; give limit, and follow the cursor"
    if search.problem:
        answer["partial"] = f"sleeping seats are missing from this list: {search.problem}"
    return answer


def _awake_rows(
    plane: ControlPlane,
    awake: Iterable[SeatKey],
    query: Mapping[str, str],
    phase: SeatPhase | None,
    limit: int | None,
) -> list[Row]:
    """As many as a page could hold, and one more."""
    after = _read_place(query.get("cursor"))
    places = (
        (_place(key) if _is_stateful(plane, key.function) else _stateless_place(key), key)
        for key in awake
        if _is_asked_for(key, query)
    )
    ahead = sorted(each for each in places if each[0] > after)
    reports = ((plane.live.seat_report(key), place) for place, key in ahead)
    rows = (_row(report, place) for report, place in reports if phase in (None, report.phase))
    return list(itertools.islice(rows, limit + 1 if limit else None))


def _is_asked_for(seat: SeatKey, query: Mapping[str, str]) -> bool:
    for name, value in zip(FILTERS, (*seat.function, seat.tenant), strict=True):
        if query.get(name, value) != value:
            return False
    return "search" not in query or mentions(query["search"], seat.function.name, seat.tenant)


class _Search:
    """Finds the sleepers after the cursor. If it stops before the last, `reached` says where."""

    def __init__(
        self,
        plane: ControlPlane,
        query: Mapping[str, str],
        awake: Collection[SeatKey],
        phase: SeatPhase | None,
    ) -> None:
        self.rows: list[Row] = []
        self.reached: Place | None = None
        self.problem = ""
        self._plane = plane
        self._query = query
        self._awake = awake
        self._phase = phase
        self._after = _read_place(query.get("cursor"))
        self._holds = {
            hold.seat: hold.key.name
            for hold in plane.store.watch(Hibernation).values()
            if hold.spec.desire is Desire.HIBERNATE
        }

    async def run(self, wanted: int) -> None:
        """Find one more than is wanted, which shows that another page follows."""
        deadline = time.monotonic() + STORE_SECONDS
        try:
            async with asyncio.timeout(STORE_SECONDS) as patience:
                async for found, reached in self._read(min(wanted + 1, _READ_AT_ONCE)):
                    self.rows += filter(None, map(self._row, found))
                    if len(self.rows) > wanted or time.monotonic() > deadline:
                        self.reached = reached
                        return
                    patience.reschedule(asyncio.get_running_loop().time() + STORE_SECONDS)
        except TimeoutError:
            self.problem = f"the snapshot store gave no answer in {STORE_SECONDS:g} s"
        except HotseatError as error:
            self.problem = str(error)

    async def _read(self, count: int) -> AsyncIterator[tuple[list[Sleeper], Place]]:
        for function in await self._functions():
            entry = _entry(function)
            end = entry, _BY_DIGEST, _LAST_DIGEST
            if end <= self._after:
                continue
            if "tenant" in self._query:
                yield await self._look_up(SeatKey(function, self._query["tenant"])), end
                continue
            resumed = self._after[:2] == (entry, _BY_DIGEST)
            digest: str | None = self._after[2] if resumed else ""
            while digest is not None:
                found, digest = await self._read_some(function, digest, count)
                yield found, (entry, _BY_DIGEST, digest) if digest else end

    async def _read_some(
        self, function: Key, after: str, count: int
    ) -> tuple[list[Sleeper], str | None]:
        store, search = await self._plane.vault.store(function.namespace), self._query.get("search")
        if search and not mentions(search, function.name):
            wanted = functools.partial(mentions, search)
            return await self._plane.finder.find(store, function, wanted, after, count)
        cursor = _entry(function) + after if after else None
        found, cursor = await sleepers.sleepers(store, *function, after=cursor, limit=count)
        return found, found[-1].seat.digest() if cursor else None

    async def _functions(self) -> list[Key]:
        if not await self._plane.vault.in_use():
            return []
        namespace, name = self._query.get("namespace"), self._query.get("function")
        if not all(re.fullmatch(NAME_PATTERN, n) for n in (namespace, name) if n is not None):
            return []
        if namespace and name:
            return [Key(namespace, name)]
        store = await self._plane.vault.store(namespace or DEFAULT_NAMESPACE)
        keys = set(await sleepers.functions(store))
        if "tenant" in self._query:
            # A snapshot that was copied in with another tool is in no index until it wakes.
            keys |= {k for k, f in self._plane.live.functions.items() if f.spec.stateful}
        chosen = (k for k in keys if namespace in (None, k.namespace) and name in (None, k.name))
        return sorted(chosen, key=_entry)

    async def _look_up(self, seat: SeatKey) -> list[Sleeper]:
        if seat in self._awake or not seat.tenant:
            return []
        try:
            latest = await (await self._plane.vault.history(seat)).latest()
        except SnapshotCorrupt as error:
            return [Sleeper(seat, None, str(error))]
        return [Sleeper(seat, latest)] if latest else []

    def _row(self, sleeper: Sleeper) -> Row | None:
        seat, latest, problem = sleeper
        phase = SeatPhase.HIBERNATED if latest else SeatPhase.FAILED
        if seat in self._awake or self._phase not in (None, phase):
            return None
        if not _is_asked_for(seat, self._query):
            return None
        if latest and not latest.layers:
            return None  # It has only ever started empty, and saved nothing.
        report = SeatReport(
            namespace=seat.function.namespace,
            function=seat.function.name,
            tenant=seat.tenant,
            phase=phase,
            instances=(),
            in_flight=0,
            queued=0,
            last_request_at=None,
            last_snapshot_at=latest.saved_at if latest else None,
            snapshot_bytes=latest.workspace_bytes if latest else None,
            message=problem or self._remark(seat),
        )
        return _row(report, _place(seat))

    def _remark(self, seat: SeatKey) -> str:
        if seat.function not in self._plane.live.functions:
            return 'its function is gone; "hotseat delete function --purge" removes its snapshots'
        return f'held by Hibernation "{self._holds[seat]}"' if seat in self._holds else ""


def _is_stateful(plane: ControlPlane, key: Key) -> bool:
    function = plane.live.functions.get(key)
    return function is None or function.spec.stateful


def _row(seat: SeatReport, place: Place) -> Row:
    return Row(seat, place, seat.namespace, seat.function, seat.tenant)


def _entry(function: Key) -> str:
    return f"{seat_index.function_entry(function)}."


def _place(seat: SeatKey) -> Place:
    return _entry(seat.function), _BY_DIGEST, seat.digest()


def _stateless_place(seat: SeatKey) -> Place:
    return _entry(seat.function), _BY_TENANT, seat.tenant


def _read_place(cursor: str | None) -> Place:
    match read_cursor(cursor) if cursor else ():
        case (_, "1", digest) as place if re.fullmatch("[0-9a-f]{32}", digest):
            return place
        case (() | (_, "0", _)) as place:
            return place
    raise InvalidInput("cursor is not one that this list gave; start without it")


def _read_phase(query: Mapping[str, str]) -> SeatPhase | None:
    try:
        return SeatPhase(query["phase"]) if "phase" in query else None
    except ValueError:
        raise InvalidInput(f"phase is one of {', '.join(SeatPhase)}") from None
