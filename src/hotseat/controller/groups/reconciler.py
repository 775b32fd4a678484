"""Keeps each group's members as its spec wants them, and writes where they stand."""

import asyncio
import contextlib
from collections.abc import Mapping
from datetime import timedelta
from time import monotonic

from msgspec.structs import replace

from hotseat.backends.protocols import Conflict
from hotseat.controller.groups import reporting
from hotseat.controller.groups.copying import Copier
from hotseat.controller.groups.errands import Errands
from hotseat.controller.groups.sighting import Lookout
from hotseat.controller.mesh import Mesh
from hotseat.controller.sleep.forwarding import Forwarder
from hotseat.controller.world import World
from hotseat.decisions import groups as decide
from hotseat.decisions.groups import Plan
from hotseat.decisions.members import News, Step
from hotseat.model.functions import Function
from hotseat.model.groups import ForkState, Group, GroupStatus, MemberPhase, group_of
from hotseat.model.hibernations import Hibernation
from hotseat.model.instances import Instance, Phase
from hotseat.model.keys import Key, SeatKey
from hotseat.model.pools import Pool
from hotseat.model.resources import FINALIZER, respecified
from hotseat.model.tenures import Tenure
from hotseat.model.values import now
from hotseat.reconcile.tasks import Tasks
from hotseat.wire.messages import GroupView

DEFAULT_WORKERS = 4
# A worker waits this long for the snapshot store, so that the workers pace the calls to it and a
# quick answer costs one status and not two. A slower call goes on without it.
STORE_PATIENCE_SECONDS = 0.1

_LOOK_AGAIN_SECONDS = 0.5
_AFTER_CONFLICT_SECONDS = 0.05
# For a store that fails. An instance with open requests has its drainTimeout.
_DELETION_PATIENCE = timedelta(minutes=5)


