"""The one copy of watched state that everything in a process reads."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")
G = TypeVar("G", bound=Hashable)
S = TypeVar("S", bound=Hashable)


class Cache(Mapping[K, V]):
    """A mapping that tells listeners of each change. Only its source writes to it."""

    def __init__(self) -> None:
        self._items: dict[K, V] = {}
        self._indexers: list[Callable[[K, V | None, V | None], None]] = []
        self._listeners: list[Callable[[V | None, V | None], None]] = []

    def __getitem__(self, key: K) -> V:
        return self._items[key]

    def __iter__(self) -> Iterator[K]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def listen(self, listener: Callable[[V | None, V | None], None]) -> None:
        """Call `listener(old, new)` for what is here now, then for each change.

        It runs inside the write, after the indexes are updated: it should note work, not do it.
        """
        self._listeners.append(listener)
        for value in list(self._items.values()):
            listener(None, value)

    def index(self, group_of: Callable[[V], G | None]) -> "Index[G, K, V]":
        """Group the values, leaving out those whose group is None."""
        index: Index[G, K, V] = Index(group_of)
        self._indexers.append(index.update)
        for key, value in self._items.items():
            index.update(key, None, value)
        return index

    def census(self, place_of: Callable[[V], tuple[G, S] | None]) -> "Census[G, S, V]":
        """Count the values by group and sort, leaving out those whose place is None."""
        census: Census[G, S, V] = Census(place_of)
        self._indexers.append(census.update)
        for key, value in self._items.items():
            census.update(key, None, value)
        return census

    def put(self, key: K, value: V) -> None:
        old = self._items.get(key)
        self._items[key] = value
        self._changed(key, old, value)

    def remove(self, key: K) -> None:
        if key in self._items:
            self._changed(key, self._items.pop(key), None)

    def _changed(self, key: K, old: V | None, new: V | None) -> None:
        for indexer in self._indexers:
            indexer(key, old, new)
        for listener in self._listeners:
            listener(old, new)


class Index(Generic[G, K, V]):
    def __init__(self, group_of: Callable[[V], G | None]) -> None:
        self._group_of = group_of
        self._groups: dict[G, dict[K, V]] = {}

    def __getitem__(self, group: G) -> list[V]:
        """The group's members, in the order they joined it."""
        return list(self._groups.get(group, {}).values())

    def count(self, group: G) -> int:
        return len(self._groups.get(group, ()))

    def groups(self) -> list[G]:
        return list(self._groups)

    def update(self, key: K, old: V | None, new: V | None) -> None:
        left = None if old is None else self._group_of(old)
        joined = None if new is None else self._group_of(new)
        if left is not None and left != joined:
            del self._groups[left][key]
            if not self._groups[left]:
                del self._groups[left]
        if new is not None and joined is not None:
            self._groups.setdefault(joined, {})[key] = new


class Census(Generic[G, S, V]):
    """Answers for a group without a pass over its members."""

    def __init__(self, place_of: Callable[[V], tuple[G, S] | None]) -> None:
        self._place_of = place_of
        self._groups: dict[G, dict[S, int]] = {}

    def __getitem__(self, group: G) -> Mapping[S, int]:
        """How many members it has of each sort, none of them 0. It is no copy."""
        return self._groups.get(group, {})

    def update(self, key: Hashable, old: V | None, new: V | None) -> None:
        for value, step in ((new, 1), (old, -1)):
            if value is not None and (place := self._place_of(value)):
                group, sort = place
                counts = self._groups.setdefault(group, {})
                counts[sort] = counts.get(sort, 0) + step
                if not counts[sort]:
                    del counts[sort]
                if not counts:
                    del self._groups[group]
