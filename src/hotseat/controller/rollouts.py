"""Which versions of each function can be started, and how each has fared."""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from time import monotonic

from hotseat.controller.mesh import Mesh
from hotseat.controller.pools import Pools
from hotseat.controller.world import World
from hotseat.decisions import versions as decide
from hotseat.decisions.backoff import Backoff
from hotseat.decisions.conditions import Verdict
from hotseat.decisions.versions import Option, Versions
from hotseat.model.errors import HotseatError, StartFailed
from hotseat.model.functions import Code, Function, FunctionVersion, State
from hotseat.model.implied import IMPLIED_BY, is_implied
from hotseat.model.instances import Instance, Phase
from hotseat.model.keys import Key
from hotseat.model.resources import respecified
from hotseat.model.rules.functions import mismatches
from hotseat.reconcile.tasks import Tasks
from hotseat.wire.gossip import Failure

# One tenant's failure may be that tenant's own. After this many, all tenants back off together.
_TENANTS_TO_BLAME_VERSION = 3
_SWEEP_SECONDS = 60


@dataclass
class _Trouble:
    """The failures of one version on one pool revision."""

    failure: StartFailed
    pool_revision: str
    tenants: set[str] = field(default_factory=set)
    backoff: Backoff = field(default_factory=Backoff)


@dataclass
class _Rollout:
    versions: Versions
    troubles: dict[str, _Trouble] = field(default_factory=dict)
    fetching: asyncio.Task[None] | None = None  # the newest version's code
    fetch_error: str = ""
    previous: FunctionVersion | None = None  # the last good one that is no longer in `versions`


