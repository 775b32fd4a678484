"""What users declare. The descriptions become the reference and the OpenAPI document."""

import enum
import re
from datetime import datetime
from typing import Annotated, Any, ClassVar

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from hotseat.model.keys import DEFAULT_NAMESPACE, NAME_PATTERN, Key, SeatKey
from hotseat.model.values import Duration, IdleTimeout, Lifetime, Quantity, without_defaults

API_VERSION = "hotseat.dev/v1"
# The annotation that `up` writes. Applying a manifest without it does not remove it.
SOURCE_FILE = "hotseat.dev/source-file"

# Holds a deleted resource until the controller has done what its deletion asks for.
FINALIZER = "hotseat.dev/cleanup"

# A sandbox is a Python instance that preloads this module and is assigned its application.
SANDBOX_MODULE = "hotseat.runtime.sandbox.app"

DEFAULT_EXCLUDE = (".git", ".venv", ".env", "__pycache__")

Name = Annotated[str, Meta(pattern=NAME_PATTERN)]
Count = Annotated[int, Meta(ge=0, le=1_000_000)]
PositiveCount = Annotated[int, Meta(ge=1, le=1_000_000)]


# The default of a field that is another for a sandbox.
BY_RUNTIME: Any = msgspec.UNSET


def _doc(text: str) -> Meta:
    return Meta(description=text)


# In the spec, because only a change there raises a generation on Kubernetes.
RestartedAt = Annotated[
    str | None, _doc("Set by `hotseat restart`, and kept when a manifest leaves it out.")
]


