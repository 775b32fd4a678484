"""Getting a command to its seat's owner, and the outcome back."""

import asyncio
import itertools
import logging
from datetime import datetime

from hotseat.backends.protocols import Conflict
from hotseat.controller.mesh import Mesh
from hotseat.controller.peers import Peer
from hotseat.controller.sleep.commands import Commands, NotSaved
from hotseat.model.errors import HotseatError, InvalidInput, NotFound, StartFailed
from hotseat.model.keys import SeatKey
from hotseat.reconcile.tasks import Tasks
from hotseat.snapshots.history import SeatExists
from hotseat.snapshots.stores.protocol import Layer, SnapshotCorrupt, SnapshotUnavailable
from hotseat.wire.gossip import Command, Gossip, Outcome, Verb

# Any other failure comes of the state that the seat is in, such as a workspace that is too large.
_KINDS = (
    *(Conflict, InvalidInput, NotFound, NotSaved, StartFailed),
    *(SeatExists, SnapshotCorrupt, SnapshotUnavailable),
)

log = logging.getLogger(__name__)


class Forwarder:
    """A command goes on when whoever asked has left: half of one is worse than all of it."""

    def __init__(self, mesh: Mesh, commands: Commands) -> None:
        self._mesh = mesh
        self._commands = commands
        self._numbers = itertools.count()
        self._asked: dict[tuple[Peer, int], asyncio.Future[Outcome]] = {}
        self._tasks = Tasks()

    def start(self) -> None:
        self._mesh.on_gossip.append(self._heard)
        self._mesh.on_peer_lost.append(self._lost)

    async def close(self) -> None:
        await self._tasks.close()

    async def ask(self, command: Command) -> str:
        """Raises what the command raised."""
        answer: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        peer = self._mesh.peer(self._mesh.shares.server_of(command.seat))
        if peer is None:
            self._tasks.start(self._answer(command, answer))
            outcome = await answer
        else:
            question = peer, next(self._numbers)
            self._asked[question] = answer
            peer.outbox.commands.append((question[1], command))
            try:
                outcome = await answer
            finally:
                del self._asked[question]
        if outcome.error is not None:
            raise next((k for k in _KINDS if k.__name__ == outcome.error), HotseatError)(
                outcome.text
            )
        return outcome.text

    def _heard(self, peer: Peer, gossip: Gossip) -> None:
        for number, command in gossip.commands:
            self._tasks.start(self._answer_peer(peer, number, command))
        for number, outcome in gossip.outcomes:
            _resolve(self._asked.get((peer, number)), outcome)

    def _lost(self, peer: Peer) -> None:
        for (asked, _), answer in self._asked.items():
            if asked is peer:
                _resolve(answer, _CUT_SHORT)

    async def _answer(self, command: Command, answer: asyncio.Future[Outcome]) -> None:
        try:
            _resolve(answer, await self._outcome(command))
        finally:
            _resolve(answer, _CUT_SHORT)

    async def _answer_peer(self, peer: Peer, number: int, command: Command) -> None:
        outcome = await self._outcome(command)
        peer.outbox.outcomes.append((number, outcome))

    async def _outcome(self, command: Command) -> Outcome:
        try:
            return Outcome(text=await self._run(command) or "")
        except HotseatError as error:
            kind = next((kind for kind in _KINDS if isinstance(error, kind)), Conflict)
            return Outcome(text=str(error), error=kind.__name__)
        except Exception as error:
            log.exception("%s failed unexpectedly", command.verb)
            return Outcome(text=f"Hotseat failed: {error!r}", error=HotseatError.__name__)

    async def _run(self, command: Command) -> str | None:
        commands, seat = self._commands, command.seat
        match command.verb:
            case Verb.HIBERNATE:
                return await commands.hibernate(seat)
            case Verb.WAKE:
                await commands.wake(seat, command.seconds, afresh=command.afresh)
            case Verb.SAVE:
                await commands.save(seat)
            case Verb.FORK:
                return await commands.fork(seat, SeatKey(seat.function, command.text))
            case Verb.RESTORE:
                return await commands.restore(seat, command.text)
            case Verb.IMPORT:
                layers, size = [Layer(*layer) for layer in command.layers], command.workspace_bytes
                return await commands.import_layers(seat, layers, size, replace=command.replace)
            case Verb.DELETE:
                return "deleted" if await commands.delete(seat) else None
            case Verb.EXPIRE:
                await commands.expire(seat, datetime.fromisoformat(command.text))
        return None


_CUT_SHORT = Outcome(
    text="the controller that had the seat went away midway; nothing is lost, so try again",
    error=HotseatError.__name__,
)


def _resolve(answer: asyncio.Future[Outcome] | None, outcome: Outcome) -> None:
    if answer is not None and not answer.done():
        answer.set_result(outcome)
