"""The steps that are under way for one group's members. Each runs on its seat's owner."""

import asyncio
import contextlib
from dataclasses import dataclass, field
from time import monotonic

from hotseat.controller.sleep.commands import NotSaved
from hotseat.controller.sleep.forwarding import Forwarder
from hotseat.decisions.backoff import Backoff
from hotseat.decisions.members import News, Step
from hotseat.model.errors import HotseatError, InvalidInput, NotFound, StartFailed
from hotseat.model.groups import MAIN, Group
from hotseat.model.keys import SeatKey
from hotseat.snapshots.history import SeatExists
from hotseat.wire.gossip import Command, Verb


@dataclass
class Errands:
    """All of it can be lost: a step is then taken again. `news` waits to get into the status."""

    uid: str
    generation: int
    running: dict[SeatKey, tuple[Step, asyncio.Task[None]]] = field(default_factory=dict)
    news: dict[SeatKey, News] = field(default_factory=dict)
    troubles: dict[SeatKey, tuple[str, Backoff]] = field(default_factory=dict)
    # One save of the main agent serves all the sub-agents that a change of the spec adds.
    _saving: asyncio.Lock = field(default_factory=asyncio.Lock)
    _main_saved: bool = False

    def follow(self, group: Group) -> None:
        """What was heard under another spec proves nothing for this one."""
        if (self.uid, self.generation) != (group.metadata.uid, group.metadata.generation):
            self.uid, self.generation = group.metadata.uid, group.metadata.generation
            self.news.clear()
            self.troubles.clear()
            self._main_saved = False

    async def run(self, forwarder: Forwarder, group: Group, seat: SeatKey, step: Step) -> None:
        asked_for = group.metadata.uid, group.metadata.generation
        news, trouble = None, ""
        try:
            if step is Step.FORK:
                await self._save_main(forwarder, group.seat(seat.function.name, MAIN))
            news = await _take(forwarder, group, seat, step)
        except HotseatError as error:
            trouble = str(error)
        finally:
            del self.running[seat]
        if asked_for != (self.uid, self.generation):
            return
        _, backoff = self.troubles.pop(seat, ("", Backoff()))
        if news is None:
            self.troubles[seat] = trouble, backoff.after_failure(monotonic())
        elif step is not Step.WAKE or news.failure:  # A start that worked shows by itself.
            self.news[seat] = news

    async def _save_main(self, forwarder: Forwarder, main: SeatKey) -> None:
        async with self._saving:
            if not self._main_saved:
                await forwarder.ask(Command(verb=Verb.SAVE, seat=main))
                self._main_saved = True


async def hibernate(forwarder: Forwarder, seat: SeatKey) -> str | None:
    """The confirmed snapshot, unless the seat has no state."""
    with contextlib.suppress(NotFound, InvalidInput):
        return await forwarder.ask(Command(verb=Verb.HIBERNATE, seat=seat))
    return None


async def copy(forwarder: Forwarder, seat: SeatKey, tenant: str) -> None:
    """A seat that has state keeps it, and one whose source has none begins empty."""
    with contextlib.suppress(SeatExists, NotFound):
        await forwarder.ask(Command(verb=Verb.FORK, seat=seat, text=tenant))


async def _take(forwarder: Forwarder, group: Group, seat: SeatKey, step: Step) -> News:
    match step:
        case Step.FORK:
            await copy(forwarder, seat, group.seat(seat.function.name, MAIN).tenant)
        case Step.WAKE:
            try:
                await forwarder.ask(Command(verb=Verb.WAKE, seat=seat, afresh=True))
            except StartFailed as error:
                return News(step, failure=str(error))
        case Step.HIBERNATE:
            try:
                return News(step, await hibernate(forwarder, seat))
            except NotSaved as error:
                return News(step, failure=str(error))
        case Step.DELETE:
            await forwarder.ask(Command(verb=Verb.DELETE, seat=seat))
    return News(step)
