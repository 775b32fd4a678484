"""Which fork parent starts an instance, and what it is told."""

import asyncio
from collections.abc import Collection

from hotseat.backends.local.jail.jails import Jails
from hotseat.backends.local.launcher import Launcher
from hotseat.backends.local.logs import Logs
from hotseat.backends.local.state_folder import StateFolder
from hotseat.model.errors import StartFailed
from hotseat.model.instances import Instance
from hotseat.model.keys import Key
from hotseat.model.pools import Isolation, PoolSpec, PoolVersion
from hotseat.wire.control import InstanceFolder, Launch


class Launchers:
    def __init__(self, state: StateFolder, logs: Logs) -> None:
        self._logs = logs
        self._launchers: dict[Key, dict[str, Launcher]] = {}
        self._jails = Jails(state, logs.unclaimed_path(Key("hotseat", "wardens.parent")))

    async def prepare(
        self, instance: Instance, version: PoolVersion, folder: InstanceFolder
    ) -> tuple[Launcher, Launch]:
        """Raises StartFailed or OSError."""
        if version.spec.runtime.starts_warm and not version.spec.command:
            raise StartFailed(
                "its pool has no command", "an image runs only on Kubernetes; add spec.command"
            )
        launch = self._describe(instance, version.spec, folder)
        if version.spec.isolation is Isolation.BUBBLEWRAP:
            return await self._jails.prepare(instance.pool, version, launch)
        if version.spec.memory_snapshots:
            raise StartFailed(
                "its pool has memorySnapshots without isolation",
                "on one machine CRIU runs only inside bubblewrap; set isolation: bubblewrap",
            )
        return self._launcher(instance.pool, version), launch

    async def prune(self, pool: Key, keep: Collection[str]) -> None:
        self._jails.prune(pool, keep)
        launchers = self._launchers.get(pool, {})
        unwanted = [launchers.pop(revision) for revision in launchers.keys() - set(keep)]
        if not launchers:
            self._launchers.pop(pool, None)
        await asyncio.gather(*(launcher.close() for launcher in unwanted))

    async def close(self) -> None:
        """Let go. The instances keep running."""
        pruning = (self.prune(pool, ()) for pool in list(self._launchers))
        await asyncio.gather(self._jails.close(), *pruning)

    def _launcher(self, pool: Key, version: PoolVersion) -> Launcher:
        launchers = self._launchers.setdefault(pool, {})
        launcher = launchers.get(version.revision)
        if launcher is None or not launcher.alive:
            log = self._logs.unclaimed_path(Key(pool.namespace, f"{pool.name}.{version.revision}"))
            launcher = launchers[version.revision] = Launcher(version.spec, log)
        return launcher

    def _describe(self, instance: Instance, spec: PoolSpec, folder: InstanceFolder) -> Launch:
        starts_now = spec.runtime.starts_warm
        return Launch(
            folder=folder.root,
            log=str(self._logs.path(instance)),
            host=instance.host,
            port=instance.port,
            env={
                **({} if starts_now else {"HOME": folder.workspace}),
                **spec.env,
                "PORT": str(instance.port),
                "HOTSEAT_CODE": folder.code,
                "HOTSEAT_WORKSPACE": folder.workspace,
            },
            command=list(spec.command),
            cwd=(spec.working_dir or folder.root) if starts_now else folder.workspace,
        )
