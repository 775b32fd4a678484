"""Which routers there are, and whether all of them can be heard."""

import asyncio
import logging
from collections.abc import Callable

log = logging.getLogger(__name__)


class Roster:
    """A router that loses its link may go on serving from its old view. It is missed until it has
    linked again somewhere, or for `patience_seconds`; one that said goodbye is not."""

    def __init__(self, patience_seconds: float, on_change: Callable[[], None]) -> None:
        self.has_given_up = False  # on a router that may still serve, unheard
        self._patience_seconds = patience_seconds
        self._on_change = on_change
        self._homes: dict[str, set[str]] = {}  # two, while word of a move is on its way
        self._missed: dict[str | None, asyncio.TimerHandle] = {}

    @property
    def complete(self) -> bool:
        return not self._missed

    def hears(self, router: str) -> bool:
        return router in self._homes

    def at(self, home: str) -> list[str]:
        return [router for router, homes in self._homes.items() if home in homes]

    def linked(self, router: str, home: str) -> None:
        self._homes.setdefault(router, set()).add(home)
        self._stop_missing(router)

    def unlinked(self, router: str, home: str, *, said_goodbye: bool) -> None:
        homes = self._homes.get(router, set())
        if home in homes:
            homes.remove(home)
            if not homes:
                del self._homes[router]
                if not said_goodbye:
                    self._miss(router)

    def expect_unknown(self) -> None:
        """A controller that has just started cannot know whom it misses."""
        self._miss(None)

    def close(self) -> None:
        for timer in self._missed.values():
            timer.cancel()

    def _miss(self, router: str | None) -> None:
        if self._patience_seconds and router not in self._missed:
            loop = asyncio.get_running_loop()
            self._missed[router] = loop.call_later(self._patience_seconds, self._give_up, router)
            self._on_change()
            if router is not None:
                log.warning("%s was lost without a goodbye; reaping waits for it", router)

    def _give_up(self, router: str | None) -> None:
        self.has_given_up = True
        self._stop_missing(router)

    def _stop_missing(self, router: str | None) -> None:
        if timer := self._missed.pop(router, None):
            timer.cancel()
            self._on_change()
