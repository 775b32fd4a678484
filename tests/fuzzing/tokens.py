"""A token for a router or an agent. Nothing opens anything but what was signed, for its purpose."""

from datetime import UTC, datetime
from unittest import mock

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from hotseat.model.keys import Key, SeatKey
from hotseat.wire import tokens
from hotseat.wire.passes import GroupPass, Issuer, Reader, SeatPass

WORDS = [b"v4.public.", b"v4.local.", b"v2.public.", b"v3.", b".", b"=", b".e30", b"\xff", b"\n"]

_SIGNER, _OTHER = (
    tokens.Signer(tokens.private_pem_of(Ed25519PrivateKey.from_private_bytes(bytes([n]) * 32)))
    for n in (1, 2)
)
_SEAT = SeatKey(Key("default", "f"), "acme")
_PASSES = (SeatPass(_SEAT, 2e9), SeatPass(_SEAT, 2e9, 3000), GroupPass(_SEAT.function, "uid"))
_AUDIENCE = tokens.Audience("default", "pod", "uid")
_AT = datetime(2025, 1, 1, tzinfo=UTC)
_READER = Reader([_OTHER.public_pem, _SIGNER.public_pem])
_VERIFIER = tokens.Verifier(_SIGNER.public_pem, _AUDIENCE)


def seeds():
    yield from (Issuer(lambda: _SIGNER).issue(what).encode() for what in _PASSES)
    yield _SIGNER.sign("assign", _AUDIENCE, _SEAT, b"body", _AT).encode()


def run(data):
    found = _READER.read(data)
    assert found is None or found in _PASSES
    try:
        with mock.patch.object(tokens, "now", return_value=_AT):
            grant = _VERIFIER.verify(data, "assign")
    except tokens.BadToken:
        return found is not None
    assert found is None
    grant.check_seat(_SEAT)
    grant.check_body(b"body")
    return True
