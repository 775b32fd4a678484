"""A pod as an instance. The phase is read from marks that are only ever added."""

import contextlib
import signal
from datetime import datetime, timedelta

import msgspec

from hotseat.backends.kubernetes import fission_pods
from hotseat.backends.kubernetes.objects import MANAGED_BY, Object, Owner
from hotseat.backends.kubernetes.pod_spec import AGENT_PORT, APP_CONTAINER, APP_PORT
from hotseat.model.declared import API_VERSION, Value
from hotseat.model.instances import Claim, Instance, Phase
from hotseat.model.keys import Key
from hotseat.model.pools import Runtime
from hotseat.model.values import from_json

POOL_LABEL = "hotseat.dev/pool"
REVISION_LABEL = "hotseat.dev/pool-revision"
FUNCTION_LABEL = "hotseat.dev/function"
SEAT_LABEL = "hotseat.dev/seat"
ORIGIN = "hotseat.dev/origin"
CLAIM = "hotseat.dev/claim"
# One annotation each: an apply that is never forced cannot change what another manager wrote.
SINCE = {
    Phase.CLAIMED: "hotseat.dev/claimed-at",
    Phase.SERVING: "hotseat.dev/serving-since",
    Phase.DRAINING: "hotseat.dev/draining-since",
}
OUR_PODS: dict[str, str | None] = {**MANAGED_BY, POOL_LABEL: None}
NOT_READY = "is no longer Ready"

_NO_IMAGE = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName")
_NO_CONTAINER = ("CreateContainerConfigError", "CreateContainerError", "RunContainerError")


class Origin(Value, frozen=True, kw_only=True):
    """What the pod's creator knew, and the pod does not otherwise say."""

    runtime: Runtime
    readiness_path: str | None = None
    created_at: datetime
    gate_port: int | None = None  # where its agent's gate listens once the pod is assigned
    key_id: str = ""  # the signing key that its agent trusts


class _State(Value, frozen=True):
    reason: str = ""
    message: str = ""
    exit_code: int = 0
    finished_at: datetime | None = None


class _States(Value, frozen=True):
    waiting: _State | None = None
    terminated: _State | None = None


class _Container(Value, frozen=True):
    name: str
    image: str = ""
    restart_count: int = 0
    state: _States = _States()
    last_state: _States = _States()


class _Condition(Value, frozen=True):
    type: str
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None


class _Status(Value, frozen=True):
    phase: str = "Pending"
    reason: str = ""
    message: str = ""
    ip: str = msgspec.field(name="podIP", default="")
    conditions: tuple[_Condition, ...] = ()
    container_statuses: tuple[_Container, ...] = ()
    init_container_statuses: tuple[_Container, ...] = ()


class Pod(Object, frozen=True, kw_only=True):
    status: _Status = _Status()

    @property
    def pool(self) -> Key:
        return Key(self.metadata.namespace, self.metadata.labels.get(POOL_LABEL, ""))

    @property
    def owner(self) -> Owner | None:
        wanted = (API_VERSION, "Pool", self.pool.name)
        owners = self.metadata.owner_references
        return next((o for o in owners if (o.api_version, o.kind, o.name) == wanted), None)

    @property
    def app_container(self) -> str:
        return APP_CONTAINER

    def condition(self, kind: str) -> _Condition:
        return next((c for c in self.status.conditions if c.type == kind), _Condition(kind))

    @property
    def ready(self) -> bool:
        return self.condition("Ready").status == "True" and bool(self.status.ip)


def as_instance(pod: Pod) -> Instance:
    """Depends on the pod alone, so that every controller reads the same."""
    metadata = pod.metadata
    assert metadata.creation_timestamp is not None
    origin = Origin(runtime=Runtime.HTTP, created_at=metadata.creation_timestamp)
    claim, marks, flaw = None, {}, None
    try:
        origin = from_json(metadata.annotations[ORIGIN], Origin)
        claim, marks = claim_on(pod), marks_on(pod)
    except (KeyError, ValueError, RecursionError):
        flaw = "has annotations that Hotseat did not write"
        if SINCE[Phase.DRAINING] in metadata.annotations:
            marks = {Phase.DRAINING: origin.created_at}
    if flaw is None and pod.owner is None:
        flaw = "is not owned by its pool"
    phase, since = phase_of(pod, origin.created_at, marks)
    unready = claim is not None and not pod.ready and not pod.terminating
    return Instance(
        name=metadata.name,
        pool=pod.pool,
        pool_revision=metadata.labels.get(REVISION_LABEL, ""),
        runtime=origin.runtime,
        readiness_path=origin.readiness_path,
        phase=phase,
        since=since,
        created_at=origin.created_at,
        host=pod.status.ip,
        port=fission_pods.PORT if origin.runtime is Runtime.FISSION else APP_PORT,
        agent_port=AGENT_PORT,
        gate_port=origin.gate_port if claim else None,
        uid=metadata.uid,
        key_id=origin.key_id,
        claim=claim,
        ended=_end(pod) or flaw or (NOT_READY if unready else None),
    )


