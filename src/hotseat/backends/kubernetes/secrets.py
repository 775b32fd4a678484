"""Secrets and config maps, read when they are needed and never kept."""

import re
from collections.abc import Sequence

import msgspec

from hotseat.backends.kubernetes.client import Client, Refused
from hotseat.backends.kubernetes.objects import CONFIG_MAPS, SECRETS
from hotseat.backends.kubernetes.rate_limit import Urgency
from hotseat.model.errors import StartFailed
from hotseat.model.functions import EnvSource
from hotseat.model.keys import Key
from hotseat.model.mounts import as_variables
from hotseat.model.text import quoted

REGISTRY_SECRET = "hotseat-registry"

_NAME = re.compile(r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?")


class _Secret(msgspec.Struct):
    data: dict[str, bytes | None] = {}


class _ConfigMap(msgspec.Struct, rename="camel"):
    data: dict[str, str] = {}
    binary_data: dict[str, bytes | None] = {}


async def read_env(client: Client, namespace: str, sources: Sequence[EnvSource]) -> dict[str, str]:
    """A later source wins. No error quotes a value."""
    env: dict[str, str] = {}
    for source in sources:
        named = source.secret or source.config_map
        if not named:
            what = "file" if source.file else "inherit"
            raise _unreadable(f"{what} exists only on one machine; use secret")
        title = f"{'secret' if source.secret else 'config map'} {quoted(named)}"
        if not _NAME.fullmatch(named):
            kind = "Secret" if source.secret else "ConfigMap"
            raise _unreadable(f'{title} is not a name; name a {kind} in namespace "{namespace}"')
        if source.secret == REGISTRY_SECRET:
            raise _unreadable(f"{title} holds registry credentials, which no instance is given")
        try:
            data = await _read(client, Key(namespace, named), secret=bool(source.secret))
        except Refused as error:
            if error.transient:
                raise
            raise _unreadable(f"{title}: {error.message}") from None
        if data is None:
            raise _unreadable(f'there is no {title} in namespace "{namespace}"; create it')
        if source.mount_path:
            env |= as_variables(source.mount_path, data)
            continue
        for name, value in data.items():
            try:
                env[name] = value.decode()
            except UnicodeDecodeError:
                raise _unreadable(f"{name} in {title} is not UTF-8; store it as base64") from None
            if "\0" in env[name]:
                raise _unreadable(f"{name} in {title} holds a NUL; store it as base64")
    return env


async def docker_config(client: Client, namespace: str) -> bytes | None:
    data = await _read(client, Key(namespace, REGISTRY_SECRET))
    if data is None:
        return None
    if config := data.get(".dockerconfigjson") or data.get("config.json"):
        return config
    cure = 'make it with "kubectl create secret docker-registry"'
    detail = f'secret "{REGISTRY_SECRET}" has no key .dockerconfigjson; {cure}'
    raise StartFailed("its namespace's registry credentials cannot be read", detail)


async def _read(client: Client, key: Key, *, secret: bool = True) -> dict[str, bytes] | None:
    address = SECRETS if secret else CONFIG_MAPS
    answer = await client.find(address.at(key), Urgency.CALLER)
    if answer is None:
        return None
    if secret:
        data = msgspec.json.decode(answer, type=_Secret).data
    else:
        found = msgspec.json.decode(answer, type=_ConfigMap)
        data = found.binary_data | {name: text.encode() for name, text in found.data.items()}
    return {name: value or b"" for name, value in data.items()}


def _unreadable(detail: str) -> StartFailed:
    return StartFailed("its envFrom cannot be read", detail)
