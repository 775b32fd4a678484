"""Registry credentials from Docker's `config.json`. No error quotes a part of it."""

import base64

import msgspec

from hotseat.model.errors import InvalidInput
from hotseat.wire.agent_calls import Login

_NOT_A_CONFIG = (
    "the registry credentials are not a Docker config; "
    'write {"auths": {"HOST": {"username": "...", "password": "..."}}}'
)


class _Entry(msgspec.Struct):
    auth: str | None = None
    username: str | None = None
    password: str | None = None
    identitytoken: str | None = None
    registrytoken: str | None = None


class _Config(msgspec.Struct, rename="camel"):
    auths: dict[str, _Entry] | None = None
    creds_store: str | None = None
    cred_helpers: dict[str, str] | None = None


def login_for(config: bytes | None, host: str) -> Login | None:
    """What the file holds for exactly this host and port. Raises InvalidInput."""
    if config is None:
        return None
    try:
        entries = msgspec.json.decode(config, type=_Config).auths or {}
        for address, entry in entries.items():
            if _host_of(address) == _host_of(host) and (login := _login(entry)) != Login():
                return login
    except ValueError:
        raise InvalidInput(_NOT_A_CONFIG) from None
    return None


def helper_for(config: bytes | None, host: str) -> tuple[str, str] | None:
    """The helper that has this host's credentials, and their address. Raises InvalidInput."""
    try:
        parsed = msgspec.json.decode(config or b"{}", type=_Config)
    except ValueError:
        raise InvalidInput(_NOT_A_CONFIG) from None
    for address, helper in (parsed.cred_helpers or {}).items():
        if _host_of(address) == _host_of(host):
            return (helper, address) if helper else None
    known = (address for address in parsed.auths or {} if _host_of(address) == _host_of(host))
    return (parsed.creds_store, next(known, _host_of(host))) if parsed.creds_store else None


def _host_of(address: str) -> str:
    scheme, _, rest = address.lower().rpartition("://")
    host = rest.partition("/")[0].removesuffix(":443")
    return f"{host}:80" if scheme == "http" and ":" not in host.rpartition("]")[2] else host


def _login(entry: _Entry) -> Login:
    username, password = entry.username or "", entry.password or ""
    if entry.auth:
        username, password = base64.b64decode(entry.auth).decode().split(":", 1)
    return Login(
        username=username,
        password=password,
        identity_token=entry.identitytoken or "",
        registry_token=entry.registrytoken or "",
    )