class Value(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    """A frozen value whose JSON form has camel-case names."""


class Runtime(enum.StrEnum):
    PYTHON = "python"
    HTTP = "http"
    EXEC = "exec"
    SANDBOX = "sandbox"
    SKIPPER = "skipper"
    FISSION = "fission"

    @property
    def hosted(self) -> bool:
        """Whether the server is Hotseat's own, in Python, with a gate inside it."""
        return self in (Runtime.PYTHON, Runtime.SANDBOX)

    @property
    def starts_warm(self) -> bool:
        """Whether the server is the pool's `command`, which listens before any claim."""
        return self in (Runtime.HTTP, Runtime.SKIPPER, Runtime.FISSION)


class Isolation(enum.StrEnum):
    NONE = "none"
    BUBBLEWRAP = "bubblewrap"


class Network(enum.StrEnum):
    OUTBOUND = "outbound"
    NONE = "none"


class Auth(enum.StrEnum):
    NONE = "none"
    TOKEN = "token"


class State(enum.StrEnum):
    NONE = "none"
    WORKSPACE = "workspace"
    MEMORY = "memory"


class Desire(enum.StrEnum):
    HIBERNATE = "Hibernate"
    WAKE = "Wake"


class DeletionPolicy(enum.StrEnum):
    RETAIN = "Retain"
    DELETE = "Delete"


class HibernationPhase(enum.StrEnum):
    PENDING = "Pending"
    HIBERNATING = "Hibernating"
    HIBERNATED = "Hibernated"
    WAKING = "Waking"
    AWAKE = "Awake"
    FAILED = "Failed"


class Metadata(Value, frozen=True, kw_only=True):
    name: Name
    namespace: Name = DEFAULT_NAMESPACE
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    # The store sets the rest.
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    finalizers: tuple[str, ...] = ()


class Condition(Value, frozen=True, kw_only=True):
    type: str
    status: str
    reason: str
    message: str
    last_transition_time: datetime


class Warm(Value, frozen=True, kw_only=True):
    min: Annotated[Count, _doc("Instances kept warm. With 0, every first request is cold.")] = 2
    max: Annotated[
        Count | None, _doc("Up to this, the pool follows its claims. Default: `min`.")
    ] = None
    down_after: Annotated[Duration, _doc("How long a burst of claims keeps the pool larger.")] = (
        Duration("2m")
    )


class Resources(Value, frozen=True, kw_only=True):
    cpu: Annotated[Quantity | None, _doc("Not enforced on one machine.")] = None
    memory: Annotated[Quantity | None, _doc("Not enforced on one machine.")] = None


class PoolSpec(Value, frozen=True, kw_only=True):
    runtime: Annotated[Runtime, _doc("What a warm instance is.")] = Runtime.PYTHON
    python: Annotated[
        str | None,
        _doc("`python`: on one machine, the interpreter or its environment. Default: Hotseat's."),
    ] = None
    preload: Annotated[tuple[str, ...], _doc("`python`: modules imported while warm.")] = ()
    command: Annotated[
        tuple[str, ...], _doc("`http`: the server, started while warm. `$(PORT)` is its port.")
    ] = ()
    working_dir: Annotated[
        str | None,
        _doc("`http`, on one machine: where `command` starts. Default: the manifest's folder."),
    ] = None
    readiness_path: Annotated[
        str | None,
        _doc("`http`, `exec`: ready once a GET answers below 400. Default: once the port accepts."),
    ] = None
    env: Annotated[dict[str, str], _doc("Variables for every instance.")] = {}
    warm: Warm = Warm()
    max_instances: Annotated[
        PositiveCount,
        _doc("Warm and claimed together. Trying out a changed pool may take one more."),
    ] = 200
    start_timeout: Annotated[
        Duration, _doc("For an instance to turn warm, and again for a function to start in it.")
    ] = Duration("60s")
    resources: Resources = Resources()
    isolation: Annotated[
        Isolation,
        _doc("On one machine: what keeps instances apart. Default: `bubblewrap` for a sandbox."),
    ] = BY_RUNTIME
    network: Annotated[
        Network,
        _doc("Under `bubblewrap` and on Kubernetes. Default: `outbound`; `none` for a sandbox."),
    ] = BY_RUNTIME
    memory_snapshots: Annotated[bool, _doc("Lets its functions use `state: memory`.")] = False
    image: Annotated[str | None, _doc("For Kubernetes; ignored on one machine.")] = None
    pod_template: Annotated[dict[str, Any], _doc("For Kubernetes; ignored on one machine.")] = {}
    restarted_at: RestartedAt = None

    def __post_init__(self) -> None:
        for name, default in self.own_defaults().items():
            if getattr(self, name) is BY_RUNTIME:
                msgspec.structs.force_setattr(self, name, default)

    @property
    def preloaded(self) -> list[str]:
        sandbox = self.runtime is Runtime.SANDBOX
        return [*self.preload, SANDBOX_MODULE] if sandbox else list(self.preload)

    def own_defaults(self) -> dict[str, object]:
        if self.runtime is Runtime.SANDBOX:
            return {"isolation": Isolation.BUBBLEWRAP, "network": Network.NONE}
        return {"isolation": Isolation.NONE, "network": Network.OUTBOUND}


class Code(Value, frozen=True, kw_only=True):
    path: Annotated[str | None, _doc("A file or a folder.")] = None
    inline: Annotated[str | None, _doc("Text, saved as `main.py`.")] = None
    url: Annotated[str | None, _doc("A zip or tar archive, or one file, over HTTP(S).")] = None
    sha256: Annotated[
        str | None, _doc("Required with `url`. With `path`, applying the manifest sets it.")
    ] = None
    oci: Annotated[
        str | None, _doc("A code artifact in a registry, as `HOST/REPOSITORY@sha256:DIGEST`.")
    ] = None
    exclude: Annotated[
        tuple[str, ...], _doc("`path`: names or globs left out. The state folder always is.")
    ] = DEFAULT_EXCLUDE
    python_path: Annotated[
        tuple[str, ...], _doc("`python`: folders in the code to import from, besides its root.")
    ] = ()


class EnvSource(Value, frozen=True, kw_only=True):
    file: Annotated[str | None, _doc("On one machine: a file of `NAME=value` lines.")] = None
    inherit: Annotated[
        tuple[str, ...], _doc("On one machine: variables of `hotseat up` to pass on.")
    ] = ()
    secret: Annotated[str | None, _doc("For Kubernetes; an error on one machine.")] = None


class Route(Value, frozen=True, kw_only=True):
    host: Annotated[str | None, _doc("One label may be `{tenant}`. Default: any host.")] = None
    prefix: Annotated[str, _doc("Matches whole segments. One may be `{tenant}`.")] = "/"
    strip_prefix: Annotated[bool, _doc("Remove `prefix` from the path.")] = False
    methods: Annotated[tuple[str, ...], _doc("`GET` includes `HEAD`. Default: all.")] = ()
    tenant: Annotated[str | None, _doc("The tenant of every request on this route.")] = None


class Tenants(Value, frozen=True, kw_only=True):
    required: Annotated[
        bool | None, _doc("Refuse a request that names no tenant. Default: if stateful.")
    ] = None
    pattern: Annotated[str | None, _doc("A regular expression the whole tenant must match.")] = None
    max: Annotated[PositiveCount | None, _doc("Most tenants with an instance at once.")] = None

    def admits(self, tenant: str) -> bool:
        return self.pattern is None or re.fullmatch(self.pattern, tenant) is not None


class Scale(Value, frozen=True, kw_only=True):
    min: Annotated[Count, _doc("Instances of a seat while it is in use; at least one runs.")] = 0
    max: Annotated[PositiveCount, _doc("Most instances of a seat, draining ones included.")] = 10
    target_in_flight: Annotated[
        PositiveCount | None, _doc("Running requests to aim at, per instance.")
    ] = None
    target_cpu: Annotated[
        Quantity | None, _doc("Cores to aim at, per instance, such as `500m`.")
    ] = None
    target_memory: Annotated[
        Quantity | None, _doc("Memory to aim at, per instance, such as `256Mi`.")
    ] = None
    down_after: Annotated[
        Duration | None,
        _doc("How long load must stay lower. Default: `idleTimeout`, at most `90s`."),
    ] = None


class Snapshots(Value, frozen=True, kw_only=True):
    every: Annotated[Lifetime, _doc("How often a changed workspace is saved while awake.")] = (
        Lifetime("5m")
    )
    keep: Annotated[PositiveCount, _doc("How many of a seat's states are kept.")] = 3
    expire_after: Annotated[Lifetime, _doc("A seat that has slept for this long is deleted.")] = (
        Lifetime("never")
    )
    max_size: Annotated[
        Quantity, _doc("A larger workspace is not saved, and its seat stays awake.")
    ] = Quantity("10Gi")


class Queue(Value, frozen=True, kw_only=True):
    size: Annotated[PositiveCount, _doc("Requests that may wait, per seat and router.")] = 1000
    timeout: Annotated[Duration, _doc("Longest wait for an instance or a slot.")] = Duration("30s")


class FunctionSpec(Value, frozen=True, kw_only=True):
    pool: Annotated[Name, _doc("A pool in the same namespace.")]
    code: Annotated[Code | None, _doc("One of `path`, `inline`, `url` and `oci`.")] = None
    handler: Annotated[
        str | None, _doc("`python`: an ASGI or WSGI application. Default: `main:app`.")
    ] = None
    command: Annotated[
        tuple[str, ...], _doc("`exec`: the server, started at claim. `$(PORT)` is its port.")
    ] = ()
    env: Annotated[dict[str, str], _doc("`python`, `exec`: variables set at claim.")] = {}
    env_from: Annotated[
        tuple[EnvSource, ...], _doc("`python`, `exec`: read at each claim, never stored or shown.")
    ] = ()
    routes: Annotated[tuple[Route, ...], _doc("Hosts and paths that lead here.")] = ()
    direct: Annotated[
        bool | None, _doc("Reachable by header and `/fn/`. Default: only without routes.")
    ] = None
    tenants: Tenants = Tenants()
    auth: Annotated[
        Auth,
        _doc("`token`: a request needs a token, which names its tenant. Always for a sandbox."),
    ] = Auth.NONE
    concurrency: Annotated[
        Count, _doc("Most requests in one instance at once, over all routers. 0 is no limit.")
    ] = 0
    scale: Scale = Scale()
    oneshot: Annotated[bool, _doc("A fresh instance for each request; `scale.max` at once.")] = (
        False
    )
    idle_timeout: Annotated[
        IdleTimeout,
        _doc("A seat with no open request for this long is reaped; `auto` learns when."),
    ] = IdleTimeout("90s")
    state: Annotated[
        State,
        _doc("What outlives a seat's one instance. Default: `none`; `workspace` for a sandbox."),
    ] = BY_RUNTIME
    snapshots: Snapshots = Snapshots()
    timeout: Annotated[
        Duration, _doc("Until the response begins. Streams and WebSockets are not cut by it.")
    ] = Duration("60s")
    drain_timeout: Annotated[
        Duration, _doc("How long open requests keep an instance that was replaced.")
    ] = Duration("5m")
    queue: Queue = Queue()
    restarted_at: RestartedAt = None

    @property
    def limit(self) -> int:
        """What a gate must enforce. A oneshot's instance gets one request in any case."""
        return 0 if self.oneshot else self.concurrency

    @property
    def stateful(self) -> bool:
        return self.state in (State.WORKSPACE, State.MEMORY)

    @property
    def most_instances(self) -> int:
        return 1 if self.stateful else self.scale.max

    @property
    def scales(self) -> bool:
        """Whether a seat's number of instances follows its load."""
        scale = self.scale
        measures = self.limit, scale.target_in_flight, scale.target_cpu, scale.target_memory
        return any(measures) and not self.oneshot and not self.stateful

    @property
    def is_direct(self) -> bool:
        return not self.routes if self.direct is None else self.direct


class Program(Value, frozen=True, kw_only=True):
    """The part of a function that its instances are started from. The rest is policy."""

    pool: str
    code: Code | None = None
    handler: str | None = None
    command: tuple[str, ...] = ()
    env: dict[str, str] = {}
    env_from: tuple[EnvSource, ...] = ()
    restarted_at: str | None = None


class FunctionVersion(Value, frozen=True, kw_only=True):
    revision: str
    program: Program
    started: bool = False


class PoolVersion(Value, frozen=True, kw_only=True):
    revision: str
    spec: PoolSpec


class PoolStatus(Value, frozen=True, kw_only=True):
    observed_generation: int = 0
    conditions: tuple[Condition, ...] = ()
    starting: int = 0
    warm: int = 0
    claimed: int = 0
    warm_target: Annotated[int, _doc("How many it means to keep warm.")] = 0
    last_good: Annotated[PoolVersion | None, _doc("The newest version that turned warm.")] = None


class FunctionStatus(Value, frozen=True, kw_only=True):
    observed_generation: int = 0
    conditions: tuple[Condition, ...] = ()
    seats: int = 0
    versions: Annotated[
        tuple[FunctionVersion, ...], _doc("The newest version, then those to fall back on.")
    ] = ()


class SeatName(Value, frozen=True, kw_only=True):
    function: Annotated[Name, _doc("A function in the same namespace.")]
    tenant: Annotated[str, _doc("One of its tenants.")]


class HibernationSpec(Value, frozen=True, kw_only=True):
    seat: Annotated[SeatName, _doc("Cannot be changed.")]
    desire: Annotated[Desire, _doc("While `Hibernate` stands, requests get 503 `held`.")] = (
        Desire.HIBERNATE
    )
    deletion_policy: Annotated[
        DeletionPolicy, _doc("With `Delete`, removing this resource removes the seat's snapshots.")
    ] = DeletionPolicy.RETAIN


class HibernationStatus(Value, frozen=True, kw_only=True):
    observed_generation: int = 0
    conditions: tuple[Condition, ...] = ()
    phase: HibernationPhase = HibernationPhase.PENDING
    snapshot: Annotated[str | None, _doc("The tag of the confirmed snapshot.")] = None


class _Resource(Value, frozen=True, kw_only=True, tag_field="kind"):
    plural: ClassVar[str]

    api_version: str = API_VERSION
    metadata: Metadata

    @property
    def key(self) -> Key:
        return Key(self.metadata.namespace, self.metadata.name)

    @property
    def title(self) -> str:
        return f'{type(self).__name__} "{self.key}"'


class Pool(_Resource, frozen=True, kw_only=True, tag=True):
    """A supply of identical warm instances that belong to nobody yet."""

    plural = "pools"

    spec: PoolSpec = PoolSpec()
    status: PoolStatus = PoolStatus()

    @property
    def sandboxes(self) -> bool:
        """Whether an instance that it starts may be a sandbox."""
        versions = self, self.status.last_good
        return any(each and each.spec.runtime is Runtime.SANDBOX for each in versions)


class Function(_Resource, frozen=True, kw_only=True, tag=True):
    """What callers address: a pool, optional code, and a policy."""

    plural = "functions"

    spec: FunctionSpec
    status: FunctionStatus = FunctionStatus()

    @property
    def pool(self) -> Key:
        return Key(self.metadata.namespace, self.spec.pool)


class Hibernation(_Resource, frozen=True, kw_only=True, tag=True):
    """Holds one seat asleep, or wakes it."""

    plural = "hibernations"

    spec: HibernationSpec
    status: HibernationStatus = HibernationStatus()

    @property
    def seat(self) -> SeatKey:
        seat = self.spec.seat
        return SeatKey(Key(self.metadata.namespace, seat.function), seat.tenant)


Resource = Pool | Function | Hibernation
# Each may name one of an earlier kind.
KINDS: tuple[type[Pool], type[Function], type[Hibernation]] = (Pool, Function, Hibernation)
BY_PLURAL: dict[str, type[Resource]] = {kind.plural: kind for kind in KINDS}


def as_manifest(resource: Resource) -> dict[str, Any]:
    """The shortest manifest that declares this resource."""
    metadata = resource.metadata
    declared = Metadata(
        name=metadata.name,
        namespace=metadata.namespace,
        labels=metadata.labels,
        annotations=metadata.annotations,
    )
    return {
        "apiVersion": API_VERSION,
        "kind": type(resource).__name__,
        "metadata": without_defaults(declared),
        "spec": without_defaults(resource.spec),
    }


def respecified(old: Resource, new: Resource) -> bool:
    """Whether the spec has changed, or the resource was deleted and made anew unseen."""
    before, after = old.metadata, new.metadata
    same_generation = (before.uid, before.generation) == (after.uid, after.generation)
    return not same_generation or old.spec != new.spec


def settled(function: Function, pool: Pool | None) -> Function:
    """A function as it runs: with what follows from its pool's runtime filled in."""
    spec = function.spec
    sandbox = pool is not None and pool.sandboxes
    if spec.state is BY_RUNTIME:
        spec = replace(spec, state=State.WORKSPACE if sandbox and not spec.oneshot else State.NONE)
    return replace(function, spec=replace(spec, auth=Auth.TOKEN) if sandbox else spec)


def ready_condition(resource: Resource) -> Condition | None:
    """What the status says of the spec as it stands; None until the controller has seen that."""
    if resource.status.observed_generation != resource.metadata.generation:
        return None
    return next((c for c in resource.status.conditions if c.type == "Ready"), None)
