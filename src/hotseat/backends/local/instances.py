"""Instances as processes, recorded in SQLite so that the next controller can adopt them."""

import asyncio
import contextlib
import logging
import os
import random
import signal
import sqlite3
from collections.abc import AsyncIterator, Collection, Sequence
from pathlib import Path

from msgspec.structs import replace

from hotseat.backends.local import processes
from hotseat.backends.local.database import DiskFault
from hotseat.backends.local.env_sources import read_env
from hotseat.backends.local.families import Family
from hotseat.backends.local.gates import Gates
from hotseat.backends.local.jail import cgroups
from hotseat.backends.local.launcher import ExitStatus
from hotseat.backends.local.launchers import Launchers
from hotseat.backends.local.logs import Logs, Rotator, tail
from hotseat.backends.local.parking import Parking
from hotseat.backends.local.ports import HOST, Ports
from hotseat.backends.local.processes import Process
from hotseat.backends.local.state_folder import StateFolder
from hotseat.backends.local.transfers import Transfers
from hotseat.backends.protocols import Conflict
from hotseat.model.errors import HotseatError, InstanceGone, StartFailed
from hotseat.model.functions import EnvSource
from hotseat.model.instances import Claim, Instance, Phase
from hotseat.model.keys import Key
from hotseat.model.pools import PoolVersion
from hotseat.model.reports import LogLine
from hotseat.model.values import from_json, now, to_json
from hotseat.reconcile.cache import Cache
from hotseat.reconcile.tasks import Tasks
from hotseat.snapshots import stillness
from hotseat.snapshots.folders import remove_tree
from hotseat.wire.assigning import ask, until_ready
from hotseat.wire.control import InstanceFolder

STOP_GRACE_SECONDS = 10
# What a stateful server writes as it stops is kept.
STATEFUL_STOP_GRACE_SECONDS = 30

_NAME_LETTERS = "bcdfghjklmnpqrstvwxz23456789"
_STATUS_SECONDS = 0.2
_STRAYS_GRACE_SECONDS = 2

log = logging.getLogger(__name__)


