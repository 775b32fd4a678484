"""One part of the routers' view, and what of it they have yet to be sent."""

from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Published(Generic[K, V]):
    def __init__(self) -> None:
        self.current: dict[K, V] = {}
        self.unsent: set[K] = set()

    def put(self, key: K, value: V | None) -> bool:
        """None removes it. Returns whether that is a change."""
        if value == self.current.get(key):
            return False
        if value is None:
            del self.current[key]
        else:
            self.current[key] = value
        self.unsent.add(key)
        return True

    def take_unsent(self) -> tuple[tuple[V, ...], tuple[K, ...]]:
        """The values that have changed, and the keys that have none."""
        keys, self.unsent = self.unsent, set()
        changed = tuple(self.current[key] for key in keys if key in self.current)
        return changed, tuple(key for key in keys if key not in self.current)
