"""What the admin API is a front for."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from hotseat.api.code_shelves import CodeShelf
from hotseat.backends.protocols import Instances, Store
from hotseat.model.keys import SeatKey
from hotseat.model.problems import ErrorCode
from hotseat.model.reports import InstanceReport, SeatReport


class LiveState(Protocol):
    """What only a running controller knows."""

    async def seats(self) -> list[SeatReport]: ...

    async def instances(self) -> list[InstanceReport]: ...

    async def delete_seat(self, key: SeatKey) -> bool:
        """False if there is no such seat."""

    def controllers_linked(self) -> int:
        """This one, and the others in the ring that it can talk to."""

    def totals(self) -> tuple[int, Counter[ErrorCode]]:
        """Requests that the routers took, and the errors that they answered."""


@dataclass(frozen=True)
class ControlPlane:
    store: Store
    backend: Instances
    live: LiveState
    code: CodeShelf
    router_url: str
    is_ready: Callable[[], bool]
