"""The kinds of Kubernetes object that Hotseat uses, and the fields of them that it reads."""

from datetime import datetime
from typing import Any, NamedTuple
from urllib.parse import quote

from msgspec import field

from hotseat.model.declared import API_VERSION, Value
from hotseat.model.keys import Key
from hotseat.model.resources import Resource

MANAGED_BY = {"app.kubernetes.io/managed-by": "hotseat"}
OUR_TENURES = {**MANAGED_BY, "hotseat.dev/record": "tenure"}


class Address(NamedTuple):
    """A collection, an object in it, or a part of that. No namespace stands for all."""

    api: str
    plural: str
    namespace: str | None = None
    name: str | None = None
    part: str | None = None

    def within(self, namespace: str | None) -> "Address":
        return self._replace(namespace=namespace)

    def at(self, key: Key, part: str | None = None) -> "Address":
        return self._replace(namespace=key.namespace, name=key.name, part=part)

    @property
    def path(self) -> str:
        scope = ("namespaces", self.namespace) if self.namespace else ()
        steps = (*scope, self.plural, self.name, self.part)
        return "/".join((self.api, *(quote(step, safe="") for step in steps if step)))

    @property
    def resource(self) -> str:
        """As RBAC names it."""
        return f"{self.plural}/{self.part}" if self.part else self.plural


PODS = Address("/api/v1", "pods")
EVENTS = Address("/api/v1", "events")
SECRETS = Address("/api/v1", "secrets")
CONFIG_MAPS = Address("/api/v1", "configmaps")
NAMESPACES = Address("/api/v1", "namespaces")
LEASES = Address("/apis/coordination.k8s.io/v1", "leases")


def address_of(kind: type[Resource]) -> Address:
    return Address(f"/apis/{API_VERSION}", kind.plural)


class Owner(Value, frozen=True):
    api_version: str
    kind: str
    name: str
    uid: str


class ObjectMeta(Value, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    owner_references: tuple[Owner, ...] = ()
    finalizers: tuple[str, ...] = ()
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    deletion_grace_period_seconds: int | None = None


class Object(Value, frozen=True, kw_only=True):
    metadata: ObjectMeta

    @property
    def key(self) -> Key:
        return Key(self.metadata.namespace, self.metadata.name)

    @property
    def uid(self) -> str:
        return self.metadata.uid

    @property
    def version(self) -> int:
        """Orders the writes to one kind. That holds for all but aggregated APIs."""
        return int(self.metadata.resource_version)

    @property
    def terminating(self) -> bool:
        return self.metadata.deletion_timestamp is not None


class Custom(Object, frozen=True, kw_only=True):
    """A resource as it is stored, which need not be valid."""

    spec: dict[str, Any] = field(default_factory=dict)
    status: dict[str, Any] = field(default_factory=dict)


def selector_for(labels: dict[str, str | None]) -> str:
    """None asks only that the label is there."""
    return ",".join(name if value is None else f"{name}={value}" for name, value in labels.items())
