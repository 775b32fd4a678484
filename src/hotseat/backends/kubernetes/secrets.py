"""Secrets, read when they are needed and never kept."""

import re
from collections.abc import Sequence

import msgspec

from hotseat.backends.kubernetes.client import Client, Refused
from hotseat.backends.kubernetes.objects import SECRETS
from hotseat.backends.kubernetes.rate_limit import Urgency
from hotseat.model.errors import StartFailed
from hotseat.model.keys import Key
from hotseat.model.resources import EnvSource
from hotseat.model.text import quoted

REGISTRY_SECRET = "hotseat-registry"

_NAME = re.compile(r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?")


class _Secret(msgspec.Struct):
    data: dict[str, bytes | None] = {}


async def read_env(client: Client, namespace: str, sources: Sequence[EnvSource]) -> dict[str, str]:
    """A later source wins. No error quotes a value."""
    env = {}
    for source in sources:
        if not source.secret:
            what = "file" if source.file else "inherit"
            raise _unreadable(f"{what} exists only on one machine; use secret")
        title = f"secret {quoted(source.secret)}"
        if not _NAME.fullmatch(source.secret):
            raise _unreadable(f'{title} is not a name; name a Secret in namespace "{namespace}"')
        if source.secret == REGISTRY_SECRET:
            raise _unreadable(f"{title} holds registry credentials, which no instance is given")
        try:
            data = await _read(client, Key(namespace, source.secret))
        except Refused as error:
            if error.transient:
                raise
            raise _unreadable(f"{title}: {error.message}") from None
        if data is None:
            raise _unreadable(f'there is no {title} in namespace "{namespace}"; create it')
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


async def _read(client: Client, key: Key) -> dict[str, bytes] | None:
    try:
        answer = await client.call("get", SECRETS.at(key), urgency=Urgency.CALLER)
    except Refused as error:
        if error.code == 404:
            return None
        raise
    data = msgspec.json.decode(answer, type=_Secret).data
    return {name: value or b"" for name, value in data.items()}


def _unreadable(detail: str) -> StartFailed:
    return StartFailed("its envFrom cannot be read", detail)
