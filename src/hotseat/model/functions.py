"""The Function resource. The descriptions become the reference."""

import enum
import re
from typing import Annotated

import msgspec
from msgspec.structs import replace

from hotseat.model.declared import (
    BY_RUNTIME,
    AnyResource,
    Condition,
    Count,
    Name,
    PositiveCount,
    RestartedAt,
    Value,
    doc,
)
from hotseat.model.keys import Key
from hotseat.model.values import Duration, IdleTimeout, Lifetime, Quantity

DEFAULT_EXCLUDE = (".git", ".venv", ".env", "__pycache__")


class Auth(enum.StrEnum):
    NONE = "none"
    TOKEN = "token"


class State(enum.StrEnum):
    NONE = "none"
    WORKSPACE = "workspace"
    MEMORY = "memory"


class Code(Value, frozen=True, kw_only=True):
    path: Annotated[str | None, doc("A file or a folder.")] = None
    inline: Annotated[str | None, doc("Text, saved as `main.py`.")] = None
    url: Annotated[str | None, doc("A zip or tar archive, or one file, over HTTP(S).")] = None
    sha256: Annotated[
        str | None, doc("Required with `url`. With `path`, applying the manifest sets it.")
    ] = None
    oci: Annotated[
        str | None, doc("A code artifact in a registry, as `HOST/REPOSITORY@sha256:DIGEST`.")
    ] = None
    exclude: Annotated[
        tuple[str, ...], doc("`path`: names or globs left out. The state folder always is.")
    ] = DEFAULT_EXCLUDE
    python_path: Annotated[
        tuple[str, ...], doc("`python`: folders in the code to import from, besides its root.")
    ] = ()


class EnvSource(Value, frozen=True, kw_only=True):
    file: Annotated[str | None, doc("On one machine: a file of `NAME=value` lines.")] = None
    inherit: Annotated[
        tuple[str, ...], doc("On one machine: variables of `hotseat up` to pass on.")
    ] = ()
    secret: Annotated[str | None, doc("For Kubernetes; an error on one machine.")] = None
    config_map: Annotated[str | None, doc("For Kubernetes; an error on one machine.")] = None
    mount_path: Annotated[
        str | None,
        doc("`fission`: a folder below `/secrets` or `/configs`, in which each key is a file."),
    ] = None


class Fission(Value, frozen=True, kw_only=True):
    version: Annotated[
        int,
        msgspec.Meta(ge=1, le=3),
        doc("Of the environment's interface. 1 loads one file, and takes no `handler`."),
    ] = 2
    keep_archive: Annotated[bool, doc("Hand the server its code as one zip, as a jar is.")] = False


class Route(Value, frozen=True, kw_only=True):
    host: Annotated[str | None, doc("One label may be `{tenant}`. Default: any host.")] = None
    prefix: Annotated[str, doc("Matches whole segments. One may be `{tenant}`.")] = "/"
    path: Annotated[
        str | None, doc("In place of `prefix`: the whole path, with `{name}` and `{name:regex}`.")
    ] = None
    strip_prefix: Annotated[bool, doc("Remove `prefix`, or all of `path`, from the path.")] = False
    methods: Annotated[tuple[str, ...], doc("`GET` includes `HEAD`. Default: all.")] = ()
    tenant: Annotated[str | None, doc("The tenant of every request on this route.")] = None


class Tenants(Value, frozen=True, kw_only=True):
    required: Annotated[
        bool | None, doc("Refuse a request that names no tenant. Default: if stateful.")
    ] = None
    pattern: Annotated[str | None, doc("A regular expression the whole tenant must match.")] = None
    max: Annotated[PositiveCount | None, doc("Most tenants with an instance at once.")] = None

    def admits(self, tenant: str) -> bool:
        return self.pattern is None or re.fullmatch(self.pattern, tenant) is not None


class Scale(Value, frozen=True, kw_only=True):
    min: Annotated[Count, doc("Instances of a seat while it is in use; at least one runs.")] = 0
    max: Annotated[PositiveCount, doc("Most instances of a seat, draining ones included.")] = 10
    target_in_flight: Annotated[
        PositiveCount | None, doc("Running requests to aim at, per instance.")
    ] = None
    target_cpu: Annotated[
        Quantity | None, doc("Cores to aim at, per instance, such as `500m`.")
    ] = None
    target_memory: Annotated[
        Quantity | None, doc("Memory to aim at, per instance, such as `256Mi`.")
    ] = None
    down_after: Annotated[
        Duration | None,
        doc("How long load must stay lower. Default: `idleTimeout`, at most `90s`."),
    ] = None


