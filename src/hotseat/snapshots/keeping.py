"""What a controller asks of the agents that keep stateful seats' workspaces.

A stateful instance is claimed with an epoch, restored, assigned, saved any number of times and
released. It is after that, when nothing writes any more, that its workspace is saved for good: by
the pod's agent before the pod goes, or on one machine by `conclude`.
"""

import os
from datetime import datetime
from typing import TYPE_CHECKING, Protocol

from hotseat.model.declared import Value
from hotseat.model.errors import StartFailed
from hotseat.model.instances import Instance
from hotseat.model.keys import SeatKey
from hotseat.wire.control import InstanceFolder

if TYPE_CHECKING:  # A pod's agent starts without it.
    from hotseat.snapshots.snapshot import Snapshot
from hotseat.snapshots.stores.protocol import Layer


class Terms(Value, frozen=True, kw_only=True):
    """`memory` is set for the restore of a seat with `state: memory`: what the controller knows of
    the instance, which must be as it was at the dump."""

    max_bytes: int
    memory: dict[str, str] | None = None


class Saved(Value, frozen=True, kw_only=True):
    """The snapshot that a workspace matches. Unless `changed`, it is one that was there before.

    `code_writes` names a few of the files that were written into the code, and so are not kept.
    """

    tag: str
    saved_at: datetime
    workspace_bytes: int
    changed: bool = False
    sent_bytes: int = 0
    code_writes: tuple[str, ...] = ()


class Keeper(Protocol):
    """Calls for one seat never overlap, may be cancelled, and may be repeated by another process.

    Each may raise SnapshotUnavailable, SnapshotCorrupt, Fenced or another HotseatError.
    """

    async def restore(
        self, instance: Instance, terms: Terms, likely: tuple[Layer, ...] = ()
    ) -> Saved:
        """Begin the claim's epoch and fill the workspace, from the one that was left if there is
        one. Raises StartFailed or InstanceGone. Writes count only once it has been assigned.

        `likely` are the layers that it will probably begin with, and may unpack meanwhile.
        """

    async def memory_lost(self, instance: Instance) -> str | None:
        """Why a woken instance that serves lacks its seat's memory; None if it has it."""

    async def save(self, instance: Instance, terms: Terms) -> Saved:
        """Save a serving instance's workspace as of one instant. Even if nothing has changed,
        returning means that the store is there and has it. Raises WorkspaceTooLarge."""

    async def has_left_workspace(self, seat: SeatKey) -> bool:
        """Whether an instance that has gone left a workspace that is not saved yet. The next
        instance may then be restored from it, under the same epoch and without the store."""

    async def conclude(self, seat: SeatKey, epoch: int, terms: Terms) -> "Snapshot | None":
        """For an epoch whose instance has gone: save what it left, and give the seat's latest
        snapshot. That is not `final` if the last writes were lost."""

    async def discard(self, seat: SeatKey) -> None:
        """Remove whatever is kept of a deleted seat outside the store."""


def require_untouched(folder: InstanceFolder) -> None:
    """Raises StartFailed unless a warm instance's workspace is empty."""
    if names := os.listdir(folder.workspace):
        raise StartFailed(
            "its server wrote to the workspace before its first request",
            f"HOTSEAT_WORKSPACE already holds {', '.join(sorted(names)[:5])}; "
            "a warm server must leave it alone",
        )
