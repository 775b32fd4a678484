"""What the admin API tells of things that nobody declares."""

import enum
from datetime import datetime

from hotseat.model.declared import Value
from hotseat.model.instances import Phase
from hotseat.model.keys import Key


class SeatPhase(enum.StrEnum):
    ACTIVE = "Active"
    HIBERNATING = "Hibernating"
    HIBERNATED = "Hibernated"
    WAKING = "Waking"
    FAILED = "Failed"


class SeatReport(Value, frozen=True, kw_only=True):
    """One tenant of one function. `message` says why it failed, or what it waits for.
    `scaling` says why its number of instances last changed, if that is still remembered."""

    namespace: str
    function: str
    tenant: str
    phase: SeatPhase
    instances: tuple[str, ...]
    in_flight: int
    queued: int
    last_request_at: datetime | None
    last_snapshot_at: datetime | None = None
    snapshot_bytes: int | None = None
    message: str = ""
    scaling: str = ""
    scaled_at: datetime | None = None


class InstanceReport(Value, frozen=True, kw_only=True):
    """One running server. `function` and `tenant` are null until it is claimed."""

    name: str
    namespace: str
    pool: str
    phase: Phase
    function: str | None
    tenant: str | None
    address: str
    pid: int | None
    in_flight: int
    created_at: datetime


class Event(Value, frozen=True, kw_only=True):
    """Something that happened to a pool, function, seat or group. `type` is Normal or Warning."""

    time: datetime
    type: str
    reason: str
    message: str
    namespace: str
    pool: str | None = None
    function: str | None = None
    tenant: str | None = None
    instance: str | None = None
    group: str | None = None
    hibernation: str | None = None


class Outcome(enum.StrEnum):
    CREATED = "created"
    CONFIGURED = "configured"
    UNCHANGED = "unchanged"


class Applied(Value, frozen=True, kw_only=True):
    """What applying one resource did. `uid` and `generation` are those that it then had."""

    kind: str
    namespace: str
    name: str
    outcome: Outcome
    uid: str = ""
    generation: int = 0

    def __str__(self) -> str:
        return f"{self.kind.lower()}/{Key(self.namespace, self.name)} {self.outcome}"


class StoredCode(Value, frozen=True, kw_only=True):
    """Uploaded code. A function names it by `code.oci` if that is given, else by `code.sha256`."""

    sha256: str
    oci: str | None = None


class LogLine(Value, frozen=True, kw_only=True):
    """One line that an instance printed."""

    instance: str
    text: str


class ServerReport(Value, frozen=True, kw_only=True):
    """The server itself. `router` is the URL that callers use. `readOnly` is true if the
    token that asked may change nothing."""

    version: str
    router: str
    read_only: bool = False


class IssuedToken(Value, frozen=True, kw_only=True):
    """With a token for a port, `path` is where a browser finds that port on a router."""

    token: str
    expires_at: datetime
    path: str | None = None


class KeyState(enum.StrEnum):
    PENDING = "Pending"
    SIGNING = "Signing"
    TRUSTED = "Trusted"
    RETIRED = "Retired"


class KeyReport(Value, frozen=True, kw_only=True):
    """One signing key. It is Pending while `missingAt` names controllers that have not read it.
    `instances` rely on it, and are replaced by restarting `pools`. `skipper` if Skipper's key
    is derived from it, and would change without it."""

    id: str
    state: KeyState
    missing_at: tuple[str, ...] = ()
    instances: int = 0
    pools: tuple[str, ...] = ()
    skipper: bool = False


class SnapshotReport(Value, frozen=True, kw_only=True):
    """One state of a seat. `reference` is as skopeo spells it. `origin` is saved, restored or
    forked. `final` if no instance was running. An unreadable one has only its `problem`."""

    tag: str
    reference: str
    digest: str | None = None
    origin: str | None = None
    saved_at: datetime | None = None
    final: bool | None = None
    workspace_bytes: int | None = None
    stored_bytes: int | None = None
    problem: str = ""


class Confirmed(Value, frozen=True, kw_only=True):
    """The snapshot that the seat will wake from, which the store has confirmed."""

    tag: str


class Imported(Value, frozen=True, kw_only=True):
    """What an import stored. `top` has the first ten names at the top of the workspace."""

    tag: str
    entries: int
    workspace_bytes: int
    top: tuple[str, ...]


class Purged(Value, frozen=True, kw_only=True):
    """How many seats one call deleted. Unless `cursor` is null, call again with it."""

    seats: int
    cursor: str | None = None
