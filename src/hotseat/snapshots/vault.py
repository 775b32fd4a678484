"""An installation's snapshot store, opened when it is first needed and known by its marker."""

import asyncio
import importlib
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from msgspec.structs import replace

from hotseat.model.errors import HotseatError, is_transient
from hotseat.model.keys import SeatKey
from hotseat.reconcile.tasks import Tasks
from hotseat.snapshots.docker_config import helper_for, login_for
from hotseat.snapshots.history import History
from hotseat.snapshots.registry_url import parse_store
from hotseat.snapshots.stores.protocol import BackendAway, SnapshotStore, SnapshotUnavailable
from hotseat.wire.agent_calls import Login, RegistryAccess, StoreAccess

MARKER_FACT = "snapshot-store"

_FIRST_COLLECTION_SECONDS = 600
_COLLECTION_SECONDS = 6 * 3600
_LOGIN_SECONDS = 5
_NO_REGISTRY = (
    "this installation has no registry to keep snapshots in; "
    "set registry.url in the chart, or --registry on the controllers"
)

log = logging.getLogger(__name__)


class Facts(Protocol):
    async def recall(self, name: str) -> str | None: ...

    async def remember(self, name: str, value: str, *, replacing: str | None) -> None: ...


@dataclass(frozen=True)
class RegistrySite:
    """`--registry` and its options. Making one raises InvalidInput."""

    url: str
    docker_config: bytes | None = field(default=None, repr=False)
    ca: bytes | None = None
    run_helpers: bool = False

    def __post_init__(self) -> None:
        self.access()

    def access(self) -> StoreAccess:
        return parse_store(self.url, self.docker_config, self.ca)

    async def access_to(self, host: str) -> RegistryAccess:
        """What these options say of any registry. Raises HotseatError."""
        access = self.access().registry
        if host != access.host:
            access = RegistryAccess(
                host=host, login=login_for(self.docker_config, host), ca=access.ca
            )
        if self.run_helpers and (helper := helper_for(self.docker_config, host)):
            from hotseat.snapshots.credential_helper import CredentialHelper

            return replace(access, login=await CredentialHelper(*helper).login() or access.login)
        return access


class Vault:
    """Every call may raise SnapshotUnavailable.

    While `forsaken` is the recorded marker, the store at `site` is adopted in its place.
    `docker_config_of(namespace)` gives a namespace's own registry credentials, if any.
    """

    def __init__(
        self,
        facts: Facts,
        site: Path | RegistrySite | None,
        *,
        forsaken: str | None = None,
        docker_config_of: Callable[[str], Awaitable[bytes | None]] | None = None,
    ) -> None:
        self._facts = facts
        self._site = site
        self._forsaken = forsaken
        self._docker_config_of = docker_config_of
        self._marker: str | None = None
        self._shared: SnapshotStore | None = None
        self._of_namespace: dict[str, SnapshotStore] = {}
        # Each with the time until which it is believed.
        self._logins: dict[str, tuple[Login | None, float]] = {}
        self._tasks = Tasks()

    async def store(self, namespace: str) -> SnapshotStore:
        shared = self._shared or await self._open()
        store = self._own_store(namespace) if await self._login(namespace) else shared
        if self._marker is None:
            self._marker = await self._settle_marker(shared, store)
        store.expect(self._marker)
        return store

    async def history(self, seat: SeatKey) -> History:
        return History(await self.store(seat.function.namespace), seat)

    async def access(self, namespace: str) -> StoreAccess:
        """What a pod's agent needs to open the store. It holds credentials."""
        await self.store(namespace)
        assert isinstance(self._site, RegistrySite)
        access = self._site.access()
        login = await self._login(namespace) or access.registry.login
        return replace(access, registry=replace(access.registry, login=login), marker=self._marker)

    async def in_use(self) -> bool:
        """Whether this installation has ever opened a store."""
        return self._marker is not None or await self._recorded() is not None

    async def close(self) -> None:
        await self._tasks.close()
        for store in filter(None, [self._shared, *self._of_namespace.values()]):
            await store.close()

    async def _open(self) -> SnapshotStore:
        if self._site is None:
            raise SnapshotUnavailable(_NO_REGISTRY)
        kind = "folder" if isinstance(self._site, Path) else "registry"
        await asyncio.to_thread(importlib.import_module, f"hotseat.snapshots.stores.{kind}")
        if self._shared is None:
            self._shared = _store_at(self._site)
            self._tasks.start(self._collect_garbage(self._shared))
        return self._shared

    def _own_store(self, namespace: str) -> SnapshotStore:
        from hotseat.snapshots.stores.registry import RegistryStore

        async def login() -> Login | None:
            return self._logins[namespace][0]

        if namespace not in self._of_namespace:
            assert isinstance(self._site, RegistrySite)
            self._of_namespace[namespace] = RegistryStore(self._site.access(), logins=login)
        return self._of_namespace[namespace]

    async def _login(self, namespace: str) -> Login | None:
        if self._docker_config_of is None or not isinstance(self._site, RegistrySite):
            return None
        login, until = self._logins.get(namespace, (None, 0))
        if time.monotonic() >= until:
            try:
                config = await self._docker_config_of(namespace)
                login = login_for(config, self._site.access().registry.host)
            except HotseatError as error:
                failure = _unavailable(" ".join(str(error).splitlines()), error)
                # The last known ones keep saves going while the API server is down.
                if not (isinstance(failure, BackendAway) and namespace in self._logins):
                    raise failure from None
            self._logins[namespace] = login, time.monotonic() + _LOGIN_SECONDS
        return login

    async def _settle_marker(self, shared: SnapshotStore, own: SnapshotStore) -> str:
        recorded = await self._recorded()
        if recorded is not None and recorded != self._forsaken:
            return recorded
        try:
            shown = await shared.create_marker()
        except SnapshotUnavailable:
            if own is shared:
                raise
            shown = await own.create_marker()
        if shown == recorded:
            return shown
        try:
            await self._facts.remember(MARKER_FACT, shown, replacing=recorded)
        except HotseatError as error:
            if (rivals := await self._recorded()) is None or rivals == recorded:
                raise SnapshotUnavailable(
                    f"the store's marker cannot be recorded: {error}"
                ) from None
            return rivals
        if recorded is not None:
            log.warning("%s is adopted; a seat with no snapshot there starts empty", shared.name)
        return shown

    async def _recorded(self) -> str | None:
        try:
            return await self._facts.recall(MARKER_FACT)
        except HotseatError as error:
            raise _unavailable(f"the store's marker cannot be recalled: {error}", error) from None

    async def _collect_garbage(self, store: SnapshotStore) -> None:
        await asyncio.sleep(_FIRST_COLLECTION_SECONDS)
        while True:
            try:
                await store.collect_garbage()
            except HotseatError as error:
                log.warning("unused snapshot data was not removed: %s", error)
            await asyncio.sleep(_COLLECTION_SECONDS)


def _unavailable(message: str, cause: HotseatError) -> SnapshotUnavailable:
    return (BackendAway if is_transient(cause) else SnapshotUnavailable)(message)


def _store_at(site: Path | RegistrySite) -> SnapshotStore:
    if isinstance(site, Path):
        from hotseat.snapshots.stores.folder import FolderStore

        return FolderStore(site)
    from hotseat.snapshots.stores.registry import RegistryStore

    try:
        return RegistryStore.at(site.url, site.docker_config, site.ca, run_helpers=site.run_helpers)
    except HotseatError as error:
        raise SnapshotUnavailable(str(error)) from None
