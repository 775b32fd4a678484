"""All kinds of resource, and what holds for each of them."""

from typing import Any

from hotseat.model.declared import (
    API_VERSION,
    Condition,
    Metadata,
)
from hotseat.model.functions import Function
from hotseat.model.groups import Group
from hotseat.model.hibernations import (
    Hibernation,
)
from hotseat.model.pools import Pool
from hotseat.model.values import without_defaults

# The annotation that `up` writes. Applying a manifest without it does not remove it.
SOURCE_FILE = "hotseat.dev/source-file"

# Holds a deleted resource until the controller has done what its deletion asks for.
FINALIZER = "hotseat.dev/cleanup"


Resource = Pool | Function | Hibernation | Group
# Each may name one of an earlier kind.
KINDS: tuple[type[Pool], type[Function], type[Hibernation], type[Group]] = (
    Pool,
    Function,
    Hibernation,
    Group,
)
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


def ready_condition(resource: Resource) -> Condition | None:
    """What the status says of the spec as it stands; None until the controller has seen that."""
    if resource.status.observed_generation != resource.metadata.generation:
        return None
    return next((c for c in resource.status.conditions if c.type == "Ready"), None)
