"""A seat's instances: those in the view, and those that have left it and still hold requests."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence

from hotseat.router.instance import Instance
from hotseat.wire.messages import Endpoint


class Roster:
    """`withdrawn` remembers names, because an instance that comes back has not just started."""

    def __init__(self, tenant: str, withdrawn: deque[str]) -> None:
        self.current: dict[str, Instance] = {}
        self._former: list[Instance] = []
        self._tenant = tenant
        self._withdrawn = withdrawn

    def __iter__(self) -> Iterator[Instance]:
        yield from self.current.values()
        yield from self._former

    def __len__(self) -> int:
        return len(self.current) + len(self._former)

    def update(self, endpoints: Sequence[Endpoint], next_place: int) -> list[Instance]:
        """Returns those that are out of date, which are yet to be retired."""
        before, self.current = self.current, {}
        for endpoint in endpoints:
            known = before.get(endpoint.name)
            if known is not None and known.endpoint == endpoint:
                self.current[endpoint.name] = before.pop(endpoint.name)
                continue
            if known is not None:
                first_place = known.first_place
            else:
                first_place = 0 if endpoint.name in self._withdrawn else next_place
            self.current[endpoint.name] = new = Instance(endpoint, self._tenant, first_place)
            new.came_at = (known or new).came_at
            new.bypassed = [
                old
                for old in (*before.values(), *self._former)
                if old.name == new.name and old.port != new.port and old.holders
            ]
        self._withdrawn.extend(name for name in before if name not in self.current)
        self._former += before.values()
        return list(before.values())

    def forget_the_drained(self) -> None:
        self._former = [instance for instance in self._former if instance.holders]

    def usable(self) -> list[Instance]:
        """Those that any request may go to."""
        return [i for i in self.current.values() if not (i.resting or i.ticket)]

    @property
    def awaited(self) -> bool:
        """Whether the controller waits for one of them to fall quiet."""
        return any(i.ticket or i.name not in self.current for i in self)

    def running(self) -> dict[str, int]:
        counts: Counter[str] = Counter()
        for instance in self:
            if instance.holders:
                counts[instance.name] += len(instance.holders)
        return dict(counts)

    def streaming(self) -> tuple[str, ...]:
        return tuple({i.name: None for i in self if any(e.responded for e in i.holders)})
