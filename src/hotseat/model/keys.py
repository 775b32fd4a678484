"""The identities of things."""

import hashlib
import re
from typing import NamedTuple

from hotseat.model.errors import InvalidInput
from hotseat.model.text import quoted

DEFAULT_NAMESPACE = "default"
DEFAULT_TENANT = "default"
MAX_TENANT_BYTES = 253
# No dots: `NAME.NAMESPACE` must split in one way only.
NAME_PATTERN = r"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$"

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class Key(NamedTuple):
    """A pool, a function or an instance."""

    namespace: str
    name: str

    def __str__(self) -> str:
        return self.name if self.namespace == DEFAULT_NAMESPACE else f"{self.name}.{self.namespace}"


class SeatKey(NamedTuple):
    """One tenant of one function."""

    function: Key
    tenant: str

    def digest(self) -> str:
        """Stands for the seat wherever a tenant's own text may not go: paths, labels, metrics."""
        text = "\0".join((*self.function, self.tenant))
        return hashlib.sha256(text.encode()).hexdigest()[:32]


def parse_key(text: str, namespace: str | None) -> Key:
    """`NAME.NAMESPACE`, or a `NAME` in this namespace. Raises InvalidInput."""
    name, dot, named = text.partition(".")
    key = Key(named if dot else namespace or DEFAULT_NAMESPACE, name)
    for part in key:
        if not re.fullmatch(NAME_PATTERN, part):
            raise InvalidInput(f"{quoted(part)} is not a name; a name has only a-z, 0-9 and -")
    return key


def parse_tenant(raw: bytes) -> str:
    """The tenant that these bytes spell, or ValueError saying why they spell none."""
    if not 1 <= len(raw) <= MAX_TENANT_BYTES:
        raise ValueError(f"a tenant has 1 to {MAX_TENANT_BYTES} bytes, and this has {len(raw)}")
    try:
        tenant = raw.decode()
    except UnicodeDecodeError:
        raise ValueError("a tenant is UTF-8 text, and this is not") from None
    if _CONTROL.search(tenant):
        raise ValueError("a tenant has no control characters")
    # A header cannot carry them, so the instance would be told another tenant's name.
    if tenant.strip(" ") != tenant:
        raise ValueError("a tenant does not begin or end with a space")
    return tenant