class Snapshots(Value, frozen=True, kw_only=True):
    every: Annotated[Lifetime, doc("How often a changed workspace is saved while awake.")] = (
        Lifetime("5m")
    )
    keep: Annotated[PositiveCount, doc("How many of a seat's states are kept.")] = 3
    expire_after: Annotated[Lifetime, doc("A seat that has slept for this long is deleted.")] = (
        Lifetime("never")
    )
    max_size: Annotated[
        Quantity, doc("A larger workspace is not saved, and its seat stays awake.")
    ] = Quantity("10Gi")


class Queue(Value, frozen=True, kw_only=True):
    size: Annotated[PositiveCount, doc("Requests that may wait, per seat and router.")] = 1000
    timeout: Annotated[Duration, doc("Longest wait for an instance or a slot.")] = Duration("30s")


class FunctionSpec(Value, frozen=True, kw_only=True):
    pool: Annotated[Name, doc("A pool in the same namespace.")]
    code: Annotated[Code | None, doc("One of `path`, `inline`, `url` and `oci`.")] = None
    handler: Annotated[
        str | None,
        doc("`python`: an ASGI or WSGI application, `main:app` if unset. `fission`: entry point."),
    ] = None
    fission: Fission = Fission()
    command: Annotated[
        tuple[str, ...], doc("`exec`: the server, started at claim. `$(PORT)` is its port.")
    ] = ()
    env: Annotated[dict[str, str], doc("`python`, `exec`: variables set at claim.")] = {}
    env_from: Annotated[
        tuple[EnvSource, ...], doc("`python`, `exec`, `fission`: read at each claim, never shown.")
    ] = ()
    routes: Annotated[tuple[Route, ...], doc("Hosts and paths that lead here.")] = ()
    direct: Annotated[
        bool | None, doc("Reachable by header and `/fn/`. Default: only without routes.")
    ] = None
    tenants: Tenants = Tenants()
    auth: Annotated[
        Auth,
        doc("`token`: a request needs a token, which names its tenant. Always for a sandbox."),
    ] = Auth.NONE
    concurrency: Annotated[
        Count, doc("Most requests in one instance at once, over all routers. 0 is no limit.")
    ] = 0
    scale: Scale = Scale()
    oneshot: Annotated[bool, doc("A fresh instance for each request; `scale.max` at once.")] = False
    idle_timeout: Annotated[
        IdleTimeout,
        doc("A seat with no open request for this long is reaped; `auto` learns when."),
    ] = IdleTimeout("90s")
    state: Annotated[
        State,
        doc("What outlives a seat's one instance. Default: `none`; `workspace` for a sandbox."),
    ] = BY_RUNTIME
    snapshots: Snapshots = Snapshots()
    timeout: Annotated[
        Duration, doc("Until the response begins. Streams and WebSockets are not cut by it.")
    ] = Duration("60s")
    drain_timeout: Annotated[
        Duration, doc("How long open requests keep an instance that was replaced.")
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
    fission: Fission = Fission()
    command: tuple[str, ...] = ()
    env: dict[str, str] = {}
    env_from: tuple[EnvSource, ...] = ()
    restarted_at: str | None = None


class FunctionVersion(Value, frozen=True, kw_only=True):
    revision: str
    program: Program
    started: bool = False


class FunctionStatus(Value, frozen=True, kw_only=True):
    observed_generation: int = 0
    conditions: tuple[Condition, ...] = ()
    seats: int = 0
    versions: Annotated[
        tuple[FunctionVersion, ...], doc("The newest version, then those to fall back on.")
    ] = ()


class Function(AnyResource, frozen=True, kw_only=True, tag=True):
    """What callers address: a pool, optional code, and a policy."""

    plural = "functions"

    spec: FunctionSpec
    status: FunctionStatus = FunctionStatus()

    @property
    def pool(self) -> Key:
        return Key(self.metadata.namespace, self.spec.pool)


def with_defaults(function: Function, *, sandbox: bool) -> Function:
    """A function as it runs: with what follows from its pool's runtime filled in."""
    spec = function.spec
    if spec.state is BY_RUNTIME:
        spec = replace(spec, state=State.WORKSPACE if sandbox and not spec.oneshot else State.NONE)
    return replace(function, spec=replace(spec, auth=Auth.TOKEN) if sandbox else spec)
