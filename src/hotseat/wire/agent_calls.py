"""What a controller sends to a pod's agent, and what comes back.

`POST /assign` takes an `Order`, with a token as its bearer. It answers 200 once the app serves,
`START_FAILED` with a `Failure` when the function is at fault, and any other status with a
`Failure` when only this pod is. Pods outlive an upgrade, so fields are only ever added.
"""

from hotseat.model.declared import Value
from hotseat.model.functions import Program
from hotseat.model.instances import Instance

ASSIGN = "assign"
START_FAILED = 422
MAX_ORDER_BYTES = 16 * 1024 * 1024
MAX_DETAIL_CHARACTERS = 4000


class Login(Value, frozen=True, kw_only=True):
    """A user and password, a token to trade for others, or one to present as it is."""

    username: str = ""
    password: str = ""
    identity_token: str = ""
    registry_token: str = ""

    def __repr__(self) -> str:
        return f"Login({self.username!r})"


class RegistryAccess(Value, frozen=True, kw_only=True):
    """How to reach one registry. `ca` is PEM, trusted besides the system's authorities."""

    host: str
    plain_http: bool = False
    login: Login | None = None
    ca: str | None = None


class StoreAccess(Value, frozen=True, kw_only=True):
    """The snapshots under `prefix` in a registry, which must show `marker`."""

    registry: RegistryAccess
    prefix: str = ""
    marker: str | None = None


class Order(Value, frozen=True, kw_only=True):
    """With `repeats`, it only asks for the answer to the order whose body has that SHA-256."""

    instance: Instance
    program: Program
    env: dict[str, str]
    registry: RegistryAccess | None = None
    repeats: str | None = None


class Failure(Value, frozen=True, kw_only=True):
    summary: str
    detail: str = ""
    kind: str = ""
