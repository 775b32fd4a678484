"""A seat as one router sees it: what becomes of its requests, and when the controller is told."""

import secrets
from time import monotonic
from typing import cast

from msgspec.structs import replace

from hotseat.decisions.control_paths import CONTROL_PATHS, is_control_path
from hotseat.model.instances import Start
from hotseat.model.keys import SeatKey
from hotseat.model.pools import Runtime
from hotseat.model.problems import ErrorCode, Problem
from hotseat.model.seat_terms import SeatTerms
from hotseat.proxy.exchange import Exchange
from hotseat.proxy.terms import Failure
from hotseat.proxy.upstream import Upstream
from hotseat.router import explanations, timing
from hotseat.router.instance import Instance
from hotseat.router.ledger import Ledger
from hotseat.router.queue import Queue
from hotseat.router.roster import Roster
from hotseat.router.usher import Usher
from hotseat.wire.messages import Policy, SeatLoad, SeatView

_MAX_FAILURES = 20

_UNWELL = (Failure.UNREACHABLE, Failure.REFUSED)
_SAFE_TO_RESEND = (*_UNWELL, Failure.FULL, Failure.STALE)


def _load(instance: Instance) -> int:
    return len(instance.holders)


class Seat:
    """Keeps no counts: a request is in the queue or among an instance's holders until it ends."""

    policy: Policy  # set by the first request

    def __init__(self, key: SeatKey, ledger: Ledger) -> None:
        self.key = key
        self._ledger = ledger
        self._counts = ledger.tallies.counts_of(key.function)
        self._queue = Queue(self._expire)
        self._roster = Roster(key.tenant, ledger.withdrawn)
        self._usher = Usher(self._queue, self._roster, self._changed)
        self.ready = self._usher.ready  # nothing waits while there are any
        self._waiting = self._queue.places
        self._view = SeatView(key=key, endpoints=())
        self._watched = False  # the controller waits for some instance to fall quiet
        self._told_queued = False
        self._told_peak = 0
        self._told_of = ""  # the last instance of which a caller has been answered `recovered`
        self._last_used: float | None = None
        self._guarded: set[Runtime | None] = set()  # its instances' runtimes with control paths
        self._terms: dict[Exchange, SeatTerms] = {}  # of the requests that have had to wait

    def take(self, exchange: Exchange, policy: Policy) -> None:
        """Send a request to the least loaded instance, or hold it until one has room."""
        self.policy = policy
        self._ledger.changed.add(self)
        if (self._guarded or policy.runtime in CONTROL_PATHS) and self._forbids(exchange):
            return
        exchange.owner, exchange.taken_at = self, monotonic()
        ready = self.ready
        if ready and not policy.oneshot:
            instance = ready[0] if len(ready) == 1 else min(ready, key=_load)
            exchange.forward(instance, instance.reused, policy.timeout.seconds)
            if policy.scales:
                self._tell_of_peak()
        else:
            self._hold(exchange)

    def ended(self, exchange: Exchange) -> None:
        self._last_used = now = monotonic()
        self._counts.add(exchange, now)
        self._ledger.changed.add(self)
        if self._watched:
            self._ledger.hurry(self)
        if exchange.memo is not None or self._waiting:
            had_ticket = exchange in self._queue.tickets
            self._queue.leave(exchange)
            self._terms.pop(exchange, None)
            if exchange.memo is not None:
                self._usher.take_back(exchange)
                self._note_telling(exchange)
            self._usher.advance()
            self._changed(had_ticket)

    def failed(self, exchange: Exchange, upstream: Upstream, failure: Failure) -> None:
        instance = cast(Instance, upstream)
        if self._watched:
            self._ledger.hurry(self)
        if exchange.memo is not None:
            self._usher.take_back(exchange)
        if failure in _UNWELL:
            self._usher.rest(instance)
        elif failure is Failure.FULL:
            instance.contended = True
        safe = failure in _SAFE_TO_RESEND and exchange.held is not None
        if safe and exchange.failures < _MAX_FAILURES:
            if not self._forbids(exchange):
                self._hold(exchange)
        else:
            problem = explanations.unanswered(self.policy, instance, failure)
            exchange.reply(self._ledger.reply_for(problem, exchange.response_headers))

    def update(self, view: SeatView) -> None:
        known = self._guarded
        self._guarded = CONTROL_PATHS.keys() & {endpoint.runtime for endpoint in view.endpoints}
        for exchange in list(self._waiting) if self._guarded - known else ():
            if exchange in self._waiting:
                self._forbids(exchange)
        self._view = view
        gone = self._roster.update(view.endpoints, self._queue.next_number)
        self._survey()
        if self._queue.tickets:
            by_ticket = {i.ticket: i for i in self._roster.current.values() if i.ticket}
            for exchange, ticket in list(self._queue.tickets.items()):
                if ticket in by_ticket and exchange in self._waiting:
                    self._usher.send(exchange, by_ticket[ticket])
        for instance in gone:
            instance.retire()  # This hands back the requests that were still connecting.
        self._usher.advance()

    def refuse(self, problem: Problem) -> None:
        for exchange in list(self._waiting):
            if exchange in self._waiting:
                self._turn_away(exchange, problem)

    def load(self, *, periodic: bool) -> SeatLoad:
        """What to report. Forgets the instances that have drained."""
        roster = self._roster
        roster.forget_the_drained()
        running = roster.running()
        held = len(self._waiting) + sum(running.values())
        self._watched = roster.awaited
        self._told_queued = bool(self._waiting)
        self._told_peak = held if periodic else max(held, self._told_peak)
        if self._told_peak and not self.vacant:
            self._ledger.changed.add(self)
        current = roster.current.values()
        return SeatLoad(
            key=self.key,
            queued=len(self._waiting),
            running=running,
            idle_seconds=None if self._last_used is None else monotonic() - self._last_used,
            unreachable=tuple(i.name for i in current if i.resting),
            tickets=tuple(self._queue.tickets.values()),
            streaming=roster.streaming(),
            stuck=tuple(i.name for i in current if i.turns is not None and i.turns.stuck),
            told=self._told_of,
            terms=self._take_terms(),
            ticket_terms={
                ticket: self._terms[exchange]
                for exchange, ticket in self._queue.tickets.items()
                if exchange in self._terms
            },
        )

    @property
    def vacant(self) -> bool:
        return not self._roster and not self._waiting

    def _survey(self) -> None:
        self._usher.untold = "" if self._view.untold == self._told_of else self._view.untold
        self._usher.survey()

    def _note_telling(self, exchange: Exchange) -> None:
        place = exchange.memo
        if place.start is Start.RECOVERED and exchange.responded and exchange.own_reply is None:
            self._told_of = place.instance
            self._survey()
            self._ledger.hurry(self)

    def _forbids(self, exchange: Exchange) -> bool:
        """Refuse a control path. An instance may be of another runtime than its pool now is."""
        target = exchange.request.target
        if not any(is_control_path(r, target) for r in {self.policy.runtime, *self._guarded}):
            return False
        detail = "this path is the runtime's own, for its assignment; call another"
        self._turn_away(exchange, Problem(ErrorCode.FORBIDDEN, detail))
        return True

    def _take_terms(self) -> SeatTerms | None:
        """A request's are told once, lest a long one undo what later ones told another router."""
        policy: Policy | None = getattr(self, "policy", None)
        if policy and policy.terms:
            self.policy = replace(policy, terms=None)
            return policy.terms
        return next((t for e, t in reversed(self._terms.items()) if e in self._waiting), None)

    def _hold(self, exchange: Exchange) -> None:
        policy, queue = self.policy, self._queue
        if exchange.memo is not None:
            queue.rejoin(exchange)
        elif len(self._waiting) < policy.queue.size:
            queue.join(exchange, policy.queue.timeout.seconds)
            if policy.terms:
                self._terms[exchange] = policy.terms
        else:
            exchange.reply(self._ledger.reply_for(explanations.queue_full(policy, self._slots())))
            return
        if policy.oneshot:
            queue.tickets[exchange] = f"{self._ledger.router}#{secrets.token_hex(8)}"
        self._usher.timeout_seconds = policy.timeout.seconds
        self._usher.advance()
        if exchange in self._waiting:
            exchange.memo.waited = True
        if policy.oneshot or (self._waiting and not self._usher.limited):
            self._ledger.hurry(self)
        elif policy.scales or self._waiting:
            self._tell_of_peak()

    def _expire(self, exchange: Exchange) -> None:
        problem = explanations.waited_in_vain(self.policy, self._slots(), self._view)
        self._turn_away(exchange, problem)

    def _turn_away(self, exchange: Exchange, problem: Problem) -> None:
        waited = exchange in self._waiting
        headers = timing.header(exchange.taken_at, monotonic()) if waited else b""
        exchange.reply(self._ledger.reply_for(problem, headers))

    def _slots(self) -> int:
        return sum(instance.limit for instance in self._usher.limited)

    def _tell_of_peak(self) -> None:
        held = len(self._waiting) + sum(map(_load, self._roster))
        if held > self._told_peak:
            self._told_peak = held
            self._ledger.hurry(self)

    def _changed(self, urgent: bool) -> None:
        if urgent or (self._told_queued and not self._waiting):
            self._ledger.hurry(self)