class LocalInstances:
    def __init__(self, db: sqlite3.Connection, folder: StateFolder, ports: Ports) -> None:
        self._db = db
        self._folder = folder
        self._ports = ports
        self._logs = Logs(folder.logs)
        self._cache: Cache[Key, Instance] = Cache()
        self._processes: dict[Key, Process] = {}
        self._sessions: set[int] = set()  # of those that live
        self._lives: dict[Key, asyncio.Task[None]] = {}
        self._launchers = Launchers(folder, self._logs)
        self._gates = Gates(ports, self._logs.unclaimed_path(Key("hotseat", "gates.parent")))
        self._gate_openings: dict[Key, asyncio.Task[None]] = {}
        self._transfers = Transfers()
        self._tasks = Tasks()
        self.parking = Parking(folder)

    async def adopt(self) -> None:
        """Take over what the last controller left. Those that died meanwhile show as ended."""
        self.parking.recover()
        dead = set()
        for mark, body in self._db.execute(
            "SELECT process_started, body FROM instances"
        ).fetchall():
            instance = from_json(body, Instance)
            self._cache.put(instance.key, instance)
            self._ports.hold(instance.port)
            if instance.epoch:
                self.parking.adopt(instance, self.folder_of(instance))
            if instance.gate_port:
                self._gates.adopt(instance.gate_port, self.folder_of(instance))
                self._tasks.start(self._await_gates_end(instance.key, instance.gate_port))
            if instance.pid is not None and (process := Process(instance.pid, mark)).alive:
                self._processes[instance.key] = process
                self._lives[instance.key] = self._tasks.start(self._await_end(instance, None))
                if instance.phase is Phase.STARTING:
                    self._give_up(instance)
            else:
                dead.add(instance.pid or -1)
                ended = "ended while Hotseat was not running"
                self._give_up(replace(instance, ended=ended))
        dead -= {process.pid for process in self._processes.values()}
        await asyncio.to_thread(processes.kill_strays, dead, self._folder.instances)
        known = {self.folder_of(instance).root for instance in self._cache.values()}
        for path in self._folder.instances.iterdir():
            if str(path) not in known:
                self.parking.take(None, InstanceFolder(path))
                await asyncio.to_thread(remove_tree, path)
        for instance in self._cache.values():
            if instance.epoch and (survivor := self._processes.get(instance.key)):
                survivor.resume_group()  # A save may have been killed along with its guardian.
                if self.folder_of(instance).jailed:
                    pids = await asyncio.to_thread(self._family(instance).pids)
                    stillness.send(reversed(pids), signal.SIGCONT)
        with contextlib.suppress(OSError):
            self._logs.recover(self._cache.values())
        self._tasks.start(self._rotate_logs())

    async def close(self) -> None:
        """Let go. Instances that were not released keep running."""
        for key in list(self._gate_openings):
            await self._stop_opening_gate(key)
        await self._tasks.close()
        await self._gates.close()
        await self._launchers.close()
        await self.parking.close()
        self._ports.close()

    def folder_of(self, instance: Instance) -> InstanceFolder:
        return InstanceFolder(self._folder.instances / f"{instance.name}.{instance.key.namespace}")

    def watch(self) -> Cache[Key, Instance]:
        return self._cache

    async def create(self, pool: Key, version: PoolVersion) -> Instance:
        try:
            port = self._ports.take()
        except OSError as error:
            raise StartFailed("no port can be opened for it", str(error)) from None
        instance = Instance(
            name=f"{pool.name[:54]}-{''.join(random.choices(_NAME_LETTERS, k=8))}",
            pool=pool,
            pool_revision=version.revision,
            runtime=version.spec.runtime,
            readiness_path=version.spec.readiness_path,
            phase=Phase.STARTING,
            since=now(),
            created_at=now(),
            host=HOST,
            port=port,
        )
        try:
            self._db.execute(
                "INSERT INTO instances VALUES (?, ?, ?, NULL, ?)",
                [*instance.key, instance.phase, to_json(instance)],
            )
        except sqlite3.Error as error:
            self._ports.free(port)
            raise StartFailed("it cannot be recorded in the state folder", str(error)) from None
        self._lives[instance.key] = self._tasks.start(self._live(instance, version))
        self._cache.put(instance.key, instance)
        return instance

    async def claim(self, instance: Instance, claim: Claim) -> Instance:
        claimed = self._move(instance.key, Phase.WARM, Phase.CLAIMED, claim=claim)
        self._logs.claimed(claimed)
        return claimed

    async def advance(self, instance: Instance, phase: Phase) -> Instance:
        current = self._cache.get(instance.key)
        if phase is Phase.SERVING and current and current.epoch and current.alive_in(Phase.CLAIMED):
            self.parking.count_writes(current, self.folder_of(current))
        return self._move(instance.key, instance.phase, phase)

    def holding(
        self, instance: Instance, *phases: Phase
    ) -> contextlib.AbstractAsyncContextManager[None]:
        """For work on its workspace, which a release cuts short. Raises InstanceGone."""
        current = self._cache.get(instance.key)
        if current is None or not current.alive_in(*phases):
            raise InstanceGone("its instance had gone")
        return self._transfers.running(instance.key)

    def still(self, instance: Instance) -> contextlib.AbstractAsyncContextManager[None]:
        return stillness.still(self._family(instance).pids)

    async def open_gate(self, instance: Instance) -> Instance:
        key = instance.key
        if not self._claimed(key).gate:
            if key not in self._gate_openings:
                self._gate_openings[key] = asyncio.create_task(self._open_gate(key))
                self._gate_openings[key].add_done_callback(lambda _: self._gate_openings.pop(key))
            await asyncio.wait([opening := self._gate_openings[key]])
            if opening.cancelled():
                raise Conflict(f"instance {key} is being stopped")
            opening.result()
        return self._claimed(key)

    async def release(self, instance: Instance) -> None:
        """The workspace of a stateful instance that has served is parked, never removed."""
        key = instance.key
        stateful = key in self._cache and self._cache[key].epoch > 0
        family = self._family(instance)
        if stateful:
            await self._transfers.bar(key)
            await asyncio.to_thread(family.pids)  # While its children still have their parents.
        if process := self._processes.get(key):
            if not process.alive and not process.stopping and not self._cache[key].ended:
                process.kill_group()  # It has only just died, and its watcher is about to go.
            await process.stop(STATEFUL_STOP_GRACE_SECONDS if stateful else STOP_GRACE_SECONDS)
        if stateful and (strays := await asyncio.to_thread(family.pids)):
            stillness.send(strays, signal.SIGTERM)
            await stillness.end(family.pids, _STRAYS_GRACE_SECONDS)
        if life := self._lives.pop(key, None):
            life.cancel()
            await asyncio.wait([life])
        await self._stop_opening_gate(key)
        if key not in self._cache:
            return
        if gate_port := self._cache[key].gate_port:
            await self._gates.stop(gate_port)
        if self.folder_of(instance).jailed:
            await asyncio.to_thread(cgroups.remove, self.folder_of(instance))
        self.parking.take(self._cache.get(key), self.folder_of(instance))
        await asyncio.to_thread(remove_tree, Path(self.folder_of(instance).root))
        self._logs.ended(self._cache.get(key, instance))
        self._db.execute("DELETE FROM instances WHERE (namespace, name) = (?, ?)", key)
        self._processes.pop(key, None)
        self._transfers.forget(key)
        if key in self._cache:
            self._ports.free(instance.port)
            if gate_port:
                self._ports.free(gate_port)
            self._cache.remove(key)

    async def release_all(self, hurry: asyncio.Event) -> None:
        """Release every instance; without their grace period, once `hurry` is set."""

        async def kill_when_hurried() -> None:
            await hurry.wait()
            while True:  # A stateful one begins to stop a moment after the others.
                for process in self._processes.values():
                    if process.stopping:
                        process.kill_group()
                await asyncio.sleep(_STATUS_SECONDS)

        async def release(instance: Instance) -> None:
            try:
                await self.release(instance)
            except (HotseatError, OSError) as error:
                log.warning("the next start clears up after %s: %s", instance.name, error)

        releases = asyncio.gather(*map(release, list(self._cache.values())))
        killing = self._tasks.start(kill_when_hurried())
        await releases
        killing.cancel()

    async def is_gone(self, instance: Key, uid: str) -> bool:
        return instance not in self._cache

    async def prune(self, pool: Key, keep: Collection[str]) -> None:
        await self._launchers.prune(pool, keep)

    async def read_env(self, namespace: str, sources: Sequence[EnvSource]) -> dict[str, str]:
        return await asyncio.to_thread(read_env, sources) if sources else {}

    async def last_output(self, instance: Instance) -> str:
        return tail(self._logs.path(instance))

    def logs(
        self, function: Key, tenant: str | None, *, follow: bool
    ) -> AsyncIterator[list[LogLine]]:
        return self._logs.read(function, tenant, follow=follow)

    def _family(self, instance: Instance) -> Family:
        return Family(self.folder_of(instance), self._processes.get(instance.key), self._sessions)

    def _move(self, key: Key, source: Phase, target: Phase, **changes: Claim) -> Instance:
        current = self._cache.get(key)
        if current is None or (current.ended and target is not Phase.DRAINING):
            raise Conflict(f"instance {key} has ended")
        moved = replace(current, phase=target, since=now(), **changes)
        written = self._db.execute(
            "UPDATE instances SET phase = ?, body = ? WHERE (namespace, name, phase) = (?, ?, ?)",
            [target, to_json(moved), *key, source],
        )
        if not written.rowcount:
            raise Conflict(f"instance {key} is no longer {source}")
        self._cache.put(key, moved)
        return moved

    def _save(self, instance: Instance) -> None:
        process = self._processes.get(instance.key)
        self._db.execute(
            "UPDATE instances SET phase = ?, process_started = ?, body = ? "
            "WHERE (namespace, name) = (?, ?)",
            [instance.phase, process and process.mark, to_json(instance), *instance.key],
        )
        self._cache.put(instance.key, instance)

    def _give_up(self, instance: Instance) -> None:
        """A full disk must not keep the others from being adopted."""
        draining = replace(instance, phase=Phase.DRAINING)
        try:
            self._save(draining)
        except DiskFault:
            self._cache.put(draining.key, draining)

    async def _live(self, instance: Instance, version: PoolVersion) -> None:
        try:
            status = await self._launch(instance, version)
        except (StartFailed, OSError, sqlite3.Error) as error:
            failure = error if isinstance(error, StartFailed) else None
            with contextlib.suppress(OSError):
                self._logs.path(instance).write_text(failure.detail if failure else str(error))
            cause = failure.summary if failure else "its files cannot be written"
            self._ended(instance.key, f"could not start: {cause}")
            return
        warming = self._tasks.start(self._warm(instance))
        try:
            await self._await_end(instance, status)
        finally:
            warming.cancel()

    async def _launch(self, instance: Instance, version: PoolVersion) -> ExitStatus:
        folder = self.folder_of(instance)
        for path in (folder.root, folder.code, folder.workspace):
            os.mkdir(path)
        launcher, launch = await self._launchers.prepare(instance, version, folder)
        pid, status = await launcher.launch(launch)
        self._processes[instance.key] = Process(pid, processes.started(pid) or "ended")
        self._save(replace(self._cache[instance.key], pid=pid))
        self._family(instance).found()
        launcher.recorded(pid)
        return status

    async def _warm(self, instance: Instance) -> None:
        with contextlib.suppress(OSError, Conflict):
            if instance.runtime.starts_warm:
                await until_ready(instance.host, instance.port, instance.readiness_path)
            elif await ask(self.folder_of(instance), None) is None:
                return
            self._move(instance.key, Phase.STARTING, Phase.WARM)

    async def _await_end(self, instance: Instance, status: ExitStatus | None) -> None:
        process = self._processes[instance.key]
        self._sessions.add(process.pid)
        try:
            await process.wait()
        finally:
            self._sessions.discard(process.pid)
        if not process.stopping:
            process.kill_group()
        if status is not None:
            await asyncio.wait([status], timeout=_STATUS_SECONDS)
        code = status.result() if status is not None and status.done() else None
        self._ended(instance.key, processes.describe_exit(code))

    def _claimed(self, key: Key) -> Instance:
        instance, process = self._cache.get(key), self._processes.get(key)
        if not (instance and instance.claim and process and process.alive) or instance.ended:
            raise Conflict(f"instance {key} has ended, or is not claimed")
        return instance

    async def _open_gate(self, key: Key) -> None:
        def record(port: int) -> None:
            self._save(replace(self._claimed(key), gate_port=port))
            self._tasks.start(self._await_gates_end(key, port))

        instance = self._claimed(key)
        folder, log = self.folder_of(instance), self._logs.path(instance)
        try:
            await self._gates.start(instance, self._processes[key], folder, log, record)
        except (StartFailed, OSError, sqlite3.Error) as error:
            raise StartFailed("its gate cannot be started", str(error)) from None

    async def _stop_opening_gate(self, key: Key) -> None:
        if opening := self._gate_openings.get(key):
            opening.cancel()
            await asyncio.wait([opening])

    async def _await_gates_end(self, key: Key, port: int) -> None:
        """Another gate could not know what the server is still working on."""
        await self._gates.until_ended(port)
        if (process := self._processes.get(key)) and process.alive and not process.stopping:
            self._ended(key, "lost its gate")

    def _ended(self, key: Key, how: str) -> None:
        # In the cache alone: the next controller finds out for itself, and a full disk must not
        # keep this one from knowing.
        self._cache.put(key, replace(self._cache[key], ended=how))

    async def _rotate_logs(self) -> None:
        rotator = Rotator()
        while True:
            await asyncio.sleep(await asyncio.to_thread(rotator.sweep, self._logs.in_use()))