class Rollouts:
    def __init__(self, world: World, pools: Pools, mesh: Mesh) -> None:
        self.on_change: list[Callable[[Key], None]] = []  # in a function's spec or its options
        self._world = world
        self._pools = pools
        self._mesh = mesh
        self._rollouts: dict[Key, _Rollout] = {}
        self._in_namespace = world.functions.index(lambda function: function.metadata.namespace)
        self._tasks = Tasks()

    def start(self) -> None:
        self._world.functions.listen(self._function_changed)
        self._world.instances.listen(self._instance_changed)
        self._mesh.on_failure.append(self._failed)
        self._pools.on_change.append(self._pool_changed)
        self._tasks.start(self._sweep_code())

    async def close(self) -> None:
        await self._tasks.close()

    def versions(self, key: Key) -> Versions:
        return self._rollouts[key].versions

    def options(self, key: Key, seat_backoffs: Mapping[str, Backoff]) -> list[Option]:
        """What a seat could start now or after a pause, newest first."""
        versions = self._rollouts[key].versions
        usable = [version for version in versions if self.obstacle(key, version) is None]
        # A pool and its function often change together, and the one needs the other.
        if len(usable) > 1 and usable[0] is versions[0] and self.pending(key):
            del usable[0]
        options = []
        # A version that starts for others may yet fail on this seat's data.
        previous = self._rollouts[key].previous
        falls_back = (
            previous is not None
            and usable == list(versions[:1])
            and versions[0].revision in seat_backoffs
            and self._world.functions[key].spec.stateful
            and self.obstacle(key, previous) is None
        )
        for version in [*usable, previous] if previous and falls_back else usable:
            trouble = None if version.started else self._trouble(key, version)
            own = seat_backoffs.get(version.revision, Backoff())
            not_before = max(own.until, trouble.backoff.until) if trouble else own.until
            pool_revision = self._pool_revision(key, version)
            doubted = trouble is not None or (falls_back and version is not previous)
            options.append(Option(version, pool_revision, not_before, doubted))
        return options

    def obstacle(self, key: Key, version: FunctionVersion) -> Verdict | None:
        """Why this version is not even worth trying."""
        program, rollout = version.program, self._rollouts[key]
        pool_key = Key(key.namespace, program.pool)
        pool = self._pools.current(pool_key)
        if pool is None:
            return Verdict(
                False,
                "PoolNotFound",
                f'there is no pool "{pool_key}"; apply it, or correct spec.pool',
            )
        if failure := self._pools.broken(pool_key):
            message = f'pool "{pool_key}" cannot start instances: {failure}'
            return Verdict(False, "PoolNotReady", message)
        for field_name, problem in mismatches(program, pool.spec):
            return Verdict(False, "WrongForPool", f"{field_name}: {problem}")
        if self._lacks_an_agent(key, version):
            maker = self._world.pools[pool_key].metadata.annotations[IMPLIED_BY]
            message = (
                f"the pods of {maker} have no agent, which code, state and concurrency need; "
                "remove these, or use a Pool"
            )
            return Verdict(False, "WrongForPool", message)
        if self._world.functions[key].spec.state is State.MEMORY and not pool.spec.memory_snapshots:
            message = f'state: memory needs memorySnapshots: true on pool "{pool_key}"'
            return Verdict(False, "WrongForPool", message)
        if program.code and program.code.path and not program.code.sha256:
            message = 'code.path was not uploaded; apply the manifest with "hotseat apply"'
            return Verdict(False, "CodeNotUploaded", message)
        if version is rollout.versions[0] and rollout.fetch_error:
            return Verdict(False, "CodeUnavailable", rollout.fetch_error)
        return None

    def _lacks_an_agent(self, key: Key, version: FunctionVersion) -> bool:
        pool = self._world.pools.get(Key(key.namespace, version.program.pool))
        if pool is None or not is_implied(pool):
            return False
        spec = self._world.functions[key].spec
        return bool(version.program.code or spec.stateful or spec.limit)

    def on_old_pool(self, key: Key) -> str:
        """A remark for when the function runs on its pool's last good version, else nothing."""
        pool = self._world.pools.get(Key(key.namespace, self.versions(key)[0].program.pool))
        if pool is None or self._pools.current(pool.key) == decide.pool_version(pool):
            return ""
        return (
            f'it runs on the last good version of pool "{pool.key}"; '
            f'see "hotseat describe pool {pool.key}"'
        )

    def pending(self, key: Key) -> Verdict | None:
        """What the newest version is waiting for."""
        rollout = self._rollouts[key]
        pool = Key(key.namespace, rollout.versions[0].program.pool)
        if pool in self._world.pools and self._pools.updating(pool):
            return Verdict(False, "Updating", f'waiting for pool "{pool}"')
        if rollout.fetching and not rollout.fetch_error:
            return Verdict(False, "Updating", "fetching the code")
        return None

    def failure(self, key: Key, version: FunctionVersion) -> StartFailed | None:
        """How this version's last start went wrong, unless one has gone right since."""
        trouble = self._trouble(key, version)
        return trouble.failure if trouble else None

    def _instance_changed(self, old: Instance | None, new: Instance | None) -> None:
        if not (new and new.claim and new.phase is Phase.SERVING) or (
            old and old.phase is new.phase
        ):
            return
        key, revision = new.claim.seat.function, new.claim.revision
        if rollout := self._rollouts.get(key):
            before = rollout.versions
            rollout.versions = decide.with_started(before, revision)
            rollout.troubles.pop(revision, None)
            if rollout.versions != before:
                dropped = (v for v in before[len(rollout.versions) :] if v.started)
                rollout.previous = next(dropped, rollout.previous)
                self._announce(key)

    def _failed(self, note: Failure) -> None:
        seat, key, failure = note.seat, note.seat.function, StartFailed(note.summary, note.detail)
        known = self.versions(key) if key in self._rollouts else ()
        version = next((v for v in known if v.revision == note.revision), None)
        if version is None:
            return
        trouble = self._trouble(key, version) or _Trouble(failure, note.pool_revision)
        self._rollouts[key].troubles[version.revision] = trouble
        trouble.failure = failure
        if len(trouble.tenants) < _TENANTS_TO_BLAME_VERSION and not note.on_terms:
            trouble.tenants.add(seat.tenant)
        if len(trouble.tenants) == _TENANTS_TO_BLAME_VERSION and not note.on_terms:
            trouble.backoff = trouble.backoff.after_failure(monotonic())
        if not version.started:
            self._announce(key)

    def _pool_revision(self, key: Key, version: FunctionVersion) -> str:
        pool = self._pools.current(Key(key.namespace, version.program.pool))
        return pool.revision if pool else ""

    def _trouble(self, key: Key, version: FunctionVersion) -> _Trouble | None:
        trouble = self._rollouts[key].troubles.get(version.revision)
        if trouble and trouble.pool_revision == self._pool_revision(key, version):
            return trouble
        return None

    def _function_changed(self, old: Function | None, new: Function | None) -> None:
        if new is None:
            assert old is not None
            _stop_fetching(self._rollouts.pop(old.key))
            self._announce(old.key)
        elif old is None or respecified(old, new):
            if old and old.metadata.uid != new.metadata.uid:
                _stop_fetching(self._rollouts.pop(old.key))
                old = None
            rollout = self._rollouts.setdefault(new.key, _Rollout(new.status.versions))
            newest = decide.function_version(new)
            if old is None or newest.revision != rollout.versions[0].revision:
                self._begin(new.key, rollout, newest)
            self._announce(new.key)

    def _begin(self, key: Key, rollout: _Rollout, newest: FunctionVersion) -> None:
        failed = set(rollout.troubles)
        failed.update(v.revision for v in rollout.versions[:1] if rollout.fetch_error)
        rollout.versions = decide.with_newest(rollout.versions, newest, failed)
        rollout.troubles.clear()
        _stop_fetching(rollout)
        code = newest.program.code
        if code is not None and (code.sha256 or code.oci):
            rollout.fetching = self._tasks.start(self._fetch(key, rollout, code))

    async def _fetch(self, key: Key, rollout: _Rollout, code: Code) -> None:
        backoff = Backoff()
        while True:
            try:
                await self._world.agent.prepare(code, key.namespace)
                break
            except HotseatError as error:
                rollout.fetch_error = str(error)
            self._announce(key)
            backoff = backoff.after_failure(monotonic())
            await asyncio.sleep(backoff.pause + 0.001)
        rollout.fetching, rollout.fetch_error = None, ""
        self._announce(key)

    def _pool_changed(self, pool: Key) -> None:
        for function in self._in_namespace[pool.namespace]:
            rollout = self._rollouts.get(function.key)
            if rollout and any(v.program.pool == pool.name for v in rollout.versions):
                self._announce(function.key)

    def _announce(self, key: Key) -> None:
        for listener in self.on_change:
            listener(key)

    def _code_in_use(self) -> Iterator[Code]:
        for rollout in self._rollouts.values():
            versions = (*rollout.versions, rollout.previous)
            yield from (v.program.code for v in versions if v and v.program.code)

    async def _sweep_code(self) -> None:
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            await self._world.agent.sweep(list(self._code_in_use()))


def _stop_fetching(rollout: _Rollout) -> None:
    if rollout.fetching is not None:
        rollout.fetching.cancel()
    rollout.fetching, rollout.fetch_error = None, ""
