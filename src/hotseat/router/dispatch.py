"""The router's view, and the path of a request through it."""

from collections.abc import Iterable, Sequence

from hotseat.model.keys import Key, SeatKey
from hotseat.model.pools import Runtime
from hotseat.model.problems import ErrorCode, Problem
from hotseat.proxy.exchange import Exchange
from hotseat.proxy.terms import Reply
from hotseat.router import forwarding
from hotseat.router.addressing import Directory, admit_tenant
from hotseat.router.admission import Admission, back_to_its_port
from hotseat.router.dialects import Dialect
from hotseat.router.exposure import Exposure
from hotseat.router.ledger import Ledger
from hotseat.router.seat import Seat
from hotseat.wire.control import REFUSED_HEADER
from hotseat.wire.messages import Report, SeatView, Update

WITHHELD_FROM_REQUESTS = (b"x-hotseat-", *forwarding.WITHHELD)
WITHHELD_FROM_RESPONSES = (
    b"x-hotseat-instance",
    b"x-hotseat-start",
    b"x-hotseat-error",
    REFUSED_HEADER,
)

_REFUSAL_CODES = {
    400: ErrorCode.BAD_REQUEST,
    408: ErrorCode.TIMEOUT,
    431: ErrorCode.HEADERS_TOO_LARGE,
    500: ErrorCode.INTERNAL,
}


class Dispatcher:
    def __init__(
        self,
        trusted_proxies: Sequence[forwarding.Network] = (),
        name: str = "",
        dialects: Sequence[Dialect] = (),
    ) -> None:
        self.ledger = Ledger(name)
        self.exposure = Exposure()
        self._trusted_proxies = trusted_proxies
        self._admission = Admission()
        self._directory = Directory(self._admission, dialects)
        self._dialects: dict[Runtime | None, Dialect] = {each.runtime: each for each in dialects}
        # By the tenant's bytes, so that a warm request decodes nothing.
        self._seats: dict[tuple[Key, bytes], Seat] = {}
        self._seen = 0

    def handle(self, exchange: Exchange) -> None:
        self.ledger.requests_total += 1
        request = exchange.request
        target, added = request.target, b""
        try:
            address = self._directory.resolve(request)
            if isinstance(address, Reply):
                exchange.reply(address)
                return
            policy, tenant, prefix = address
            if policy.needs_token:
                tenant, added = self._admission.admit(request, policy, tenant)
            if policy.runtime in self._dialects:
                added += self._dialects[policy.runtime].prepare(request, policy, target)
            seat = self._seats.get((policy.key, tenant))
            if seat is None or not seat.ready:
                seat = self._seat(SeatKey(policy.key, admit_tenant(policy, tenant)))
        except Problem as problem:
            strayed = problem.code is ErrorCode.UNKNOWN_FUNCTION and back_to_its_port(
                request, target
            )
            exchange.reply(strayed or self.ledger.reply_for(problem))
            return
        caller = exchange.caller
        origin: forwarding.Origin | None = caller.memo
        if origin is None:
            origin = caller.memo = forwarding.Origin(
                caller.address, self._trusted_proxies, caller.scheme
            )
        exchange.request_headers = origin.headers(request, prefix) + added
        seat.take(exchange, policy)

    def refusal(self, status: int, cause: str) -> Reply:
        return self.ledger.reply_for(Problem(_REFUSAL_CODES[status], cause, status=status))

    def apply(self, update: Update) -> Report:
        """Take in a controller's update, and give the report that answers it."""
        self._admission.update(update)
        removed, views = set(update.removed_functions), list(update.seats)
        if update.complete:
            self.ledger.tallies.begin_link()
            removed = self._directory.policies.keys() - {p.key for p in update.functions}
            unnamed = {s.key for s in self._seats.values()} - {view.key for view in views}
            removed = {key for key in removed if key.namespace not in update.unread_namespaces}
            for seat_key in unnamed:
                if seat_key.function.namespace in update.unread_namespaces:
                    self.ledger.hurry(self._seat(seat_key))
                else:
                    views.append(SeatView(key=seat_key, endpoints=()))
        for key in removed:
            self._directory.remove(key)
            self.exposure.note(key, is_open=False)
            self.ledger.tallies.forget(key)
        for policy in update.functions:
            if policy.key not in self._directory.policies:
                self.ledger.tallies.forget(policy.key)
            self._directory.put(policy)
            self.exposure.note(policy.key, is_open=not policy.needs_token)
        named = []
        for view in views:
            named.append(seat := self._seat(view.key))
            seat.update(view)
        for refusal in update.refusals:
            named.append(seat := self._seat(refusal.seat))
            seat.refuse(Problem(refusal.code, refusal.detail))
        self._seen = update.version
        return self.report(named, everything=update.report_all)

    def report(self, seats: Iterable[Seat] = (), *, everything: bool = False) -> Report:
        """The load of these seats and the urgent ones. Forgets those that hold nothing."""
        ledger = self.ledger
        due = ledger.urgent.union(seats, ledger.changed if everything else ())
        ledger.urgent.clear()
        ledger.has_urgent.clear()
        ledger.changed -= due
        loads = tuple(seat.load(periodic=everything) for seat in due)
        ledger.tallies.note(seat.key.function for seat in due)
        for seat in due:
            if seat.vacant:
                del self._seats[seat.key.function, seat.key.tenant.encode()]
        return Report(
            seen=self._seen,
            loads=loads,
            requests_total=ledger.requests_total,
            errors_total=dict(ledger.errors_total),
            tallies=ledger.tallies.changed(self._directory.policies) if everything else [],
        )

    def _seat(self, key: SeatKey) -> Seat:
        index = key.function, key.tenant.encode()
        seat = self._seats.get(index)
        if seat is None:
            seat = self._seats[index] = self._new_seat(key)
        return seat

    def _new_seat(self, key: SeatKey) -> Seat:
        return Seat(key, self.ledger)
