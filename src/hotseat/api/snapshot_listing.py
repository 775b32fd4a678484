"""A seat's snapshots as people count them: one for each state."""

from hotseat.model.reports import SnapshotReport
from hotseat.snapshots.history import History
from hotseat.snapshots.snapshot import Origin, Snapshot
from hotseat.snapshots.stores.protocol import Layer
from hotseat.snapshots.timeline import Unreadable


async def distinct_states(history: History) -> list[SnapshotReport]:
    """Newest first. Each wake repeats a state, which is shown under its tag only if it has no
    other: pruning keeps the same one."""
    states: dict[tuple[Layer, ...] | str, Snapshot | Unreadable] = {}
    for found in await history.list():
        if isinstance(found, Unreadable):
            states[found.tag] = found
        elif found.layers:
            shown = states.setdefault(found.layers, found)
            if _is_wake(shown) and not _is_wake(found):
                states[found.layers] = found
    return [_report(history, state) for state in states.values()]


def _is_wake(found: Snapshot | Unreadable) -> bool:
    return isinstance(found, Snapshot) and found.origin is Origin.WOKEN


def _report(history: History, state: Snapshot | Unreadable) -> SnapshotReport:
    reference = history.reference(state.tag)
    if isinstance(state, Unreadable):
        return SnapshotReport(tag=state.tag, reference=reference, problem=state.problem)
    return SnapshotReport(
        tag=state.tag,
        reference=reference,
        digest=state.digest,
        origin=Origin.SAVED.value if _is_wake(state) else state.origin.value,
        saved_at=state.saved_at,
        final=state.from_final if _is_wake(state) else state.final,
        workspace_bytes=state.workspace_bytes,
        stored_bytes=state.stored_bytes,
    )
