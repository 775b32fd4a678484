"""A seat as one router sees it: its instances, and the requests that wait for one."""

import asyncio
import secrets
from time import monotonic
from typing import cast

from hotseat.model.instances import Start
from hotseat.model.keys import SeatKey
from hotseat.model.problems import ErrorCode, Problem
from hotseat.proxy.exchange import Exchange
from hotseat.proxy.terms import Failure
from hotseat.proxy.upstream import Upstream
from hotseat.router.instance import Instance
from hotseat.router.ledger import Ledger
from hotseat.wire.messages import Policy, SeatLoad, SeatView

_REST_SECONDS = 0.25
_MAX_FAILURES = 20

_NEVER_RAN = (Failure.UNREACHABLE, Failure.REFUSED)
_CAUSES = {
    Failure.UNREACHABLE: "does not accept connections",
    Failure.REFUSED: "refused a request whose body is too long to send again",
    Failure.STALE: "closed the connection without answering",
    Failure.CLOSED: "closed the connection without answering",
    Failure.MALFORMED: "answered with something that is not valid HTTP/1.1",
}


def _load(instance: Instance) -> int:
    return len(instance.holders)


class Seat:
    """Keeps no counts: a request is in `_waiting` or among an instance's holders until it ends."""

    policy: Policy  # set by the first request

    def __init__(self, key: SeatKey, ledger: Ledger) -> None:
        self.key = key
        self.ready: list[Instance] = []
        self._ledger = ledger
        self._instances: dict[str, Instance] = {}  # those in the view, and those still held
        self._waiting: dict[Exchange, float] = {}  # with deadlines, oldest first
        self._tickets: dict[Exchange, str] = {}  # of those that wait for an instance of their own
        self._waiting_for = ""
        self._expiry: asyncio.TimerHandle | None = None
        self._watched = False  # the controller waits for some instance to fall quiet
        self._last_used: float | None = None

    def take(self, exchange: Exchange, policy: Policy) -> None:
        """Send a request to the least loaded instance, or hold it until there is one."""
        self.policy = policy
        self._ledger.changed.add(self)
        exchange.owner = self
        ready = self.ready
        if ready and not policy.oneshot:
            instance = ready[0] if len(ready) == 1 else min(ready, key=_load)
            exchange.forward(instance, instance.reused, policy.timeout.seconds)
        else:
            self._hold(exchange)

    def ended(self, exchange: Exchange) -> None:
        self._last_used = monotonic()
        self._ledger.changed.add(self)
        if self._waiting:
            self._waiting.pop(exchange, None)
            if self._tickets.pop(exchange, None) or not self._waiting:
                self._ledger.hurry(self)
        if self._watched:
            self._ledger.hurry(self)

    def failed(self, exchange: Exchange, upstream: Upstream, failure: Failure) -> None:
        instance = cast(Instance, upstream)
        if self._watched:
            self._ledger.hurry(self)
        if failure in _NEVER_RAN:
            self._rest(instance)
        safe = failure in _NEVER_RAN or failure is Failure.STALE
        if safe and exchange.held is not None and exchange.failures < _MAX_FAILURES:
            self.take(exchange, self.policy)
        else:
            problem = self._explain(instance, failure)
            exchange.reply(self._ledger.reply_for(problem, exchange.response_headers))

    def update(self, view: SeatView) -> None:
        self._waiting_for = view.waiting_for
        named = {endpoint.name for endpoint in view.endpoints}
        gone = [i for i in self._instances.values() if i.name not in named and not i.retired]
        new: dict[str, Start] = {}
        for endpoint in view.endpoints:
            known = self._instances.get(endpoint.name)
            if known is None:
                self._instances[endpoint.name] = Instance(endpoint, self.key.tenant)
                new[endpoint.name] = endpoint.start
            else:
                known.retired = False
        for instance in gone:
            instance.retired = True
        self._send_waiting(new)
        # Last, because it hands back the requests that were still connecting.
        for instance in gone:
            instance.retire()

    def refuse(self, problem: Problem) -> None:
        for exchange in list(self._waiting):
            exchange.reply(self._ledger.reply_for(problem))

    def load(self) -> SeatLoad:
        """What to report. Forgets the instances that have drained."""
        instances = [i for i in self._instances.values() if i.holders or not i.retired]
        self._instances = {i.name: i for i in instances}
        self._watched = any(i.retired or i.ticket for i in instances)
        return SeatLoad(
            key=self.key,
            queued=len(self._waiting),
            running={i.name: len(i.holders) for i in instances if i.holders},
            idle_seconds=None if self._last_used is None else monotonic() - self._last_used,
            unreachable=tuple(i.name for i in instances if i.resting),
            tickets=tuple(self._tickets.values()),
        )

    @property
    def vacant(self) -> bool:
        return not self._instances and not self._waiting

    def _hold(self, exchange: Exchange) -> None:
        queue = self.policy.queue
        if len(self._waiting) >= queue.size:
            detail = (
                f"{queue.size} requests already wait for this tenant's instance of "
                f'"{self.key.function}"; try again, or raise queue.size'
            )
            exchange.reply(self._ledger.reply_for(Problem(ErrorCode.QUEUE_FULL, detail)))
            return
        self._waiting[exchange] = monotonic() + queue.timeout.seconds
        if self.policy.oneshot:
            self._tickets[exchange] = f"{self._ledger.router}#{secrets.token_hex(8)}"
        self._ledger.hurry(self)
        if len(self._waiting) == 1:
            self._arm_expiry()

    def _send_waiting(self, new: dict[str, Start]) -> None:
        self._find_ready()
        by_ticket = {i.ticket: i for i in self._instances.values() if i.ticket and not i.retired}
        if not self._waiting or not (self.ready or by_ticket):
            return
        for exchange in list(self._waiting):
            if ticket := self._tickets.get(exchange):
                instance = by_ticket.get(ticket)
            else:
                instance = min(self.ready, key=_load, default=None)
            if instance is not None and exchange in self._waiting:
                del self._waiting[exchange]
                self._tickets.pop(exchange, None)
                headers = instance.response_headers(new.get(instance.name, Start.REUSED))
                exchange.forward(instance, headers, self.policy.timeout.seconds)
        self._arm_expiry()
        self._ledger.hurry(self)

    def _find_ready(self) -> None:
        self.ready = [
            i for i in self._instances.values() if not (i.retired or i.resting or i.ticket)
        ]

    def _rest(self, instance: Instance) -> None:
        """Leave an instance alone for a moment, while the controller looks into it."""
        if instance.resting or instance.retired or instance.ticket:
            return
        instance.resting = True
        self._find_ready()
        self._ledger.hurry(self)

        def try_again() -> None:
            instance.resting = False
            self._send_waiting({})

        asyncio.get_running_loop().call_later(_REST_SECONDS, try_again)

    def _arm_expiry(self) -> None:
        if self._expiry is not None:
            self._expiry.cancel()
            self._expiry = None
        if self._waiting:
            wait = next(iter(self._waiting.values())) - monotonic()
            self._expiry = asyncio.get_running_loop().call_later(wait + 0.001, self._expire)

    def _expire(self) -> None:
        cause = self._waiting_for or "it is still starting; try again, or raise queue.timeout"
        problem = Problem(
            ErrorCode.NO_CAPACITY,
            f'no instance of "{self.key.function}" was ready within '
            f"{self.policy.queue.timeout}: {cause}",
        )
        now = monotonic()
        for exchange in [e for e, deadline in self._waiting.items() if deadline <= now]:
            exchange.reply(self._ledger.reply_for(problem))
        self._arm_expiry()

    def _explain(self, instance: Instance, failure: Failure) -> Problem:
        if failure is Failure.TIMEOUT:
            return Problem(
                ErrorCode.TIMEOUT,
                f"instance {instance.name} did not begin its response within "
                f"{self.policy.timeout}; raise the function's timeout if it needs longer",
            )
        if failure is Failure.EXHAUSTED:
            return Problem(
                ErrorCode.NO_CAPACITY,
                "the router has run out of descriptors or ports; raise its open-file limit",
            )
        return Problem(
            ErrorCode.INSTANCE_FAILED,
            f'instance {instance.name} {_CAUSES[failure]}; see "hotseat logs {self.key.function}"',
        )
