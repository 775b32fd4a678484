"""A consistent hash ring. It keeps controllers apart; it is no lock."""

import bisect
from collections.abc import Container, Iterable

import xxhash

# Enough that shares differ by about a tenth.
_POINTS_PER_MEMBER = 128


def _place(text: str) -> int:
    return xxhash.xxh3_64_intdigest(text.encode())


class Ring:
    """Depends on the set of names alone, so every process that has that set agrees."""

    def __init__(self, members: Iterable[str]) -> None:
        self.members = frozenset(members)
        points = sorted(
            (_place(f"{member}\0{number}"), member)
            for member in self.members
            for number in range(_POINTS_PER_MEMBER)
        )
        self._places = [place for place, _ in points]
        self._owners = [member for _, member in points]

    def owner(self, key: str, among: Container[str] | None = None) -> str | None:
        """The key's owner; or, given `among`, its owner in a ring of those members alone.

        None if there is no such member.
        """
        if not self.members or (among is not None and not any(m in among for m in self.members)):
            return None
        at = bisect.bisect(self._places, _place(key)) % len(self._places)
        while among is not None and self._owners[at] not in among:
            at = (at + 1) % len(self._places)
        return self._owners[at]

    def portions(self) -> dict[str, float]:
        """Each member's part of all keys."""
        portions = dict.fromkeys(self.members, 0.0)
        for at, owner in enumerate(self._owners):
            portions[owner] += (self._places[at] - self._places[at - 1]) % 2**64 / 2**64
        return portions
