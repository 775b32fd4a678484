"""The Pool resource. The descriptions become the reference."""

import enum
from typing import Annotated, Any

import msgspec

from hotseat.model.declared import (
    BY_RUNTIME,
    AnyResource,
    Condition,
    Count,
    PositiveCount,
    RestartedAt,
    Value,
    doc,
)
from hotseat.model.values import Duration, Quantity

# A sandbox is a Python instance that preloads this module and is assigned its application.
SANDBOX_MODULE = "hotseat.runtime.sandbox.app"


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


class Warm(Value, frozen=True, kw_only=True):
    min: Annotated[Count, doc("Instances kept warm. With 0, every first request is cold.")] = 2
    max: Annotated[
        Count | None, doc("Up to this, the pool follows its claims. Default: `min`.")
    ] = None
    down_after: Annotated[Duration, doc("How long a burst of claims keeps the pool larger.")] = (
        Duration("2m")
    )


class Resources(Value, frozen=True, kw_only=True):
    cpu: Annotated[Quantity | None, doc("On one machine: only under `bubblewrap`.")] = None
    memory: Annotated[Quantity | None, doc("On one machine: only under `bubblewrap`.")] = None


class PoolSpec(Value, frozen=True, kw_only=True):
    runtime: Annotated[Runtime, doc("What a warm instance is.")] = Runtime.PYTHON
    python: Annotated[
        str | None,
        doc("`python`: on one machine, the interpreter or its environment. Default: Hotseat's."),
    ] = None
    preload: Annotated[tuple[str, ...], doc("`python`: modules imported while warm.")] = ()
    command: Annotated[
        tuple[str, ...], doc("`http`: the server, started while warm. `$(PORT)` is its port.")
    ] = ()
    working_dir: Annotated[
        str | None,
        doc("`http`, on one machine: where `command` starts. Default: the manifest's folder."),
    ] = None
    readiness_path: Annotated[
        str | None,
        doc("`http`, `exec`: ready once a GET answers below 400. Default: once the port accepts."),
    ] = None
    env: Annotated[dict[str, str], doc("Variables for every instance.")] = {}
    warm: Warm = Warm()
    max_instances: Annotated[
        PositiveCount,
        doc("Warm and claimed together. Trying out a changed pool may take one more."),
    ] = 200
    start_timeout: Annotated[
        Duration, doc("For an instance to turn warm, and again for a function to start in it.")
    ] = Duration("60s")
    resources: Resources = Resources()
    isolation: Annotated[
        Isolation,
        doc("On one machine: what keeps instances apart. Default: `bubblewrap` for a sandbox."),
    ] = BY_RUNTIME
    network: Annotated[
        Network,
        doc("Under `bubblewrap` and on Kubernetes. Default: `outbound`; `none` for a sandbox."),
    ] = BY_RUNTIME
    memory_snapshots: Annotated[bool, doc("Lets its functions use `state: memory`.")] = False
    image: Annotated[str | None, doc("For Kubernetes; ignored on one machine.")] = None
    pod_template: Annotated[dict[str, Any], doc("For Kubernetes; ignored on one machine.")] = {}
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


class PoolVersion(Value, frozen=True, kw_only=True):
    revision: str
    spec: PoolSpec


class PoolStatus(Value, frozen=True, kw_only=True):
    observed_generation: int = 0
    conditions: tuple[Condition, ...] = ()
    starting: int = 0
    warm: int = 0
    claimed: int = 0
    warm_target: Annotated[int, doc("How many it means to keep warm.")] = 0
    last_good: Annotated[PoolVersion | None, doc("The newest version that turned warm.")] = None


class Pool(AnyResource, frozen=True, kw_only=True, tag=True):
    """A supply of identical warm instances that belong to nobody yet."""

    plural = "pools"

    spec: PoolSpec = PoolSpec()
    status: PoolStatus = PoolStatus()

    @property
    def sandboxes(self) -> bool:
        """Whether an instance that it starts may be a sandbox."""
        versions = self, self.status.last_good
        return any(each and each.spec.runtime is Runtime.SANDBOX for each in versions)
