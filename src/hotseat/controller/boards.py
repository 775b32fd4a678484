"""What each controller currently says of each pool."""

from collections.abc import Callable, Mapping
from typing import Generic, TypeVar

from hotseat.model.keys import Key

K = TypeVar("K")
V = TypeVar("V")


class Board(Generic[K, V]):
    """A notice replaces its author's last one, and goes when the link to that author does."""

    def __init__(self, me: str, tell_peers: Callable[[Key, dict[K, V]], None]) -> None:
        self.on_change: list[Callable[[Key, str], None]] = []  # with the author
        self._me = me
        self._tell_peers = tell_peers
        self._notices: dict[Key, dict[str, dict[K, V]]] = {}

    def at(self, pool: Key) -> Mapping[str, Mapping[K, V]]:
        """By author. Empty notices are left out."""
        return self._notices.get(pool, {})

    def by(self, author: str) -> list[tuple[Key, dict[K, V]]]:
        return [(pool, by[author]) for pool, by in self._notices.items() if author in by]

    def post(self, pool: Key, notice: dict[K, V]) -> None:
        if notice != self.at(pool).get(self._me, {}):
            self._tell_peers(pool, notice)
            self.heard(self._me, pool, notice)

    def heard(self, author: str, pool: Key, notice: dict[K, V]) -> None:
        by = self._notices.setdefault(pool, {})
        by[author] = notice
        if not notice:
            del by[author]
        if not by:
            del self._notices[pool]
        for listener in self.on_change:
            listener(pool, author)

    def forget(self, author: str) -> None:
        for pool, _ in self.by(author):
            self.heard(author, pool, {})
