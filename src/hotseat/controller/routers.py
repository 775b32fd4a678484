"""The routers that are linked here: keeps the view of each current, and hears its load."""

import asyncio
import contextlib
import logging
from collections import Counter, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from hotseat.controller.published import Published
from hotseat.model.keys import Key, SeatKey
from hotseat.model.problems import ErrorCode
from hotseat.reconcile.tasks import Tasks
from hotseat.wire.link import Link, LinkError
from hotseat.wire.messages import GroupView, Policy, Refusal, Report, SeatLoad, SeatView, Update
from hotseat.wire.tallies import NOTHING, Tally

# Counted in ticks of this process's loop, so that its own pause is not taken for a router's.
SILENT_SECONDS = 30

log = logging.getLogger(__name__)


@dataclass
class _Router:
    link: Link
    last: Report
    first_version: int
    silent_seconds: int = 0
    tallies: dict[Key, Tally] = field(default_factory=dict)
    removals: dict[Key, int] = field(default_factory=dict)  # that it has yet to see, by version


class Routers:
    """`on_lost` hears that a link has ended, and if in a goodbye, before anything counts on it."""

    def __init__(
        self,
        on_linked: Callable[[str], None],
        on_load: Callable[[str, SeatLoad], None],
        on_lost: Callable[[str, bool], None],
    ) -> None:
        self.unread_namespaces: Callable[[], Iterable[str]] = tuple
        self.token_keys: tuple[str, ...] = ()  # sent with the next update
        self._sent_keys: tuple[str, ...] = ()
        self.on_counted: list[Callable[[Key, Tally], None]] = []  # with what was added
        self._on_linked = on_linked
        self._on_load = on_load
        self._on_lost = on_lost
        self._routers: dict[str, _Router] = {}
        self._reported = asyncio.Event()
        self._functions: Published[Key, Policy] = Published()
        self._views: dict[SeatKey, SeatView] = {}
        self._groups: Published[Key, GroupView] = Published()
        self._version = 0
        self._changed_seats: set[SeatKey] = set()
        self._refusals: list[Refusal] = []
        self._report_all = False
        self._sending: asyncio.Handle | None = None
        self._settling: deque[tuple[int, asyncio.Future[None]]] = deque()
        self._past_requests = 0
        self._past_errors: Counter[ErrorCode] = Counter()
        self._tasks = Tasks()

    def start(self) -> None:
        self._tasks.start(self._keep_time())

    async def close(self) -> None:
        await self._tasks.close()

    @property
    def serving(self) -> int:
        """How many routers have a complete view."""
        return sum(r.last.seen >= r.first_version for r in self._routers.values())

    async def until_serving(self, count: int) -> None:
        while self.serving < count:
            self._reported.clear()
            await self._reported.wait()

    def totals(self) -> tuple[int, Counter[ErrorCode]]:
        """Requests and errors of all routers, past ones included."""
        requests, errors = self._past_requests, self._past_errors.copy()
        for router in self._routers.values():
            requests += router.last.requests_total
            errors.update(router.last.errors_total)
        return requests, errors

    def requests(self) -> dict[str, int]:
        """What each has taken since it started."""
        return {name: router.last.requests_total for name, router in self._routers.items()}

    def publish_function(self, key: Key, policy: Policy | None) -> None:
        if self._functions.put(key, policy):
            self._send_soon()

    def publish_group(self, key: Key, view: GroupView | None) -> None:
        if self._groups.put(key, view):
            self._send_soon()

    def publish_seat(self, view: SeatView) -> None:
        if view != self._view(view.key):
            if view.endpoints or view.waiting_for:
                self._views[view.key] = view
            else:
                del self._views[view.key]
            self._changed_seats.add(view.key)
            self._send_soon()

    def dismiss(self) -> None:
        for router in self._routers.values():
            router.link.close()

    def refuse(self, refusal: Refusal) -> None:
        self._refusals.append(refusal)
        self._send_soon()

    async def settle(self, seat: SeatKey | None = None, *, report_all: bool = False) -> None:
        """Return once each of these acts on all that has been published, and has said afresh what
        it holds of this seat, or of all."""
        if seat is not None:
            self._changed_seats.add(seat)
        self._report_all |= report_all
        settled = asyncio.get_running_loop().create_future()
        self._settling.append((self._version + 1, settled))
        self._send_soon()
        await settled

    def _view(self, key: SeatKey) -> SeatView:
        return self._views.get(key) or SeatView(key=key, endpoints=())

    def _send_soon(self) -> None:
        if self._sending is None:
            self._sending = asyncio.get_running_loop().call_soon(self._send)

    def _send(self) -> None:
        self._version += 1
        functions, removed_functions = self._functions.take_unsent()
        groups, removed_groups = self._groups.take_unsent()
        update = Update(
            version=self._version,
            report_all=self._report_all,
            functions=functions,
            removed_functions=removed_functions,
            seats=tuple(map(self._view, self._changed_seats)),
            refusals=tuple(self._refusals),
            groups=groups,
            removed_groups=removed_groups,
            token_keys=self.token_keys if self.token_keys != self._sent_keys else (),
        )
        self._sent_keys = self.token_keys
        self._changed_seats, self._refusals = set(), []
        self._report_all, self._sending = False, None
        for router in self._routers.values():
            router.link.send(update)
            for key in update.removed_functions:
                router.tallies.pop(key, None)
                router.removals[key] = update.version
        self._wake_the_settled()

    def _wake_the_settled(self) -> None:
        seen = min((r.last.seen for r in self._routers.values()), default=self._version)
        while self._settling and self._settling[0][0] <= seen:
            settled = self._settling.popleft()[1]
            if not settled.done():
                settled.set_result(None)

    async def converse(self, name: str, link: Link) -> None:
        """Until the link ends."""
        if name in self._routers:
            self._routers[name].link.close()  # It will dial again, and find the name free.
            return
        router = self._routers[name] = _Router(link, Report(seen=-1), self._version)
        try:
            link.send(
                Update(
                    version=self._version,
                    complete=True,
                    unread_namespaces=tuple(self.unread_namespaces()),
                    functions=tuple(self._functions.current.values()),
                    seats=tuple(self._views.values()),
                    groups=tuple(self._groups.current.values()),
                    token_keys=self.token_keys,
                )
            )
            with contextlib.suppress(LinkError):
                while not router.last.goodbye:
                    self._hear(name, router, await link.receive(Report))
        finally:
            self._lose(name)

    def _hear(self, name: str, router: _Router, report: Report) -> None:
        is_first = router.last.seen < 0
        if is_first:
            # What it counted before it linked here is another controller's to tell.
            self._past_requests -= report.requests_total
            self._past_errors.subtract(report.errors_total)
        router.last, router.silent_seconds = report, 0
        for load in report.loads:
            self._on_load(name, load)
        router.removals = {key: at for key, at in router.removals.items() if at > report.seen}
        for key, total in report.tallies:
            if key in self._functions.current and key not in router.removals:
                added, router.tallies[key] = total.since(router.tallies.get(key, NOTHING)), total
                for listener in self.on_counted:
                    listener(key, added)
        if is_first:
            self._on_linked(name)
        self._wake_the_settled()
        self._reported.set()

    def _lose(self, name: str) -> None:
        self._on_lost(name, self._routers[name].last.goodbye)
        last = self._routers.pop(name).last
        self._past_requests += last.requests_total
        self._past_errors.update(last.errors_total)
        self._wake_the_settled()

    async def _keep_time(self) -> None:
        while True:
            await asyncio.sleep(1)
            self._send_soon()  # So that a router can tell a quiet controller from a lost one.
            for name, router in self._routers.items():
                router.silent_seconds += 1
                if router.silent_seconds == SILENT_SECONDS:
                    log.warning("%s has been silent for %d s", name, SILENT_SECONDS)
                    router.link.close()
