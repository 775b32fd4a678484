"""The token of an assign call: PASETO, v2.public."""

from datetime import timedelta

import msgspec
import pyseto
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from hotseat.model.errors import InvalidInput
from hotseat.model.values import now
from hotseat.wire.tokens import Audience, Signer, private_pem_of, read_private_pem

LIFETIME = timedelta(days=7)

# No instance has an empty name, so none is ever given this secret.
_OWN_SECRET = Audience("", "", "skipper")


class SkipperKey:
    def __init__(self, key: Ed25519PrivateKey) -> None:
        self._key = pyseto.Key.from_asymmetric_key_params(2, d=key.private_bytes_raw())
        form = serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
        self.public_pem = key.public_key().public_bytes(*form).decode()
        self.private_pem = private_pem_of(key)

    @classmethod
    def given(cls, private_pem: bytes) -> "SkipperKey":
        if (key := read_private_pem(private_pem)) is None:
            raise InvalidInput(
                "--skipper-key is not an unencrypted Ed25519 private key in PEM; "
                "give the one that Skipper has as --paseto-private-key"
            )
        return cls(key)

    @classmethod
    def derived(cls, signer: Signer) -> "SkipperKey":
        """A key of its own, which every controller of an installation works out alike."""
        return cls(Ed25519PrivateKey.from_private_bytes(signer.secret_for(_OWN_SECRET)))

    def token(self, tenant: str) -> str:
        issued = now().replace(microsecond=0)
        claims = {"sub": tenant, "iat": issued, "nbf": issued, "exp": issued + LIFETIME}
        return pyseto.encode(self._key, msgspec.json.encode(claims)).decode()
