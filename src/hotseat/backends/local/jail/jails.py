"""The controller's side of jails. An isolated instance's process is its warden."""

import asyncio
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from hotseat.backends.local.launcher import Launcher
from hotseat.backends.local.state_folder import StateFolder
from hotseat.model.keys import Key
from hotseat.model.pools import PoolVersion
from hotseat.wire.control import Launch

if TYPE_CHECKING:  # An installation without isolation never loads it.
    from hotseat.backends.local.jail.blueprint import Blueprint


class Jails:
    def __init__(self, state: StateFolder, parent_log: Path) -> None:
        self._state = state
        self._parent_log = parent_log
        self._launcher: Launcher | None = None
        self._blueprints: dict[tuple[Key, str], Blueprint] = {}
        self._drawing = asyncio.Lock()

    async def prepare(
        self, pool: Key, version: PoolVersion, launch: Launch
    ) -> tuple[Launcher, Launch]:
        """What starts this instance in a jail. Raises StartFailed or OSError."""
        from hotseat.backends.local.jail.blueprint import draw

        self._parent()  # It starts meanwhile.
        async with self._drawing:
            if (blueprint := self._blueprints.get((pool, version.revision))) is None:
                blueprint = await asyncio.to_thread(draw, version.spec, self._state)
                self._blueprints[pool, version.revision] = blueprint
        return self._parent(), blueprint.build(launch, self._state.secrets_elsewhere)

    def prune(self, pool: Key, keep: Collection[str]) -> None:
        for owner, revision in list(self._blueprints):
            if owner == pool and revision not in keep:
                del self._blueprints[owner, revision]

    async def close(self) -> None:
        """Let go. The wardens keep running."""
        if self._launcher is not None:
            await self._launcher.close()

    def _parent(self) -> Launcher:
        if self._launcher is None or not self._launcher.alive:
            self._launcher = Launcher("hotseat.cli.warden_parent", self._parent_log)
        return self._launcher
