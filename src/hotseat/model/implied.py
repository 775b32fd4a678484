"""Resources that follow from something else, and are never stored.

Every controller works them out for itself, status included. The instances of an implied pool are
made by somebody else, and have no agent.
"""

from datetime import datetime

from hotseat.model.declared import AnyResource, Metadata
from hotseat.model.keys import Key

IMPLIED_BY = "hotseat.dev/implied-by"

# Only a store sets a uid, so no manifest can pass for one of these.
_UID_PREFIX = "implied:"


def is_implied(resource: AnyResource) -> bool:
    return resource.metadata.uid.startswith(_UID_PREFIX)


def implied_metadata(key: Key, by: str, created_at: datetime | None) -> Metadata:
    return Metadata(
        name=key.name,
        namespace=key.namespace,
        annotations={IMPLIED_BY: by},
        uid=f"{_UID_PREFIX}{key.namespace}/{key.name}",
        generation=1,
        creation_timestamp=created_at,
    )
