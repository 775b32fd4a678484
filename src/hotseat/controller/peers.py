"""This controller's links to the others: one for each pair, dialled by the lesser name."""

import asyncio
import contextlib
import logging
import random
from collections.abc import Callable
from typing import Protocol

from hotseat.controller.shares import Shares
from hotseat.model.members import Member
from hotseat.reconcile.tasks import Tasks
from hotseat.wire.gossip import Gossip
from hotseat.wire.link import Link, LinkError

PREFIX = "controller "
# Counted in ticks of this process's loop, so that its own pause is not taken for a peer's.
SILENT_SECONDS = 10

_DIAL_SECONDS = 3
_FIRST_REDIAL_SECONDS = 0.05
_LAST_REDIAL_SECONDS = 1.0

log = logging.getLogger(__name__)


class Peer:
    """Whatever is added to `outbox` in one turn of the loop is sent as one message."""

    def __init__(self, name: str, link: Link) -> None:
        self.name = name
        self.link = link
        self.silent_seconds = 0
        self.counts_me_out = False
        self._outbox: Gossip | None = None

    @property
    def outbox(self) -> Gossip:
        if self._outbox is None:
            self._outbox = Gossip()
            asyncio.get_running_loop().call_soon(self._send)
        return self._outbox

    def _send(self) -> None:
        self.link.send(self._outbox)
        self._outbox = None


class Listener(Protocol):
    def joined(self, peer: Peer) -> None: ...

    def heard(self, peer: Peer, gossip: Gossip) -> None: ...

    def lost(self, peer: Peer) -> None: ...


class Peers:
    def __init__(self, shares: Shares, key: bytes, listener: Listener) -> None:
        self.linked: dict[str, Peer] = {}
        self._shares = shares
        self._key = key
        self._listener = listener
        self._dialling: set[str] = set()
        self._tasks = Tasks()

    def start(self) -> None:
        self._shares.members.listen(self._member_changed)
        self._tasks.start(self._keep_time())

    async def close(self) -> None:
        await self._tasks.close()

    def tell_all(self, add: Callable[[Gossip], None]) -> None:
        for peer in self.linked.values():
            add(peer.outbox)

    async def converse(self, name: str, link: Link) -> None:
        """Until the link ends. That may be after the peer has left the ring, to hand over."""
        if name in self.linked:
            self.linked[name].link.close()  # Whoever dials will do so again.
            return
        peer = self.linked[name] = Peer(name, link)
        try:
            self._listener.joined(peer)
            with contextlib.suppress(LinkError):
                while True:
                    gossip = await link.receive(Gossip)
                    peer.silent_seconds = 0
                    if gossip.counts_you_out is not None:
                        peer.counts_me_out = gossip.counts_you_out
                    self._listener.heard(peer, gossip)
        finally:
            del self.linked[name]
            self._listener.lost(peer)

    def _member_changed(self, old: Member | None, new: Member | None) -> None:
        if new and new.name > self._shares.me and new.name not in self._dialling:
            self._dialling.add(new.name)
            self._tasks.start(self._dial(new.name))

    async def _dial(self, name: str) -> None:
        pause, complaint = _FIRST_REDIAL_SECONDS, ""
        try:
            while member := self._shares.members.get(name):
                try:
                    async with asyncio.timeout(_DIAL_SECONDS):
                        link = Link(*await asyncio.open_connection(member.host, member.port))
                    with contextlib.closing(link):
                        met = await link.greet(PREFIX + self._shares.me, self._key, dialled=True)
                        if met != PREFIX + name:
                            raise LinkError(f"its address now belongs to {met}")
                        pause, complaint = _FIRST_REDIAL_SECONDS, ""
                        await self.converse(name, link)
                except (LinkError, OSError) as error:
                    if repr(error) != complaint:
                        log.warning("no link to controller %s: %s", name, complaint := repr(error))
                await asyncio.sleep(pause * random.uniform(0.5, 1))
                pause = min(pause * 2, _LAST_REDIAL_SECONDS)
        finally:
            self._dialling.remove(name)

    async def _keep_time(self) -> None:
        while True:
            await asyncio.sleep(1)
            for peer in self.linked.values():
                members = self._shares.members
                peer.outbox.counts_you_out = self._shares.me in members and peer.name not in members
                peer.silent_seconds += 1
                if peer.silent_seconds == SILENT_SECONDS:
                    log.warning("controller %s has been silent for %d s", peer.name, SILENT_SECONDS)
                    peer.link.close()
