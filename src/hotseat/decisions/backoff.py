"""How long to leave alone something that keeps failing."""

from typing import NamedTuple

FIRST_SECONDS = 0.5
LAST_SECONDS = 30.0
_FORGET_SECONDS = 120.0


class Backoff(NamedTuple):
    pause: float = 0.0
    until: float = -_FORGET_SECONDS

    def after_failure(self, now: float) -> "Backoff":
        """Attempts that ran side by side, and so fail within one pause, count as one."""
        if now < self.until:
            return self
        if self.forgotten_at <= now:
            pause = FIRST_SECONDS
        else:
            pause = min(max(self.pause * 2, FIRST_SECONDS), LAST_SECONDS)
        return Backoff(pause, now + pause)

    @property
    def forgotten_at(self) -> float:
        return self.until + _FORGET_SECONDS
