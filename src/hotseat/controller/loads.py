"""What the routers last said of each seat."""

from hotseat.model.instances import Instance
from hotseat.model.keys import SeatKey
from hotseat.wire.messages import SeatLoad


class Loads:
    """Holds no sum, only each linked router's own word, which goes when its link does."""

    def __init__(self) -> None:
        self._seats: dict[SeatKey, dict[str, SeatLoad]] = {}

    def put(self, router: str, load: SeatLoad) -> None:
        if load.queued or load.running:
            self._seats.setdefault(load.key, {})[router] = load
        else:
            self._remove(router, load.key)

    def forget(self, router: str) -> list[SeatKey]:
        """Drop all that a router said, and return the seats that it held."""
        held = [key for key, loads in self._seats.items() if router in loads]
        for key in held:
            self._remove(router, key)
        return held

    def queued(self, seat: SeatKey) -> int:
        return sum(load.queued for load in self._seats.get(seat, {}).values())

    def running(self, instance: Instance) -> int:
        loads = self._seats.get(instance.seat, {}) if instance.seat else {}
        return sum(load.running.get(instance.name, 0) for load in loads.values())

    def busy(self, seat: SeatKey) -> bool:
        return seat in self._seats

    def _remove(self, router: str, key: SeatKey) -> None:
        loads = self._seats.get(key, {})
        if loads.pop(router, None) and not loads:
            del self._seats[key]
