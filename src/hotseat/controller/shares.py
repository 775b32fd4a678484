"""Which part of the work is this controller's."""

from collections.abc import Callable, Collection, Iterable, Iterator

from hotseat.decisions.ring import Ring
from hotseat.model.instances import Instance
from hotseat.model.keys import Key, SeatKey
from hotseat.model.members import Member
from hotseat.reconcile.cache import Cache


class Shares:
    """An empty ring owns everything, which is also all that one machine ever has."""

    def __init__(self, me: str = "", members: Cache[str, Member] | None = None) -> None:
        self.me = me
        self.members: Cache[str, Member] = Cache() if members is None else members
        self.linked: set[str] = set()  # other controllers that this one can talk to
        self.on_change: list[Callable[[], None]] = []
        self._ring = Ring(())
        self.members.listen(self._member_changed)

    def owns(self, key: Key | SeatKey) -> bool:
        return self._ring.owner(_spell(key)) in (self.me, None)

    def portions(self) -> dict[str, float]:
        return self._ring.portions() or {self.me: 1.0}

    def server_of(self, seat: SeatKey) -> str:
        """Who should claim for requests that wait here: the seat's owner, or, while that cannot be
        reached, whoever would own it next."""
        return self._ring.owner(_spell(seat), {self.me, *self.linked}) or self.me

    def candidates(self, warm: Iterable[Instance], in_need: Collection[str]) -> Iterator[Instance]:
        """The warm instances that this controller may claim, best first.

        Its own share comes first, oldest first. The rest follows from the other end, which their
        owners reach last; and that rest is shared out again among those who are short as well.
        """
        others = []
        for instance in warm:
            if self.owns(instance.key):
                yield instance
            else:
                others.append(instance)
        rivals = {self.me, *in_need}
        for instance in reversed(others):
            if self._ring.owner(_spell(instance.key), rivals) in (self.me, None):
                yield instance

    def changed(self) -> None:
        for listener in self.on_change:
            listener()

    def _member_changed(self, old: Member | None, new: Member | None) -> None:
        if self._ring.members != self.members.keys():
            self._ring = Ring(self.members)
            self.changed()


def _spell(key: Key | SeatKey) -> str:
    return "\0".join((*key.function, key.tenant) if isinstance(key, SeatKey) else key)
