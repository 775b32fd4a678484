"""What a controller says to a pod's agent about a stateful seat's workspace.

Each call is `POST /ACTION` with a `Charge`, and a token for that action as its bearer. `RESTORE`
and `SAVE` answer 200 with a `Saved`. `REFRESH` only renews the store's credentials, which the agent
needs to save by itself as its pod stops. `RECALL` answers why the seat's memory is lost, or "".
Any other status comes with a `Failure` and its `kind`.

A tenant's code can end the agent and listen in its place. So the store is described under a key
that travels only with `RESTORE`, before any such code has run.
"""

import msgspec
import pyseto

from hotseat.model.declared import Value
from hotseat.model.keys import SeatKey
from hotseat.model.values import from_json, to_json
from hotseat.wire.agent_calls import StoreAccess
from hotseat.wire.tokens import BadToken

RESTORE = "restore"
SAVE = "save"
REFRESH = "refresh"
RECALL = "recall"


class Charge(Value, frozen=True, kw_only=True):
    seat: SeatKey
    epoch: int
    sealed_store: str
    max_bytes: int | None = None
    key: bytes | None = None
    memory: dict[str, str] | None = None

    def __repr__(self) -> str:
        return f"Charge({self.seat!r}, {self.epoch})"


def seal(store: StoreAccess, key: bytes) -> str:
    return pyseto.encode(pyseto.Key.new(4, "local", key), to_json(store)).decode()


def unseal(sealed: str, key: bytes) -> StoreAccess:
    """Raises BadToken."""
    try:
        payload = pyseto.decode(pyseto.Key.new(4, "local", key), sealed).payload
        assert isinstance(payload, bytes)
        return from_json(payload, StoreAccess)
    except (pyseto.PysetoError, ValueError, msgspec.MsgspecError):
        raise BadToken("the store is not described under this pod's key") from None
