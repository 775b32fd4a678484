"""The controller's side of its links: keeps each router's view current, and hears its load."""

import asyncio
import contextlib
import logging
import socket
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass

from hotseat.controller.loads import Loads
from hotseat.model.keys import Key, SeatKey
from hotseat.model.problems import ErrorCode
from hotseat.reconcile.tasks import Tasks
from hotseat.wire.link import Link, LinkError
from hotseat.wire.messages import Policy, Refusal, Report, SeatLoad, SeatView, Update

# Counted in ticks of this process's loop, so that its own pause is not taken for a router's.
SILENT_SECONDS = 30

log = logging.getLogger(__name__)


@dataclass
class _Router:
    link: Link
    last: Report
    first_version: int
    silent_seconds: int = 0


class Routers:
    """`on_lost` is told of a router whose link has ended, before anything counts on its being gone.

    That router may still hold an old view. On one machine, `on_lost` must therefore end it.
    """

    def __init__(self, key: bytes, on_lost: Callable[[str], None]) -> None:
        self.loads = Loads()
        self.on_load: list[Callable[[SeatLoad], None]] = []
        self._key = key
        self._on_lost = on_lost
        self._routers: dict[str, _Router] = {}
        self._reported = asyncio.Event()
        self._policies: dict[Key, Policy] = {}
        self._views: dict[SeatKey, SeatView] = {}
        self._version = 0
        self._changed_functions: set[Key] = set()
        self._changed_seats: set[SeatKey] = set()
        self._refusals: list[Refusal] = []
        self._report_all = False
        self._sending: asyncio.Handle | None = None
        self._settling: deque[tuple[int, asyncio.Future[None]]] = deque()
        self._past_requests = 0
        self._past_errors: Counter[ErrorCode] = Counter()
        self._tasks = Tasks()

    async def listen(self, listener: socket.socket) -> None:
        self._server = await asyncio.start_server(self._accept, sock=listener)
        self._tasks.start(self._drop_the_silent())

    async def close(self) -> None:
        self._server.close()
        await self._tasks.close()

    @property
    def serving(self) -> int:
        """How many routers have a complete view."""
        return sum(r.last.seen >= r.first_version for r in self._routers.values())

    async def until_serving(self, count: int) -> None:
        while self.serving < count:
            await self.next_report()

    async def next_report(self) -> None:
        self._reported.clear()
        await self._reported.wait()

    def totals(self) -> tuple[int, Counter[ErrorCode]]:
        """Requests and errors of all routers, past ones included."""
        reports = [router.last for router in self._routers.values()]
        return (
            sum((r.requests_total for r in reports), self._past_requests),
            sum((Counter(r.errors_total) for r in reports), self._past_errors),
        )

    def publish_function(self, key: Key, policy: Policy | None) -> None:
        if policy != self._policies.get(key):
            if policy is None:
                del self._policies[key]
            else:
                self._policies[key] = policy
            self._changed_functions.add(key)
            self._send_soon()

    def publish_seat(self, view: SeatView) -> None:
        if view != self._view(view.key):
            if view.endpoints or view.waiting_for:
                self._views[view.key] = view
            else:
                del self._views[view.key]
            self._changed_seats.add(view.key)
            self._send_soon()

    def refuse(self, seat: SeatKey, code: ErrorCode, detail: str) -> None:
        self._refusals.append(Refusal(seat=seat, code=code, detail=detail))
        self._send_soon()

    async def settle(self, seat: SeatKey | None = None, *, report_all: bool = False) -> None:
        """Return once every router acts on all that has been published, and has said afresh what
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
        update = Update(
            version=self._version,
            report_all=self._report_all,
            functions=tuple(
                self._policies[key] for key in self._changed_functions if key in self._policies
            ),
            removed_functions=tuple(k for k in self._changed_functions if k not in self._policies),
            seats=tuple(map(self._view, self._changed_seats)),
            refusals=tuple(self._refusals),
        )
        self._changed_functions, self._changed_seats, self._refusals = set(), set(), []
        self._report_all, self._sending = False, None
        for router in self._routers.values():
            router.link.send(update)
        self._wake_the_settled()

    def _wake_the_settled(self) -> None:
        seen = min((r.last.seen for r in self._routers.values()), default=self._version)
        while self._settling and self._settling[0][0] <= seen:
            settled = self._settling.popleft()[1]
            if not settled.done():
                settled.set_result(None)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._tasks.start(self._converse(Link(reader, writer)))

    async def _converse(self, link: Link) -> None:
        with contextlib.closing(link):
            try:
                name = await link.greet("controller", self._key, dialled=False)
            except LinkError as error:
                log.warning("a router was turned away: %s", error)
                return
            if name in self._routers:
                self._routers[name].link.close()  # It will dial again, and find the name free.
                return
            router = self._routers[name] = _Router(link, Report(seen=-1), self._version)
            try:
                link.send(
                    Update(
                        version=self._version,
                        complete=True,
                        functions=tuple(self._policies.values()),
                        seats=tuple(self._views.values()),
                    )
                )
                with contextlib.suppress(LinkError):
                    while True:
                        self._hear(name, router, await link.receive(Report))
            finally:
                self._lose(name)

    def _hear(self, name: str, router: _Router, report: Report) -> None:
        router.last, router.silent_seconds = report, 0
        for load in report.loads:
            self.loads.put(name, load)
            self._announce(load)
        self._wake_the_settled()
        self._reported.set()

    def _lose(self, name: str) -> None:
        self._on_lost(name)
        last = self._routers.pop(name).last
        self._past_requests += last.requests_total
        self._past_errors += Counter(last.errors_total)
        for key in self.loads.forget(name):
            self._announce(SeatLoad(key=key, queued=0, running={}, idle_seconds=0))
        self._wake_the_settled()

    def _announce(self, load: SeatLoad) -> None:
        for listener in self.on_load:
            listener(load)

    async def _drop_the_silent(self) -> None:
        while True:
            await asyncio.sleep(1)
            for name, router in self._routers.items():
                router.silent_seconds += 1
                if router.silent_seconds == SILENT_SECONDS:
                    log.warning("%s has been silent for %d s", name, SILENT_SECONDS)
                    router.link.close()
