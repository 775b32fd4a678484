"""A Deployment's pod as an instance, by Skipper's labels, annotations and port rules."""

import re
from datetime import datetime

from hotseat.backends.kubernetes import pods
from hotseat.backends.kubernetes.objects import Object, ObjectMeta
from hotseat.backends.kubernetes.pods import Pod
from hotseat.compat.skipper import header
from hotseat.model.declared import Value
from hotseat.model.instances import Claim, Instance, Phase, Start
from hotseat.model.keys import Key, SeatKey, parse_tenant
from hotseat.model.pools import Runtime
from hotseat.model.values import now

DEPLOYMENT_LABEL = "skipper/deployment"
TENANT_LABEL = "skipper/tenant"
FUNCTION = "skipper/function"
REPLICA_SET = "skipper/replica-set"
ASSIGNED_AT = "skipper/assigned-at"
READY_AT = "skipper/ready-at"
PORT = "skipper/port"

_LABEL_VALUE = re.compile(r"[A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?")


class _Port(Value, frozen=True):
    container_port: int
    name: str = ""


class _Container(Value, frozen=True):
    name: str
    ports: tuple[_Port, ...] = ()


class _PodSpec(Value, frozen=True):
    containers: tuple[_Container, ...] = ()

    def server(self, metadata: ObjectMeta) -> tuple[str, int]:
        """The container that serves, and its port; 0 if none can be told."""
        wanted = metadata.annotations.get(PORT)
        if not self.containers:
            return "", 0
        first = self.containers[0]
        if not wanted:
            return first.name, first.ports[0].container_port if first.ports else 0
        number = int(wanted) if re.fullmatch("[0-9]{1,5}", wanted) and int(wanted) < 65536 else 0
        for container in self.containers:
            for port in container.ports:
                if wanted == port.name or number == port.container_port:
                    return container.name, port.container_port
        return first.name, number


class _Requirement(Value, frozen=True):
    key: str
    operator: str


class _Selector(Value, frozen=True):
    match_expressions: tuple[_Requirement, ...] = ()


class _Template(Value, frozen=True):
    metadata: ObjectMeta = ObjectMeta()
    spec: _PodSpec = _PodSpec()


class _ReplicaSetSpec(Value, frozen=True):
    replicas: int = 1
    selector: _Selector = _Selector()
    template: _Template = _Template()


class ReplicaSet(Object, frozen=True, kw_only=True):
    spec: _ReplicaSetSpec = _ReplicaSetSpec()

    @property
    def in_use(self) -> bool:
        return self.spec.replicas > 0 and not self.terminating

    @property
    def lets_go(self) -> bool:
        """Whether a claimed pod leaves it."""
        return _Requirement(TENANT_LABEL, "DoesNotExist") in self.spec.selector.match_expressions

    @property
    def has_port(self) -> bool:
        return bool(self.spec.template.spec.server(self.spec.template.metadata)[1])


class SkipperPod(Pod, frozen=True, kw_only=True):
    spec: _PodSpec = _PodSpec()

    @property
    def app_container(self) -> str:
        return self.spec.server(self.metadata)[0]

    @property
    def assigned(self) -> bool:
        return TENANT_LABEL in self.metadata.labels

    @property
    def held_by(self) -> str | None:
        """The ReplicaSet that may still delete it."""
        owners = self.metadata.owner_references
        return next((owner.name for owner in owners if owner.kind == "ReplicaSet"), None)

    @property
    def replica_set(self) -> Key:
        name = self.metadata.annotations.get(REPLICA_SET) if self.assigned else self.held_by
        return Key(self.metadata.namespace, name or "")


def pool_of(labelled: Object) -> Key:
    metadata = labelled.metadata
    return header.pool_named(metadata.namespace, metadata.labels[DEPLOYMENT_LABEL])


def claim_marks(pod: SkipperPod, claim: Claim) -> tuple[dict[str, str], dict[str, str]]:
    """The labels and annotations that Skipper would set."""
    seat = claim.seat
    label = seat.tenant if _LABEL_VALUE.fullmatch(seat.tenant) else seat.digest()
    return {TENANT_LABEL: label}, {
        FUNCTION: header.spell(seat, pool_of(pod), claim.terms, oneshot=bool(claim.ticket)),
        REPLICA_SET: pod.replica_set.name,
        ASSIGNED_AT: timestamp(),
    }


def timestamp() -> str:
    return f"{now():%Y-%m-%dT%H:%M:%SZ}"


def as_instance(pod: SkipperPod, pool_revision: str, revisions: dict[Key, str]) -> Instance | None:
    """None for a pod that is to be left alone. `revisions` are those of the pool's functions."""
    created_at, port = pod.metadata.creation_timestamp, pod.spec.server(pod.metadata)[1]
    assert created_at is not None
    try:
        claim, marks = pods.claim_on(pod), pods.marks_on(pod)
        if claim is None and pod.assigned:
            claim, theirs = _adopt(pod, revisions)
            marks = theirs | marks
        ended = _end(pod) if claim else None
    except (KeyError, ValueError, RecursionError):
        return None
    if not port or (claim is None and (marks or pod.terminating)):
        return None
    phase, since = pods.phase_of(pod, created_at, marks)
    return Instance(
        name=pod.metadata.name,
        pool=pool_of(pod),
        pool_revision=pool_revision,
        runtime=Runtime.SKIPPER,
        phase=phase,
        since=since,
        created_at=created_at,
        host=pod.status.ip,
        port=port,
        uid=pod.uid,
        claim=claim,
        ended=ended,
    )


def _adopt(pod: SkipperPod, revisions: dict[Key, str]) -> tuple[Claim, dict[Phase, datetime]]:
    annotations = pod.metadata.annotations
    wanted = header.read(annotations[FUNCTION].encode())
    # Whoever may write pods in one namespace must not be sent the requests of another.
    if wanted.pool != pool_of(pod):
        raise ValueError("assigned from another pool")
    claim = Claim(
        seat=SeatKey(wanted.function, parse_tenant(wanted.tenant.encode())),
        revision=revisions[wanted.function],
        secret="",
        start=Start.REUSED,
        by="Skipper",
        terms=wanted.terms,
    )
    marks = {Phase.CLAIMED: _time(annotations[ASSIGNED_AT])}
    if READY_AT in annotations:
        marks[Phase.SERVING] = _time(annotations[READY_AT])
    return claim, marks


def _end(pod: SkipperPod) -> str | None:
    """A server that was restarted has forgotten its tenant. A restart while warm is no harm."""
    assigned_at = _time(pod.metadata.annotations[ASSIGNED_AT])
    for container in pod.status.container_statuses:
        end = container.state.terminated or container.last_state.terminated
        serves = container.name == pod.app_container
        if serves and end and (end.finished_at or now()) >= assigned_at:
            return pods.how_it_ended(end)
    return None if pod.ready or pod.terminating else pods.NOT_READY


def _time(text: str) -> datetime:
    time = datetime.fromisoformat(text)
    if time.tzinfo is None:
        raise ValueError("a time without its zone")
    return time
