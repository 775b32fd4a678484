"""What a router has yet to tell its controller."""

from __future__ import annotations

import asyncio
from collections import Counter, deque
from typing import TYPE_CHECKING

from hotseat.model.problems import ErrorCode, Problem
from hotseat.proxy.terms import Reply
from hotseat.router.counting import Tallies

if TYPE_CHECKING:
    from hotseat.router.seat import Seat

_REMEMBERED_NAMES = 256


class Ledger:
    def __init__(self, router: str) -> None:
        self.router = router
        self.changed: set[Seat] = set()  # due in the next periodic report
        self.urgent: set[Seat] = set()
        self.has_urgent = asyncio.Event()
        self.withdrawn: deque[str] = deque(maxlen=_REMEMBERED_NAMES)  # instances, of all seats
        self.requests_total = 0
        self.errors_total: Counter[ErrorCode] = Counter()
        self.tallies = Tallies()

    def hurry(self, seat: Seat) -> None:
        self.urgent.add(seat)
        self.has_urgent.set()

    def reply_for(self, problem: Problem, headers: bytes = b"") -> Reply:
        """Count a problem, and spell it as an answer."""
        self.errors_total[problem.code] += 1
        lines = "".join(f"{name}: {value}\r\n" for name, value in problem.headers.items())
        return Reply(problem.status, lines.encode() + headers, problem.body())
