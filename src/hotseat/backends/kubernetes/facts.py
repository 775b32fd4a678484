"""Facts of the installation, in one ConfigMap that the controllers make themselves."""

import msgspec

from hotseat.backends.kubernetes import patches
from hotseat.backends.kubernetes.client import Client, Refused
from hotseat.backends.kubernetes.objects import CONFIG_MAPS, MANAGED_BY, Object
from hotseat.backends.kubernetes.rate_limit import Urgency
from hotseat.backends.protocols import Conflict
from hotseat.model.errors import HotseatError
from hotseat.model.keys import Key

NAME = "hotseat-facts"

# One entry for all, as an entry's key could not hold every name.
_ENTRY = "facts.json"
_MAX_WRITES = 10


class _ConfigMap(Object, frozen=True, kw_only=True):
    data: dict[str, str] = msgspec.field(default_factory=dict)


class Facts:
    def __init__(self, client: Client, namespace: str) -> None:
        self._client = client
        self._address = CONFIG_MAPS.at(Key(namespace, NAME))

    async def recall(self, name: str) -> str | None:
        stored = await self._read()
        return self._facts_in(stored).get(name) if stored else None

    async def remember(self, name: str, value: str, replacing: str | None) -> None:
        for _ in range(_MAX_WRITES):
            stored = await self._read() or await self._create()
            facts = self._facts_in(stored)
            if facts.get(name) != replacing:
                break
            entry = msgspec.json.encode(facts | {name: value}).decode()
            patch = patches.if_unchanged(stored, {"/data": stored.data | {_ENTRY: entry}})
            try:
                await self._client.call("patch", self._address, patch, urgency=Urgency.CALLER)
                return
            except Refused as error:
                if error.code not in (404, 409):
                    raise
        raise Conflict(f'the fact "{name}" has changed since it was read')

    async def _read(self) -> _ConfigMap | None:
        answer = await self._client.find(self._address, Urgency.CALLER)
        return None if answer is None else msgspec.json.decode(answer, type=_ConfigMap)

    async def _create(self) -> _ConfigMap:
        """By an apply, which a role can allow for one name only. It leaves a rival's data alone."""
        metadata = {"name": NAME, "labels": MANAGED_BY}
        body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}
        answer = await self._client.call("apply", self._address, body, urgency=Urgency.CALLER)
        return msgspec.json.decode(answer, type=_ConfigMap)

    def _facts_in(self, stored: _ConfigMap) -> dict[str, str]:
        try:
            return msgspec.json.decode(stored.data.get(_ENTRY, "{}"), type=dict[str, str])
        except msgspec.DecodeError as error:
            raise HotseatError(
                f'{_ENTRY} in the ConfigMap "{stored.key}" cannot be read: {error}; restore it'
            ) from None
