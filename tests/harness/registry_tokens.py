"""A registry that takes only bearer tokens, and the service that issues them."""

import base64
import contextlib
import json
import time
from urllib.parse import parse_qs, urlsplit

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature

from harness.registry import PASSWORD, USER, Registry, self_signed
from harness.registry_relay import Reply, relay


class TokenService:
    """Signs what the registry verifies: a JWT for the scopes that were asked for."""

    def __init__(self):
        self.key, self.certificate = self_signed()

    def __call__(self, call):
        asked = parse_qs(call.body.decode() or urlsplit(call.target).query)
        basic = "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        if call.headers.get("Authorization") != basic and asked.get("refresh_token") != ["mine"]:
            return Reply(401)
        scopes = [scope.split(":") for scope in " ".join(asked["scope"]).split()]
        claims = {
            "iss": "tests",
            "aud": asked["service"][0],
            "exp": int(time.time()) + 600,
            "access": [{"type": t, "name": n, "actions": a.split(",")} for t, n, a in scopes],
        }
        chain = base64.b64encode(self.certificate.public_bytes(serialization.Encoding.DER))
        header = {"typ": "JWT", "alg": "ES256", "x5c": [chain.decode()]}
        signed = b".".join(_unpadded(json.dumps(part).encode()) for part in (header, claims))
        numbers = decode_dss_signature(self.key.sign(signed, ec.ECDSA(hashes.SHA256())))
        token = signed + b"." + _unpadded(b"".join(number.to_bytes(32) for number in numbers))
        field = "access_token" if call.method == "POST" else "token"
        return Reply(200, body=json.dumps({field: token.decode()}).encode())


def _unpadded(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=")


@contextlib.contextmanager
def token_registry(folder):
    """Gives the registry, and the relay that plays its token service."""
    service = TokenService()
    (bundle := folder / "bundle").write_bytes(
        service.certificate.public_bytes(serialization.Encoding.PEM)
    )
    with relay(fault=service) as tokens:
        auth = {
            "realm": f"http://{tokens.host}/token",
            "service": "a registry",
            "issuer": "tests",
            "rootcertbundle": str(bundle),
        }
        with Registry(folder, auth={"token": auth}) as registry:
            yield registry, tokens
