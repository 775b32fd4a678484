"""A dispatcher and seats that log or trace each request. The plain ones know nothing of it, so
that with both off a request pays for neither."""

import logging
import re
from collections.abc import Sequence
from time import monotonic

from msgspec.structs import replace

from hotseat.model.keys import SeatKey
from hotseat.proxy.exchange import Exchange
from hotseat.router.dialects import Dialect
from hotseat.router.dispatch import Dispatcher
from hotseat.router.forwarding import Network
from hotseat.router.seat import Seat
from hotseat.router.visits import Outcome, Visit
from hotseat.wire import tracing
from hotseat.wire.messages import Policy, SeatLoad

_PARENT = re.compile(rb"(?im)^traceparent:[ \t]*([^\r]*)\r\n")
_STATE = re.compile(rb"(?im)^tracestate:[^\r]*\r\n")

log = logging.getLogger(__name__)


class ObservedDispatcher(Dispatcher):
    def __init__(
        self,
        trusted_proxies: Sequence[Network],
        name: str,
        dialects: Sequence[Dialect],
        *,
        access_log: bool,
    ) -> None:
        super().__init__(trusted_proxies, name, dialects)
        self.visits: dict[Exchange, Visit] = {}
        self._access_log = access_log

    def handle(self, exchange: Exchange) -> None:
        visit = self.visits[exchange] = Visit(exchange.request.target, monotonic())
        try:
            super().handle(exchange)
        finally:
            if exchange.owner is None:
                # A health check is not worth a trace.
                if (
                    not visit.span.context
                    and exchange.own_reply
                    and exchange.own_reply.status > 200
                ):
                    _begin_span(exchange, visit)
                self.conclude(exchange)

    def conclude(self, exchange: Exchange) -> None:
        visit = self.visits.pop(exchange)
        if self._access_log or visit.span.recording:
            try:
                outcome = Outcome(exchange, visit)
                outcome.trace()
                if self._access_log:
                    outcome.log()
            except Exception:
                log.exception("a request was not logged or traced")

    def _new_seat(self, key: SeatKey) -> Seat:
        return _ObservedSeat(key, self)


class _ObservedSeat(Seat):
    def __init__(self, key: SeatKey, dispatcher: ObservedDispatcher) -> None:
        super().__init__(key, dispatcher.ledger)
        self._dispatcher = dispatcher

    def take(self, exchange: Exchange, policy: Policy) -> None:
        visit = self._dispatcher.visits[exchange]
        visit.seat = self.key
        _begin_span(exchange, visit)
        if visit.span.context:
            visit.queue_context, visit.instance_context = visit.span.reserve(), visit.span.reserve()
            exchange.request_headers += b"traceparent: %b\r\n" % visit.instance_context.encode()
        super().take(exchange, policy)

    def ended(self, exchange: Exchange) -> None:
        self._dispatcher.conclude(exchange)
        super().ended(exchange)

    def load(self, *, periodic: bool) -> SeatLoad:
        load = super().load(periodic=periodic)
        if not (load.queued and tracing.is_on()):
            return load
        traces: dict[str, str] = {}
        for exchange in self._waiting:
            ticket = self._queue.tickets.get(exchange, "")
            context = self._dispatcher.visits[exchange].queue_context
            if ticket not in traces or tracing.is_sampled(context):
                traces[ticket] = context
            if not ticket and tracing.is_sampled(context):
                break
        return replace(load, traces=traces)


def _begin_span(exchange: Exchange, visit: Visit) -> None:
    """Takes the caller's context out of the request, and its state too if that trace ends here."""
    if not tracing.is_on():
        return
    request = exchange.request
    parents = _PARENT.findall(request.lines)
    parent = parents[0].rstrip().decode("latin-1") if len(parents) == 1 else ""
    name = request.method.decode() + (f" {visit.seat.function}" if visit.seat else "")
    visit.span = tracing.begin(name, parent, visit.began, serves=True)
    if parents:
        request.lines = _PARENT.sub(b"", request.lines)
    if tracing.trace_id(visit.span.context) != tracing.trace_id(parent):
        request.lines = _STATE.sub(b"", request.lines)
