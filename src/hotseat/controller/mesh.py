"""All routers as one, whether they are linked to this controller or to another."""

import asyncio
import contextlib
import itertools
import logging
import socket
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from hotseat.controller.boards import Board
from hotseat.controller.loads import Loads, ended
from hotseat.controller.peers import PREFIX, Peer, Peers
from hotseat.controller.roster import Roster
from hotseat.controller.routers import Routers
from hotseat.controller.shares import Shares
from hotseat.model.keys import Key, SeatKey
from hotseat.model.problems import ErrorCode
from hotseat.reconcile.tasks import Tasks
from hotseat.wire.gossip import Failure, Gossip, Presence, Relayed, Settle
from hotseat.wire.link import Link, LinkError
from hotseat.wire.messages import Refusal, SeatLoad

_REFRESH_SECONDS = 0.25
_SOON_SECONDS = 5

log = logging.getLogger(__name__)


class Mesh:
    """A router whose link has ended may still serve from its old view. Either `on_router_lost`
    ends it, as on one machine, or nothing is taken for idle for up to `patience_seconds`.

    `in_touch` says whether this controller still reaches its backend.
    """

    def __init__(
        self,
        key: bytes,
        shares: Shares | None = None,
        *,
        patience_seconds: float = 0,
        in_touch: Callable[[], bool] = lambda: True,
        on_router_lost: Callable[[str], None] | None = None,
    ) -> None:
        self.shares = shares or Shares()
        self.loads = Loads(self.shares.me)
        self.routers = Routers(self._router_linked, self._router_reported, self._router_lost)
        self.roster = Roster(patience_seconds, self._roster_changed)
        self.wants: Board[int, int] = Board(self.shares.me, self._tell_wants)
        self.wanted_since: Board[int, float] = Board(self.shares.me, self._tell_wanted_since)
        self.recalls: Board[str, str] = Board(self.shares.me, self._tell_recalls)
        self.on_reserved: list[Callable[[Key], None]] = []
        self.on_failure: list[Callable[[Failure], None]] = []
        self.on_settle: list[Callable[[Settle], Awaitable[None]]] = []  # catch up with a peer
        self.on_gossip: list[Callable[[Peer, Gossip], None]] = []
        self.on_peer_lost: list[Callable[[Peer], None]] = []
        self._key = key
        self._in_touch = in_touch
        self._on_router_lost = on_router_lost
        self._peers = Peers(self.shares, key, self)
        self._informed = asyncio.Event()
        self._numbers = itertools.count()
        self._answers: dict[tuple[Peer, int], asyncio.Future[None]] = {}
        self._tasks = Tasks()

    async def listen(self, listener: socket.socket) -> None:
        self._server = await asyncio.start_server(self._accept, sock=listener)
        self.shares.on_change.append(self._shares_changed)
        self.routers.start()
        self._peers.start()
        self._check_informed()

    async def close(self) -> None:
        self._server.close()
        await self._tasks.close()
        await self._peers.close()
        await self.routers.close()
        self.roster.close()

    @property
    def cut_off(self) -> bool:
        """Whether the others reach the backend and this one does not. Its view is then going stale,
        and its routers are better off with another controller."""
        return not self._in_touch() and any(p.counts_me_out for p in self._peers.linked.values())

    @property
    def informed(self) -> bool:
        """Whether every router can be taken to have been heard."""
        return self._informed.is_set()

    async def settle(self, request: Settle | None = None) -> None:
        """Return once every router acts on all that is known here, and has said afresh what it
        holds of the request's seat, or of all."""
        request = replace(request or Settle(), number=next(self._numbers))
        while True:
            await self._informed.wait()
            await self._settle_once(request)
            if self.informed:
                return

    async def settles_soon(self, seat: SeatKey) -> bool:
        """`settle` for a seat, for work that must not wait for a controller that is not heard."""
        try:
            async with asyncio.timeout(_SOON_SECONDS):
                await self.settle(Settle(seat=seat))
        except TimeoutError:
            return False
        return True

    async def refresh(self) -> None:
        """Hear from the routers that can be heard within a moment."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_REFRESH_SECONDS):
                await self._settle_once(Settle(number=next(self._numbers), report_all=True))

    def peer(self, name: str) -> Peer | None:
        return self._peers.linked.get(name)

    def refuse(self, seat: SeatKey, code: ErrorCode, detail: str) -> None:
        # Every router answers a refusal, which would bring the next for as long as one is silent.
        if not self.loads.note_refusal(seat):
            return
        refusal = Refusal(seat=seat, code=code, detail=detail)
        self.routers.refuse(refusal)
        self._peers.tell_all(lambda gossip: gossip.refusals.append(refusal))

    def share_failure(self, failure: Failure) -> None:
        self._announce_failure(failure)
        self._peers.tell_all(lambda gossip: gossip.failures.append(failure))

    def share_reservation(self, instance: Key) -> None:
        self._peers.tell_all(lambda gossip: gossip.reserved.append(instance))

    def _tell_wants(self, pool: Key, notice: dict[int, int]) -> None:
        self._peers.tell_all(lambda gossip: gossip.wants.append((pool, notice)))

    def _tell_wanted_since(self, pool: Key, notice: dict[int, float]) -> None:
        self._peers.tell_all(lambda gossip: gossip.wanted_since.append((pool, notice)))

    def _tell_recalls(self, pool: Key, notice: dict[str, str]) -> None:
        self._peers.tell_all(lambda gossip: gossip.recalls.append((pool, notice)))

    async def _settle_once(self, request: Settle) -> None:
        asked = [(peer, request.number) for peer in self._peers.linked.values()]
        answers = [asyncio.get_running_loop().create_future() for _ in asked]
        self._answers.update(zip(asked, answers, strict=True))
        self._peers.tell_all(lambda gossip: gossip.settles.append(request))
        try:
            await self.routers.settle(request.seat, report_all=request.report_all)
            for answer in answers:
                await answer
        finally:
            for question in asked:
                self._answers.pop(question, None)

    # Routers that are linked here.

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._tasks.start(self._converse(Link(reader, writer)))

    async def _converse(self, link: Link) -> None:
        with contextlib.closing(link):
            try:
                name = await link.greet(PREFIX + self.shares.me, self._key, dialled=False)
            except LinkError as error:
                log.warning("a link was turned away: %s", error)
                return
            if name.startswith(PREFIX):
                await self._peers.converse(name.removeprefix(PREFIX), link)
            elif not self.cut_off:
                await self.routers.converse(name, link)

    def _router_reported(self, router: str, load: SeatLoad) -> None:
        server = self.shares.server_of(load.key) if load.queued else ""
        relayed = Relayed(router=router, load=load, server=server)
        self.loads.put(self.shares.me, relayed)
        self._peers.tell_all(lambda gossip: gossip.loads.append(relayed))

    def _router_linked(self, router: str) -> None:
        self.roster.linked(router, self.shares.me)
        self._peers.tell_all(lambda gossip: gossip.routers.append((router, Presence.LINKED)))

    def _router_lost(self, router: str, said_goodbye: bool) -> None:
        if self._on_router_lost is not None:
            self._on_router_lost(router)
        self.roster.unlinked(router, self.shares.me, said_goodbye=said_goodbye)
        presence = Presence.LEFT if said_goodbye else Presence.LOST
        self._peers.tell_all(lambda gossip: gossip.routers.append((router, presence)))
        for relayed in self.loads.heard_by(self.shares.me):
            if relayed.router == router:
                self._router_reported(router, ended(relayed.load))

    # Other controllers.

    def joined(self, peer: Peer) -> None:
        me = self.shares.me
        peer.outbox.loads += self.loads.heard_by(me)
        peer.outbox.routers += [(router, Presence.LINKED) for router in self.roster.at(me)]
        peer.outbox.wants += self.wants.by(me)
        peer.outbox.wanted_since += self.wanted_since.by(me)
        peer.outbox.recalls += self.recalls.by(me)
        self.shares.linked.add(peer.name)
        self.shares.changed()

    def heard(self, peer: Peer, gossip: Gossip) -> None:
        if self.cut_off:
            self.routers.dismiss()
        for relayed in gossip.loads:
            self.loads.put(peer.name, relayed)
        for router, presence in gossip.routers:
            if presence is Presence.LINKED:
                self.roster.linked(router, peer.name)
            else:
                self.roster.unlinked(router, peer.name, said_goodbye=presence is Presence.LEFT)
        for instance in gossip.reserved:
            for listener in self.on_reserved:
                listener(instance)
        self._take_notices(peer, gossip)
        for hear in self.on_gossip:
            hear(peer, gossip)
        for refusal in gossip.refusals:
            self.routers.refuse(refusal)
        for failure in gossip.failures:
            self._announce_failure(failure)
        for request in gossip.settles:
            self._tasks.start(self._settle_for(peer, request))
        for number in gossip.settled:
            self._answered(peer, number)

    def _take_notices(self, peer: Peer, gossip: Gossip) -> None:
        for pool, times in gossip.wanted_since:
            self.wanted_since.heard(peer.name, pool, times)
        for pool, by_rank in gossip.wants:
            self.wants.heard(peer.name, pool, by_rank)
        for pool, whys in gossip.recalls:
            self.recalls.heard(peer.name, pool, whys)

    def lost(self, peer: Peer) -> None:
        self.shares.linked.remove(peer.name)
        for router in self.roster.at(peer.name):
            self.roster.unlinked(router, peer.name, said_goodbye=False)
        self._check_informed()
        for relayed in self.loads.heard_by(peer.name):
            self.loads.put(peer.name, replace(relayed, load=ended(relayed.load)))
        self.wants.forget(peer.name)
        self.wanted_since.forget(peer.name)
        self.recalls.forget(peer.name)
        for listener in self.on_peer_lost:
            listener(peer)
        for asked, number in list(self._answers):
            if asked is peer:
                self._answered(peer, number)
        self.shares.changed()

    async def _settle_for(self, peer: Peer, request: Settle) -> None:
        for catch_up in self.on_settle:
            await catch_up(request)
        await self.routers.settle(request.seat, report_all=request.report_all)
        peer.outbox.settled.append(request.number)

    def _answered(self, peer: Peer, number: int) -> None:
        answer = self._answers.pop((peer, number), None)
        if answer is not None and not answer.done():
            answer.set_result(None)

    def _announce_failure(self, failure: Failure) -> None:
        for listener in self.on_failure:
            listener(failure)

    # Knowing what is not known.

    def _roster_changed(self) -> None:
        self._check_informed()
        if self.informed:
            self.shares.changed()

    def _shares_changed(self) -> None:
        self._check_informed()
        for relayed in self.loads.heard_by(self.shares.me):
            if relayed.load.queued and relayed.server != self.shares.server_of(relayed.load.key):
                self._router_reported(relayed.router, relayed.load)

    def _check_informed(self) -> None:
        unheard = self.shares.members.keys() - self.shares.linked - {self.shares.me}
        if unheard or not self.roster.complete:
            self._informed.clear()
        else:
            self._informed.set()
