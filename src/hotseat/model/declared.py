"""What every kind of resource is made of."""

from datetime import datetime
from typing import Annotated, Any, ClassVar

import msgspec
from msgspec import Meta

from hotseat.model.keys import DEFAULT_NAMESPACE, NAME_PATTERN, Key

API_VERSION = "hotseat.dev/v1"

Name = Annotated[str, Meta(pattern=NAME_PATTERN)]
Count = Annotated[int, Meta(ge=0, le=1_000_000)]
PositiveCount = Annotated[int, Meta(ge=1, le=1_000_000)]


def doc(text: str) -> Meta:
    return Meta(description=text)


class Value(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    """A frozen value whose JSON form has camel-case names."""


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


class AnyResource(Value, frozen=True, kw_only=True, tag_field="kind"):
    plural: ClassVar[str]

    api_version: str = API_VERSION
    metadata: Metadata

    @property
    def key(self) -> Key:
        return Key(self.metadata.namespace, self.metadata.name)

    @property
    def title(self) -> str:
        return f'{type(self).__name__} "{self.key}"'


# The default of a field that is another for a sandbox.
BY_RUNTIME: Any = msgspec.UNSET


# In the spec, because only a change there raises a generation on Kubernetes.
RestartedAt = Annotated[
    str | None, doc("Set by `hotseat restart`, and kept when a manifest leaves it out.")
]
