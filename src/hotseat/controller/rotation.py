"""Following the file of signing keys. A new key signs only once every router trusts it."""

import asyncio
import contextlib
import logging
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable

from hotseat.controller.mesh import Mesh
from hotseat.controller.world import World
from hotseat.model.errors import HotseatError
from hotseat.model.instances import Instance
from hotseat.model.pools import Runtime
from hotseat.model.reports import KeyReport, KeyState
from hotseat.reconcile.tasks import Tasks
from hotseat.wire.keyring import Keyring

# The kubelet swaps a Secret's folder, and tells nobody.
_LOOK_SECONDS = 1

log = logging.getLogger(__name__)


class Rotation:
    """`announce` tells the other controllers which keys this one's routers trust.

    `skipper_source` names the key from which Skipper's was derived, if that can be lost.
    """

    def __init__(
        self,
        world: World,
        mesh: Mesh,
        keys: Keyring,
        announce: Callable[[tuple[str, ...]], Awaitable[None]] | None = None,
        skipper_source: str = "",
    ) -> None:
        self._world, self._mesh, self._keys = world, mesh, keys
        self._announce = announce
        self._skipper_source = skipper_source
        self._spread: tuple[str, ...] = ()
        self._complaint = ""
        self._looking = asyncio.Lock()
        self._tasks = Tasks()

    def start(self) -> None:
        self._tasks.start(self._keep_time())

    async def close(self) -> None:
        await self._tasks.close()

    async def report(self) -> list[KeyReport]:
        """Newest first, as of now. Retired keys follow for as long as instances rely on them."""
        await self._look()
        ids, signing = self._keys.ids, self._keys.current.id
        counts: Counter[str] = Counter()
        pools: defaultdict[str, set[str]] = defaultdict(set)
        for instance in self._world.instances.values():
            for key_id in self._relied_on_by(instance):
                counts[key_id] += 1
                pools[key_id].add(str(instance.pool))
        skips = any(pool.spec.runtime is Runtime.SKIPPER for pool in self._world.pools.values())

        def state(key_id: str) -> KeyState:
            if key_id == signing:
                return KeyState.SIGNING
            if key_id not in ids:
                return KeyState.RETIRED
            return KeyState.PENDING if ids.index(key_id) < ids.index(signing) else KeyState.TRUSTED

        return [
            KeyReport(
                id=key_id,
                state=state(key_id),
                missing_at=tuple(
                    name
                    for name, held in self._others().items()
                    if key_id in ids and key_id not in (held or ids[-1:])
                ),
                instances=counts[key_id],
                pools=tuple(sorted(pools[key_id])),
                skipper=skips and key_id == self._skipper_source,
            )
            for key_id in dict.fromkeys((*ids, *sorted(counts)))
        ]

    def _relied_on_by(self, instance: Instance) -> set[str]:
        """The key that its agent trusts, and the one that signed its group's URL."""
        oldest, found = self._keys.signers[-1].id, set()
        if instance.agent_port and not instance.ended:
            found.add(instance.key_id or oldest)
        if instance.claim and not instance.ended and self._world.roll.find(instance.claim.seat):
            found.add(instance.claim.key_id or oldest)
        return found

    def _others(self) -> dict[str, tuple[str, ...]]:
        shares = self._mesh.shares
        return {name: m.keys for name, m in sorted(shares.members.items()) if name != shares.me}

    async def _keep_time(self) -> None:
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            if self._keys.is_loaded:
                await self._look()

    async def _look(self) -> None:
        async with self._looking:
            keys, before = self._keys, self._keys.current.id
            self._reload()
            if keys.ids != self._spread:
                await self._tell_routers_and_peers()
            keys.agree(self._others().values())
            if keys.current.id != before:
                log.info("the key %s signs from now on", keys.current.id)

    def _reload(self) -> None:
        try:
            if self._keys.reload():
                log.info("the signing keys are now %s", ", ".join(self._keys.ids))
            self._complaint = ""
        except (OSError, HotseatError) as error:
            if str(error) != self._complaint:
                log.warning("the last signing keys stay in use: %s", error)
            self._complaint = str(error)

    async def _tell_routers_and_peers(self) -> None:
        routers, ids = self._mesh.routers, self._keys.ids
        if routers.token_keys:
            routers.token_keys = self._world.issuer.public_keys
            await routers.settle()
        with contextlib.suppress(HotseatError, TimeoutError):  # The next look tries again.
            if self._announce:
                await self._announce(ids)
            self._spread = ids