class Groups:
    def __init__(self, world: World, mesh: Mesh, forwarder: Forwarder, workers: int) -> None:
        self.queue = world.work_queue("group", self.reconcile, workers=workers)
        self._world = world
        self._mesh = mesh
        self._forwarder = forwarder
        self._copier = Copier(world, forwarder, self.queue.add)
        self._errands: dict[Key, Errands] = {}
        self._written: dict[Key, GroupStatus] = {}
        self._vanished: dict[Key, Group] = {}  # deleted before they had the finalizer
        self._tasks = Tasks()

    def start(self) -> None:
        world = self._world
        world.groups.listen(self._group_changed)
        world.instances.listen(self._instance_changed)
        world.tenures.listen(self._seat_changed)
        world.hibernations.listen(self._seat_changed)
        world.functions.listen(self._means_changed)
        world.pools.listen(self._means_changed)
        self._mesh.shares.on_change.append(self._shares_changed)

    async def close(self) -> None:
        await self.queue.close()
        await self._copier.close()
        await self._tasks.close()

    async def withdraw(self, seat: SeatKey) -> None:
        """No status may go on naming a snapshot that is about to be replaced."""
        for _ in range(5):
            group = self._world.roll.holder(seat)
            member = group.recorded.get(seat) if group else None
            if group is None or member is None or member.phase is not MemberPhase.HIBERNATED:
                return
            with contextlib.suppress(Conflict):
                status = decide.unconfirmed(group, member, now())
                await self._world.store.write_status(replace(group, status=status))
                return
            await asyncio.sleep(_AFTER_CONFLICT_SECONDS)

    def _group_changed(self, old: Group | None, new: Group | None) -> None:
        group = new or old
        assert group is not None
        if old and new and not respecified(old, new):
            if old.status.fork != new.status.fork:
                self._look_at_kin(new)
            if new.status not in (old.status, self._written.get(new.key)):
                self.queue.add(new.key)
            return
        if old and not new and not old.metadata.deletion_timestamp and self._is_ours(old):
            self._vanished[old.key] = replace(
                old, metadata=replace(old.metadata, deletion_timestamp=now(), generation=0)
            )
        self._publish(group.key, new)
        self._look_at_kin(group)
        self.queue.add(group.key)

    def _is_ours(self, group: Group) -> bool:
        """One that has the finalizer leaves the cache only with its namespace, or as invalid."""
        return FINALIZER not in group.metadata.finalizers and group.status == GroupStatus()

    def _look_at_kin(self, group: Group) -> None:
        if group.spec.fork_of:
            self.queue.add(Key(group.key.namespace, group.spec.fork_of))
        for copy in self._world.copies_of[group.key]:
            self.queue.add(copy.key)

    def _publish(self, key: Key, group: Group | None) -> None:
        view, routers = None, self._mesh.routers
        if group is not None:
            members = {name: (role.value, seat) for name, role, seat in group.members}
            view = GroupView(key=key, uid=group.metadata.uid, members=members)
            routers.token_keys = self._world.issuer.public_keys
        routers.publish_group(key, view)

    def _instance_changed(self, old: Instance | None, new: Instance | None) -> None:
        seat = instance.seat if (instance := new or old) else None
        key = group_of(seat) if seat else None
        if seat is None or key is None or key not in self._errands:
            return
        died = old and old.alive_in(Phase.SERVING) and new and new.phase is Phase.SERVING
        if new and new.ended and died and not self._world.serving(seat):
            self._errands[key].news[seat] = News(None, failure=f"its instance {new.ended}")
        self.queue.add(key)

    def _seat_changed(
        self, old: Tenure | Hibernation | None, new: Tenure | Hibernation | None
    ) -> None:
        if (changed := new or old) and (key := group_of(changed.seat)) in self._errands:
            assert key is not None
            self.queue.add(key)

    def _means_changed(self, old: Function | Pool | None, new: Function | Pool | None) -> None:
        if (changed := new or old) and not (old and new and not respecified(old, new)):
            for group in self._world.groups_in[changed.key.namespace]:
                self.queue.add(group.key)

    def _shares_changed(self) -> None:
        for key in self._world.groups:
            self.queue.add(key)

    def _current(self, key: Key) -> Group | None:
        if key in self._world.groups:
            self._vanished.pop(key, None)
        return self._world.groups.get(key) or self._vanished.get(key)

    async def reconcile(self, key: Key) -> None:
        group = self._current(key)
        if group is None or not self._mesh.shares.owns(key):
            self._forget(key)
            return
        metadata = group.metadata
        if not metadata.deletion_timestamp and FINALIZER not in metadata.finalizers:
            with contextlib.suppress(Conflict):
                await self._world.store.set_finalizer(group, True)
            self.queue.add(key)
        elif group.source and not metadata.deletion_timestamp:
            fork = group.status.fork
            status = self._copier.advance(group, group.source)
            if await self._write(group, status) and status.fork != fork:
                self.queue.add(key)
        elif group.source and group.status.fork in (None, ForkState.REFUSED):
            await self._let_go(group)  # Those seats never became its members.
        else:
            self._copier.forget(key)
            await self._keep(group)

    async def _keep(self, group: Group) -> None:
        key, metadata = group.key, group.metadata
        errands = self._errands.setdefault(key, Errands(metadata.uid, metadata.generation))
        lookout = Lookout(self._world, group, errands)
        plan = self._plan(group, errands, lookout)
        recorded = plan.steps.keys() <= group.recorded.keys()
        if plan.steps and (metadata.deletion_timestamp or (recorded and not errands.news)):
            await self._take(group, plan.steps, errands)
            current = self._current(key)
            if current is None or respecified(group, current):
                return
            plan = self._plan(group := current, errands, lookout)
        told = dict(errands.news)
        # News of a deleted group stays, as its spec goes on naming the members that have gone.
        if metadata.deletion_timestamp:
            await self._wind_up(group, plan)
        elif not await self._write(group, plan.status):
            return
        else:
            errands.news = {s: news for s, news in errands.news.items() if news is not told.get(s)}
        self._come_back(key, plan, errands)

    def _plan(self, group: Group, errands: Errands, lookout: Lookout) -> Plan:
        errands.follow(group)
        copy = self._world.roll.copier(group.key)
        sights = lookout.see(group, decide.concerned(group))
        return decide.plan(group, sights, now(), copied_by=copy.title if copy else "")

    async def _take(self, group: Group, steps: Mapping[SeatKey, Step], errands: Errands) -> None:
        for seat, step in steps.items():
            task = self._tasks.start(errands.run(self._forwarder, group, seat, step))
            errands.running[seat] = step, task
        begun = [errands.running[seat] for seat in steps]
        if at_the_store := [task for step, task in begun if step is not Step.WAKE]:
            await asyncio.wait(at_the_store, timeout=STORE_PATIENCE_SECONDS)
        for _, task in begun:
            if not task.done():
                task.add_done_callback(lambda _: self.queue.add(group.key))

    def _come_back(self, key: Key, plan: Plan, errands: Errands) -> None:
        if plan.steps:
            self.queue.add(key)
        if plan.due:
            self.queue.add_after(key, (plan.due - now()).total_seconds())
        for _, backoff in errands.troubles.values():
            if backoff.until > monotonic():
                self.queue.add_after(key, backoff.until - monotonic())
        # Others may fill or free the pool that a member waits for.
        if any(step is Step.WAKE for step, _ in errands.running.values()):
            self.queue.add_after(key, _LOOK_AGAIN_SECONDS)

    async def _wind_up(self, group: Group, plan: Plan) -> None:
        assert group.metadata.deletion_timestamp is not None
        left = plan.status.members
        overdue = now() > group.metadata.deletion_timestamp + _DELETION_PATIENCE
        if left and not (overdue and all(member.message for member in left)):
            if group.key not in self._vanished:
                await self._write(group, plan.status)
            return
        reporting.deleted(self._world, group, left)
        await self._let_go(group)

    async def _let_go(self, group: Group) -> None:
        if self._vanished.pop(group.key, None) is None:
            await self._world.store.set_finalizer(group, False)
        self._forget(group.key)

    def _forget(self, key: Key) -> None:
        self._copier.forget(key)
        for memory in (self._errands, self._written, self._vanished):
            memory.pop(key, None)

    async def _write(self, group: Group, status: GroupStatus) -> bool:
        if status == group.status:
            return True
        self._written[group.key] = status
        try:
            await self._world.store.write_status(replace(group, status=status))
        except Conflict:
            self.queue.add_after(group.key, _AFTER_CONFLICT_SECONDS)
            return False
        reporting.changes(self._world, group, status)
        return True