def why_pending(pod: Pod) -> str | None:
    """What a pod whose app has not started is waiting for."""
    if pod.status.phase != "Pending":
        return None
    scheduled = pod.condition("PodScheduled")
    if scheduled.status == "False":
        return f"the pod is Pending: {scheduled.message or scheduled.reason}"
    for container in (*pod.status.init_container_statuses, *pod.status.container_statuses):
        if (waiting := container.state.waiting) and waiting.reason != "PodInitializing":
            cause = ": ".join(filter(None, (waiting.reason, waiting.message)))
            return f'the pod is Pending: container "{container.name}": {cause}'
    return "the pod is Pending" + ("" if scheduled.status else ": it has not been given a node")


def app_has_ended(pod: Pod) -> bool:
    app = next((c for c in pod.status.container_statuses if c.name == APP_CONTAINER), None)
    return pod.status.phase in ("Failed", "Succeeded") or bool(app and app.state.terminated)


def failed_container(pod: Pod) -> str | None:
    """The container whose end ended the pod."""
    return next((c.name for c in _containers(pod) if _container_end(pod, c)), None)


def claim_on(pod: Pod) -> Claim | None:
    annotations = pod.metadata.annotations
    if CLAIM not in annotations:
        if SINCE[Phase.CLAIMED] in annotations or SINCE[Phase.SERVING] in annotations:
            raise ValueError("a claim was removed")
        return None
    claim = from_json(annotations[CLAIM], Claim)
    # Whoever may write pods in one namespace must not be sent the requests of another.
    if claim.seat.function.namespace != pod.metadata.namespace:
        raise ValueError("a claim for another namespace")
    if SINCE[Phase.CLAIMED] not in annotations:
        raise ValueError("a claim without its time")
    return claim


def marks_on(pod: Pod) -> dict[Phase, datetime]:
    annotations = pod.metadata.annotations
    marks = {
        p: datetime.fromisoformat(annotations[a]) for p, a in SINCE.items() if a in annotations
    }
    if any(time.tzinfo is None for time in marks.values()):
        raise ValueError("a time without its zone")
    return marks


def phase_of(
    pod: Pod, created_at: datetime, marks: dict[Phase, datetime]
) -> tuple[Phase, datetime]:
    if (deadline := pod.metadata.deletion_timestamp) and Phase.DRAINING not in marks:
        grace = timedelta(seconds=pod.metadata.deletion_grace_period_seconds or 0)
        return Phase.DRAINING, deadline - grace
    if marks:
        return list(marks.items())[-1]
    if pod.ready:
        return Phase.WARM, pod.condition("Ready").last_transition_time or created_at
    return Phase.STARTING, created_at


def _containers(pod: Pod) -> tuple[_Container, ...]:
    return (*pod.status.container_statuses, *pod.status.init_container_statuses)


def _end(pod: Pod) -> str | None:
    status = pod.status
    if status.reason == "Evicted":
        return f"was evicted: {status.message}".rstrip(": ")
    for container in _containers(pod):
        if how := _container_end(pod, container):
            own = container.name == APP_CONTAINER
            return how if own else f'lost its container "{container.name}", which {how}'
    for container in _containers(pod):
        waiting = container.state.waiting or _State()
        if waiting.reason in _NO_IMAGE:
            return f"could not start: its image cannot be pulled ({waiting.reason})"
        if waiting.reason in _NO_CONTAINER:
            return f"could not start: its container cannot be made ({waiting.reason})"
    if status.phase in ("Failed", "Succeeded"):
        return f"was stopped by Kubernetes ({status.reason or status.phase})"
    return None


def _container_end(pod: Pod, container: _Container) -> str | None:
    before = container.last_state.terminated
    if container.restart_count or before:
        return f"{how_it_ended(before)} and was restarted" if before else "was restarted"
    end = container.state.terminated
    if end is None:
        return None
    # Status does not tell an init container that is done from a sidecar, which would restart.
    done = container in pod.status.init_container_statuses and end.exit_code == 0
    return None if done else how_it_ended(end)


def how_it_ended(end: _State) -> str:
    if end.reason == "OOMKilled":
        return "was killed for want of memory (OOMKilled)"
    if end.reason in ("StartError", "ContainerCannotRun"):
        return f"could not start: its command cannot be run ({end.reason})"
    with contextlib.suppress(ValueError):
        return f"was killed by {signal.Signals(end.exit_code - 128).name}"
    return f"exited with status {end.exit_code}"
