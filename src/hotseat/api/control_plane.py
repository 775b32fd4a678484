"""What the admin API is a front for."""

from collections import Counter
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import Protocol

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

    def totals(self) -> tuple[int, Counter[ErrorCode]]:
        """Requests that the routers took, and the errors that they answered."""


class CodeArchives(Protocol):
    def refresh(self, sha256: str) -> bool:
        """Whether this archive is stored. If so, it will stay for a while yet."""

    async def receive(self, sha256: str, pieces: AsyncIterator[bytes]) -> None:
        """Raises InvalidInput."""


@dataclass(frozen=True)
class ControlPlane:
    store: Store
    backend: Instances
    live: LiveState
    archives: CodeArchives
    router_url: str
    is_ready: Callable[[], bool]
