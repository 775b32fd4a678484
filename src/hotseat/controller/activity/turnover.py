"""Why seats gained and lost their instances."""

from collections import OrderedDict
from collections.abc import Callable
from time import monotonic
from typing import TypeVar

from hotseat.controller.world import World
from hotseat.decisions.findings import WINDOW_SECONDS
from hotseat.model.instances import Instance, Phase
from hotseat.model.keys import Key, SeatKey
from hotseat.model.reports import Event
from hotseat.model.values import now
from hotseat.wire.gossip import Decision
from hotseat.wire.tallies import Tally

_MOST_SEATS = 20_000
_MOST_MESSAGE = 300
# Reasons of events. A seat that comes back after one that was asked for shows nothing wrong.
_ASKED_FOR = frozenset(("Deleted", "Held", "Hibernating"))
_ENDS = _ASKED_FOR | {"Reaped", "Evicted", "Replaced", "InstanceLost", "Fenced"}
_STARTS = frozenset(("Claimed", "Woken", "Recovered"))
_RESIZES = frozenset(("ScaledUp", "ScaledDown"))
_UNKNOWN = "Unknown"

_V = TypeVar("_V")


class Turnover:
    """`count` hears of this controller's own doings, and so does `tell`.

    A seat's last decision goes with its last instance: its events tell the rest.
    """

    def __init__(
        self,
        world: World,
        me: str,
        count: Callable[[Key, Tally], None],
        tell: Callable[[Decision], None],
    ) -> None:
        self.decisions: OrderedDict[SeatKey, Decision] = OrderedDict()
        self._world = world
        self._me = me
        self._count = count
        self._tell = tell
        self._left: OrderedDict[SeatKey, tuple[float, str]] = OrderedDict()

    def start(self) -> None:
        self._world.on_event.append(self._recorded)
        self._world.instances.listen(self._instance_changed)

    def heard(self, decision: Decision) -> None:
        _remember(self.decisions, decision.seat, decision)
        # A new link brings the last decision of every seat, however old.
        age = max(0, (now() - decision.time).total_seconds())
        if decision.reason in _ENDS and age < WINDOW_SECONDS:
            _remember(self._left, decision.seat, (monotonic() - age, decision.reason))
        if decision.reason in _ENDS:
            self._forget_if_gone(decision.seat)

    def expire(self) -> None:
        while self._left and next(iter(self._left.values()))[0] < monotonic() - WINDOW_SECONDS:
            self._left.popitem(last=False)

    def _recorded(self, event: Event) -> None:
        if event.function is None or event.tenant is None:
            return
        seat = SeatKey(Key(event.namespace, event.function), event.tenant)
        message = event.message.partition("\n")[0]
        if event.reason in _STARTS:
            last = self.decisions.get(seat)
            if (last and last.reason == "ScaledUp") or len(self._world.serving(seat)) != 1:
                return
            message = f"it was wanted and had no instance: {message}"
        elif event.reason in _ENDS and event.instance:
            self._count(seat.function, Tally(ends={event.reason: 1}))
        elif event.reason not in _RESIZES:
            return
        decision = Decision(seat, event.time, event.reason, message[:_MOST_MESSAGE])
        self.heard(decision)
        self._tell(decision)

    def _instance_changed(self, old: Instance | None, new: Instance | None) -> None:
        if old is None or (claim := (new or old).claim) is None or claim.ticket:
            return
        served, serves = old.alive_in(Phase.SERVING), bool(new and new.alive_in(Phase.SERVING))
        if served and not serves and claim.seat not in self._left:
            _remember(self._left, claim.seat, (monotonic(), _UNKNOWN))
        elif serves and not served and (left := self._left.pop(claim.seat, None)):
            alone = len(self._world.serving(claim.seat)) == 1
            lately = monotonic() - left[0] < WINDOW_SECONDS
            if alone and lately and claim.by == self._me and left[1] not in _ASKED_FOR:
                self._count(claim.seat.function, Tally(reclaims={left[1]: 1}))
        if new is None:
            self._forget_if_gone(claim.seat)

    def _forget_if_gone(self, seat: SeatKey) -> None:
        if not self._world.of_seat.count(seat):
            self.decisions.pop(seat, None)
            if seat in self._left and self._left[seat][1] in _ASKED_FOR:
                del self._left[seat]


def _remember(latest: OrderedDict[SeatKey, _V], seat: SeatKey, value: _V) -> None:
    latest[seat] = value
    latest.move_to_end(seat)
    if len(latest) > _MOST_SEATS:
        latest.popitem(last=False)
