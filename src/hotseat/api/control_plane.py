"""What the admin API is a front for."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Protocol

from hotseat.api.code_shelves import CodeShelf
from hotseat.backends.protocols import Instances, Store
from hotseat.model.checks import Check
from hotseat.model.functions import Function
from hotseat.model.instances import Instance
from hotseat.model.keys import Key, SeatKey
from hotseat.model.overview import (
    Activity,
    ControllerReport,
    Finding,
    Overview,
    PoolLoad,
    RouterReport,
    Sample,
)
from hotseat.model.reports import InstanceReport, KeyReport, SeatReport
from hotseat.snapshots.sleepers import Finder
from hotseat.snapshots.stores.protocol import Layer
from hotseat.snapshots.vault import Vault


class Outlook(Protocol):
    """The whole installation, as any one controller knows it."""

    def overview(self) -> Overview: ...

    def controllers(self) -> list[ControllerReport]: ...

    def routers(self) -> list[RouterReport]: ...

    def pool_load(self, pool: Key) -> PoolLoad: ...

    def activity(self, function: Key) -> Activity: ...

    def history(self, function: Key | None) -> list[Sample]: ...

    def findings(self) -> list[Finding]: ...


class LiveState(Protocol):
    """What only a running controller knows and does.

    A change to a seat runs on its owner, under its lock, and goes on if the caller leaves. One that
    gives text gives the tag of the confirmed snapshot.
    """

    # With what follows from their pools filled in.
    functions: Mapping[Key, Function]

    @property
    def outlook(self) -> Outlook: ...

    async def refresh(self) -> None:
        """Hear the present load from the routers that answer within a moment."""

    def awake_seats(self) -> list[SeatKey]:
        """With those that are in trouble."""

    def seat_report(self, key: SeatKey) -> SeatReport:
        """Of one that is awake, with nothing awaited since that was said."""

    def instance_report(self, instance: Instance) -> InstanceReport: ...

    async def delete_seat(self, key: SeatKey) -> bool:
        """With its snapshots, also without its function. False if there is no such seat."""

    async def hibernate(self, seat: SeatKey) -> str: ...

    async def wake(self, seat: SeatKey, seconds: float) -> None:
        """And keep it awake for that long."""

    async def fork(self, seat: SeatKey, tenant: str) -> str: ...

    async def restore(self, seat: SeatKey, tag: str) -> str:
        """An awake seat is hibernated first."""

    async def import_layers(
        self, seat: SeatKey, layers: Sequence[Layer], workspace_bytes: int, *, replace: bool
    ) -> str:
        """The layers are already among the seat's blobs."""

    def issue_token(self, seat: SeatKey, expires_at: datetime, port: int) -> str:
        """With a `port` other than 0, it opens only that port of a sandbox."""

    async def metrics(self) -> bytes:
        """In Prometheus's text format."""


@dataclass(frozen=True)
class ControlPlane:
    store: Store
    backend: Instances
    live: LiveState
    code: CodeShelf
    router_url: str
    is_ready: Callable[[], bool]
    vault: Vault
    examine: Callable[[], Awaitable[list[Check]]]
    signing_keys: Callable[[], Awaitable[list[KeyReport]]] | None = None
    finder: Finder = field(default_factory=Finder, kw_only=True)
