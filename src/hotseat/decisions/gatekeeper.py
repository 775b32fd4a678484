"""All that a gate decides, whichever server it is part of. `wire/gate.py` has its language.

The runtime imports this, so: standard library only.
"""

import hmac
import json
import math
from collections.abc import Callable
from typing import Generic, Protocol

from hotseat.decisions.slots import H, Slots
from hotseat.wire import gate
from hotseat.wire.gate import Terms

SWEEP_SECONDS = 0.25

_NO_TERMS = Terms()


class Outlet(Protocol):
    """The way back to a router. Neither call may raise, or call the gatekeeper."""

    def write(self, data: bytes) -> None: ...

    def close(self) -> None: ...


class Line:
    """One router's connection, to which its turns and reservations are tied."""

    def __init__(self, outlet: Outlet, terms: Terms) -> None:
        self.outlet = outlet
        self.terms = terms
        self.listener = gate.Listener()
        self.told_stuck = False


class Gatekeeper(Generic[H]):
    """`has_left` tells whether a holder's caller has gone. `later` runs something after seconds."""

    def __init__(
        self,
        secret: str,
        has_left: Callable[[H], bool],
        clock: Callable[[], float],
        later: Callable[[float, Callable[[], None]], object],
    ) -> None:
        self.slots: Slots[H] = Slots()
        self._secret = secret.encode()
        self._has_left = has_left
        self._clock = clock
        self._later = later
        self._lines: set[Line] = set()
        self._line_of: dict[bytes, Line] = {}  # of each turn and reservation
        self._abandoned: dict[H, float] = {}  # since when
        self._used_at = clock()
        self._sweeping = False

    def read(self, claim: bytes) -> Terms | None:
        """The terms in a claim header; None if it is to be refused."""
        secret, _, terms = claim.partition(b" ")
        if not hmac.compare_digest(secret, self._secret):
            return None
        return gate.read_terms(terms) if terms else _NO_TERMS

    def admit(self, holder: H, terms: Terms) -> bool:
        """If so, `release` must follow once the work has ended."""
        if not self.slots.enter(holder, terms.limit, terms.turn):
            return False
        if terms.limit:
            self._line_of.pop(terms.turn, None)
            self._sweep_soon()
        return True

    def release(self, holder: H) -> None:
        self.slots.leave(holder)
        if self._abandoned.pop(holder, None) is None:
            self._used_at = self._clock()
        if self._lines:
            self._tell_of_stuck_work()
            self._grant()

    def state(self) -> bytes:
        self._notice_leavers()
        running = len(self.slots.holders) - len(self._abandoned)
        idle_seconds = 0 if running else self._clock() - self._used_at
        return json.dumps({"running": running, "idle_seconds": idle_seconds}).encode()

    def open_line(self, outlet: Outlet, terms: Terms) -> Line:
        """`hang_up` must follow once its connection has ended."""
        self._lines.add(line := Line(outlet, terms))
        outlet.write(gate.LINE_OPENED)
        return line

    def hear(self, line: Line, data: bytes) -> None:
        if line not in self._lines:
            return
        try:
            said = line.listener.hear(data)
        except ValueError:
            self.hang_up(line)
            return
        for verb, turn in said:
            if verb == gate.WAIT and turn and turn not in self._line_of:
                self._line_of[turn] = line
                self.slots.wait(turn, line.terms.limit)
                self._grant(gate.NOW)
            elif verb == gate.DROP and self._line_of.get(turn) is line:
                del self._line_of[turn]
                self.slots.drop(turn)
                self._grant()
        self._sweep_soon()

    def hang_up(self, *lines: Line) -> None:
        for line in self._lines.intersection(lines):
            self._lines.remove(line)
            line.outlet.close()
        for turn in [turn for turn, line in self._line_of.items() if line not in self._lines]:
            del self._line_of[turn]
            self.slots.drop(turn)
        self._grant()

    def hang_up_all(self) -> None:
        self.hang_up(*self._lines)

    def _grant(self, verb: bytes = gate.GO) -> None:
        for turn in self.slots.grant(self._clock()):
            self._line_of[turn].outlet.write(gate.say(verb, turn))

    def _sweep_soon(self) -> None:
        # Only while a slot is taken, so that an idle instance sleeps.
        if not self._sweeping and (self.slots.holders or self.slots.reservations):
            self._sweeping = True
            self._later(SWEEP_SECONDS, self._sweep)

    def _sweep(self) -> None:
        self._sweeping = False
        # A router that lets one reservation pass would let its other turns pass too, one by one.
        if overdue := self.slots.overdue(self._clock()):
            self.hang_up(*(self._line_of[turn] for turn in overdue))
        self._notice_leavers()
        self._tell_of_stuck_work()
        self._sweep_soon()

    def _notice_leavers(self) -> None:
        for holder in self.slots.holders:
            if holder not in self._abandoned and self._has_left(holder):
                self._abandoned[holder] = self._used_at = self._clock()

    def _tell_of_stuck_work(self) -> None:
        longest = self._clock() - next(iter(self._abandoned.values()), math.inf)
        for line in self._lines:
            stuck = longest > line.terms.patience_seconds
            if stuck != line.told_stuck:
                line.told_stuck = stuck
                line.outlet.write(gate.say(gate.STUCK if stuck else gate.UNSTUCK))
