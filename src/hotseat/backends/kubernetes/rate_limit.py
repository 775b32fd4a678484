"""One budget of requests, spent on the most urgent first."""

import asyncio
import enum
from collections import deque
from time import monotonic


class Urgency(enum.IntEnum):
    PRESENCE = 0  # Leases: a controller that is late with one loses its share.
    CALLER = 1  # A request is waiting.
    UPKEEP = 2
    REPORT = 3  # Statuses.
    EVENT = 4


class RateLimit:
    """A token bucket. Statuses and events leave half of the burst to the rest."""

    def __init__(self, qps: float, burst: int) -> None:
        self._qps = qps
        self._burst = burst
        self._tokens = float(burst)
        self._counted_at = monotonic()
        self._lines: dict[Urgency, deque[asyncio.Future[None]]] = {u: deque() for u in Urgency}
        self._timer: asyncio.TimerHandle | None = None

    async def take(self, urgency: Urgency) -> None:
        turn = asyncio.get_running_loop().create_future()
        self._lines[urgency].append(turn)
        self._serve()
        try:
            await turn
        except asyncio.CancelledError:
            if turn in self._lines[urgency]:
                self._lines[urgency].remove(turn)
            raise

    def _serve(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        before, self._counted_at = self._counted_at, monotonic()
        self._tokens = min(self._burst, self._tokens + (self._counted_at - before) * self._qps)
        for urgency, line in self._lines.items():
            needed = 1 + (self._burst // 2 if urgency >= Urgency.REPORT else 0)
            while line and self._tokens >= needed:
                if not (turn := line.popleft()).done():
                    self._tokens -= 1
                    turn.set_result(None)
            if line:
                seconds = max(0.001, (needed - self._tokens) / self._qps)
                self._timer = asyncio.get_running_loop().call_later(seconds, self._serve)
                return
