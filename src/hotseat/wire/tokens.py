"""Tokens that let a controller make one call to one agent: PASETO, v4.public.

An agent shares its network with a tenant's code, so a token is worthless for any other call.
"""

import hashlib
import hmac
from datetime import datetime, timedelta
from typing import NamedTuple

import msgspec
import pyseto
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from hotseat.model.errors import HotseatError, InvalidInput
from hotseat.model.keys import SeatKey
from hotseat.model.values import now
from hotseat.wire.keyring import id_of

LIFETIME = timedelta(seconds=60)
CLOCK_SKEW = timedelta(seconds=30)

# Signed but not sent, so that nothing else made with the same key can pass for one of these.
_PURPOSE = b"hotseat.dev/agent"


class BadToken(HotseatError):
    """A token does not permit a call. The message says why."""


class Audience(NamedTuple):
    """One instance. Its name alone may be given out again."""

    namespace: str
    name: str
    uid: str

    def __str__(self) -> str:
        return "/".join(self)


class Grant(msgspec.Struct, frozen=True):
    """A token's claims. `sub` is the seat's digest, and `body` the request body's SHA-256."""

    action: str
    aud: str
    sub: str
    body: str
    nbf: datetime
    exp: datetime

    def check_body(self, body: bytes) -> None:
        if hashlib.sha256(body).hexdigest() != self.body:
            raise BadToken("the token is for another body")

    def check_seat(self, seat: SeatKey | None) -> None:
        if seat is None or seat.digest() != self.sub:
            raise BadToken("the token is for another seat")


def new_private_pem() -> bytes:
    return private_pem_of(Ed25519PrivateKey.generate())


def private_pem_of(key: Ed25519PrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def read_private_pem(pem: bytes) -> Ed25519PrivateKey | None:
    try:
        key = serialization.load_pem_private_key(pem, None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        return None
    return key if isinstance(key, Ed25519PrivateKey) else None


class Signer:
    def __init__(self, private_pem: bytes) -> None:
        if (key := read_private_pem(private_pem)) is None:
            raise InvalidInput(
                "the signing key is not an unencrypted Ed25519 key in PEM; "
                'make one with "openssl genpkey -algorithm ed25519"'
            )
        self._key = pyseto.Key.from_asymmetric_key_params(4, d=key.private_bytes_raw())
        self._root_secret = hmac.digest(key.private_bytes_raw(), _PURPOSE, "sha256")
        self.public_pem: str = (
            key.public_key()
            .public_bytes(
                serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
            )
            .decode()
        )
        self.id = id_of(self.public_pem)
        self.private_pem = private_pem_of(key)

    def secret_for(self, audience: Audience) -> bytes:
        """One instance's own key, which every controller can work out."""
        return hmac.digest(self._root_secret, str(audience).encode(), "sha256")

    def sign(
        self,
        action: str,
        audience: Audience,
        seat: SeatKey,
        body: bytes,
        at: datetime | None = None,
    ) -> str:
        at = at or now()
        digest = hashlib.sha256(body).hexdigest()
        grant = Grant(action, str(audience), seat.digest(), digest, at, at + LIFETIME)
        return self.seal(msgspec.json.encode(grant), _PURPOSE)

    def seal(self, payload: bytes, purpose: bytes) -> str:
        """A token that counts only for that purpose."""
        return pyseto.encode(self._key, payload, implicit_assertion=purpose).decode()


class Verifier:
    def __init__(self, public_pem: str, audience: Audience) -> None:
        try:
            self._key = pyseto.Key.new(4, "public", public_pem)
        except ValueError:
            raise InvalidInput("the public key is not an Ed25519 key in PEM") from None
        self._audience = str(audience)

    def verify(self, token: bytes, action: str) -> Grant:
        """Check all that needs no body; the grant checks the rest. Raises BadToken."""
        try:
            payload = pyseto.decode(self._key, token, implicit_assertion=_PURPOSE).payload
            assert isinstance(payload, bytes)
            grant = msgspec.json.decode(payload, type=Grant)
        except (pyseto.PysetoError, ValueError):
            raise BadToken("the token is missing, or not signed with this pod's key") from None
        if grant.action != action:
            raise BadToken("the token is for another action")
        if grant.aud != self._audience:
            raise BadToken("the token is for another instance")
        if now() > grant.exp + CLOCK_SKEW:
            raise BadToken("the token has expired; check the nodes' clocks")
        if now() < grant.nbf - CLOCK_SKEW:
            raise BadToken("the token is not valid yet; check the nodes' clocks")
        return grant
