"""The errors of a Keeper, as they travel from a pod's agent to a controller."""

from hotseat.model.errors import HotseatError, InstanceGone, StartFailed
from hotseat.snapshots.fencing import Fenced
from hotseat.snapshots.stores.protocol import SnapshotCorrupt, SnapshotUnavailable
from hotseat.snapshots.workspace.limits import WorkspaceError, WorkspaceTooLarge
from hotseat.wire.agent_calls import Failure

# A subclass comes before its base.
_KINDS: dict[str, type[HotseatError]] = {
    "fenced": Fenced,
    "corrupt": SnapshotCorrupt,
    "unavailable": SnapshotUnavailable,
    "too-large": WorkspaceTooLarge,
    "workspace": WorkspaceError,
    "gone": InstanceGone,
    "start-failed": StartFailed,
    "other": HotseatError,
}


def failure_of(error: HotseatError) -> Failure:
    kind = next(kind for kind, type_ in _KINDS.items() if isinstance(error, type_))
    if isinstance(error, StartFailed):
        return Failure(summary=error.summary, detail=error.detail, kind=kind)
    return Failure(summary=str(error), kind=kind)


def error_of(failure: Failure) -> HotseatError:
    type_ = _KINDS.get(failure.kind, HotseatError)
    if issubclass(type_, StartFailed):
        return type_(failure.summary, failure.detail)
    return type_(failure.summary)
