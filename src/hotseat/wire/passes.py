"""Tokens that let a caller through a router: PASETO, v4.public. Routers get only the public key.

The libraries are imported at first use: an installation without tokens never loads them.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import msgspec

from hotseat.model.keys import Key, SeatKey
from hotseat.wire.keyring import Keyring

if TYPE_CHECKING:
    from hotseat.wire.tokens import Signer

# On a router, each is followed by a token, and then by the path that is meant.
PORT_PATH = "/_hotseat/port/"
GROUP_PATH = "/_hotseat/group/"

_PURPOSE = b"hotseat.dev/caller"
_MAX_TOKEN_BYTES = 4096


class SeatPass(msgspec.Struct, frozen=True, tag="seat", omit_defaults=True):
    """`exp` is in seconds since the epoch. With a `port`, it opens only that port of a sandbox."""

    seat: SeatKey
    exp: float
    port: int = 0


class GroupPass(msgspec.Struct, frozen=True, tag="group"):
    """Opens the seats of a group's members, for as long as that very group exists."""

    group: Key
    uid: str


Pass = SeatPass | GroupPass


class Issuer:
    def __init__(
        self,
        signer: "Callable[[], Signer]",
        trusted: "Callable[[], Sequence[Signer]] | None" = None,
    ) -> None:
        """By default only the key that signs is trusted."""
        self._signer = signer
        self._trusted = trusted or (lambda: [signer()])

    @classmethod
    def of(cls, keys: Keyring) -> "Issuer":
        return cls(lambda: keys.current, lambda: keys.signers)

    @property
    def key_id(self) -> str:
        return self._signer().id

    @property
    def public_keys(self) -> tuple[str, ...]:
        return tuple(signer.public_pem for signer in self._trusted())

    def issue(self, what: Pass) -> str:
        return self._signer().seal(msgspec.json.encode(what), _PURPOSE)


class Reader:
    def __init__(self, public_keys: Sequence[str]) -> None:
        import pyseto

        self._keys = [pyseto.Key.new(4, "public", pem) for pem in public_keys]

    def read(self, token: bytes) -> Pass | None:
        """None unless one of the keys signed it. It may have expired."""
        import pyseto

        if len(token) > _MAX_TOKEN_BYTES:
            return None
        try:
            payload = pyseto.decode(self._keys, token, implicit_assertion=_PURPOSE).payload
            assert isinstance(payload, bytes)
            found: Pass = msgspec.json.decode(payload, type=Pass)
        except (pyseto.PysetoError, ValueError):
            return None
        return found
