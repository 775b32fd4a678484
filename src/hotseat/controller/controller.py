"""The controller: its parts, in the order that they must hear of a change."""

import asyncio
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from time import monotonic

from hotseat.controller import waits
from hotseat.controller.activity.book import ActivityBook
from hotseat.controller.activity.outlook import Outlook
from hotseat.controller.evicting import Evictor
from hotseat.controller.functions import Functions
from hotseat.controller.groups.reconciler import DEFAULT_WORKERS, Groups
from hotseat.controller.mesh import Mesh
from hotseat.controller.metrics.exporter import Exporter
from hotseat.controller.pools import Pools
from hotseat.controller.retiring import Retirer
from hotseat.controller.rollouts import Rollouts
from hotseat.controller.seat_book import SeatState
from hotseat.controller.seats import Seats
from hotseat.controller.sleep.expiring import Expirer
from hotseat.controller.sleep.forwarding import Forwarder
from hotseat.controller.sleep.hibernations import Hibernations
from hotseat.controller.world import World
from hotseat.model.functions import Function
from hotseat.model.instances import Instance, Phase
from hotseat.model.keys import Key, SeatKey
from hotseat.model.reports import InstanceReport, SeatPhase, SeatReport
from hotseat.model.values import now
from hotseat.snapshots.stores.protocol import Layer
from hotseat.wire.gossip import Command, Verb
from hotseat.wire.passes import SeatPass

_FINISH_SECONDS = 10


class Controller:
    def __init__(
        self,
        world: World,
        mesh: Mesh,
        hibernation_workers: int,
        group_workers: int = DEFAULT_WORKERS,
    ) -> None:
        self.world = world
        self.mesh = mesh
        self.functions: Mapping[Key, Function] = world.functions
        pools = Pools(world, mesh)
        rollouts = Rollouts(world, pools, mesh)
        self._seats = Seats(world, pools, rollouts, mesh)
        functions = Functions(world, rollouts, mesh, self._seats.book)
        evictor = Evictor(world, pools, mesh, self._seats.book)
        self._forwarder = forwarder = Forwarder(mesh, self._seats.commands)
        self.groups = Groups(world, mesh, forwarder, group_workers)
        self._seats.commands.before_change.append(self.groups.withdraw)
        self.activity = ActivityBook(world, mesh)
        self.outlook = Outlook(world, mesh, self.activity)
        self._exporter = Exporter(world, mesh, pools, self.activity.own)
        self._parts = (
            *(pools, rollouts, functions, self._seats, evictor, Retirer(world, mesh), forwarder),
            Hibernations(world, mesh, self._seats.commands, hibernation_workers),
            Expirer(world, mesh, forwarder),
            self.groups,
            self.activity,
        )

    def start(self) -> None:
        """Take up whatever the backend holds."""
        self.mesh.routers.unread_namespaces = self.world.store.problems
        if any(instance.claim for instance in self.world.instances.values()):
            self.mesh.roster.expect_unknown()
        for part in self._parts:
            part.start()

    async def close(self) -> None:
        """Stop deciding. The instances are left as they are."""
        for part in self._parts:
            await part.close()

    async def finish_claims(self) -> None:
        """Wait for the instances that are being assigned, so that leaving wastes none."""
        attempts = [attempt for seat in self._seats.book for attempt in seat.attempts]
        if tasks := [attempt.task for attempt in attempts if attempt.task and attempt.candidate]:
            await asyncio.wait(tasks, timeout=_FINISH_SECONDS)

    async def delete_seat(self, key: SeatKey) -> bool:
        return bool(await self._forwarder.ask(Command(verb=Verb.DELETE, seat=key)))

    async def hibernate(self, seat: SeatKey) -> str:
        return await self._forwarder.ask(Command(verb=Verb.HIBERNATE, seat=seat))

    async def wake(self, seat: SeatKey, seconds: float) -> None:
        await self._forwarder.ask(Command(verb=Verb.WAKE, seat=seat, seconds=seconds))

    async def save(self, seat: SeatKey) -> None:
        await self._forwarder.ask(Command(verb=Verb.SAVE, seat=seat))

    async def fork(self, seat: SeatKey, tenant: str) -> str:
        await self.save(seat)
        target = SeatKey(seat.function, tenant)
        return await self._forwarder.ask(Command(verb=Verb.FORK, seat=target, text=seat.tenant))

    async def restore(self, seat: SeatKey, tag: str) -> str:
        return await self._forwarder.ask(Command(verb=Verb.RESTORE, seat=seat, text=tag))

    async def import_layers(
        self, seat: SeatKey, layers: Sequence[Layer], workspace_bytes: int, *, replace: bool
    ) -> str:
        command = Command(
            verb=Verb.IMPORT,
            seat=seat,
            layers=tuple((layer.media_type, layer.digest, layer.size) for layer in layers),
            workspace_bytes=workspace_bytes,
            replace=replace,
        )
        return await self._forwarder.ask(command)

    async def conclude_all(self, timeout_seconds: float, hurry: asyncio.Event) -> None:
        """After `close`, and once every instance is released: save what they have left."""
        await self._seats.concluder.conclude_all(timeout_seconds, hurry)

    def issue_token(self, seat: SeatKey, expires_at: datetime, port: int) -> str:
        return self.world.issuer.issue(SeatPass(seat, expires_at.timestamp(), port))

    async def metrics(self) -> bytes:
        return await self._exporter.text()

    async def refresh(self) -> None:
        await self.mesh.refresh()

    def awake_seats(self) -> list[SeatKey]:
        return [seat.key for seat in self._seats.book if self._is_listed(seat)]

    def _is_listed(self, seat: SeatState) -> bool:
        key, world = seat.key, self.world
        if any(not instance.ended for instance in world.of_seat[key]) or key in world.tenures:
            return True
        return bool(seat.attempts or seat.failure or self.mesh.loads.queued(key))

    def seat_report(self, key: SeatKey) -> SeatReport:
        seat, loads = self._seats.book.get(key), self.mesh.loads
        assert seat is not None
        instances = [i for i in self.world.of_seat[key] if not i.ended]
        tenure = self.world.tenures.get(key)
        decision = self.activity.turnover.decisions.get(key)
        failed = seat.failure and not any(i.phase is Phase.SERVING for i in instances)
        requested_at = monotonic() if loads.busy(key) else seat.requested_at
        message, function = str(seat.failure or ""), self._seats.book.function_of(seat)
        if function and loads.queued(key) and (seat.waiting_for or not failed):
            message = waits.explanation(seat, function, self._seats.book)
        if tenure and tenure.problem:
            message = message or f"SnapshotFailed: {tenure.problem}"
        saved_at, saved_bytes = (tenure.saved_at, tenure.saved_bytes) if tenure else (None, None)
        if (saved := seat.workspace.saved) and not saved_at and saved.workspace_bytes:
            saved_at, saved_bytes = saved.saved_at, saved.workspace_bytes
        return SeatReport(
            namespace=key.function.namespace,
            function=key.function.name,
            tenant=key.tenant,
            phase=SeatPhase.FAILED if failed else self._phase(seat, instances),
            instances=tuple(i.name for i in instances),
            in_flight=sum(map(loads.running, instances)),
            queued=loads.queued(key),
            last_request_at=(
                None
                if requested_at is None
                else now() - timedelta(seconds=monotonic() - requested_at)
            ),
            last_snapshot_at=saved_at,
            snapshot_bytes=saved_bytes,
            message=message,
            scaling=decision.message if decision else "",
            scaled_at=decision.time if decision else None,
        )

    def _phase(self, seat: SeatState, instances: list[Instance]) -> SeatPhase:
        phases = {instance.phase for instance in instances}
        function = self.world.functions.get(seat.key.function)
        holds_state = seat.key in self.world.tenures
        if Phase.SERVING in phases or not (holds_state or (function and function.spec.stateful)):
            return SeatPhase.ACTIVE
        leaving = holds_state and not seat.attempts and Phase.CLAIMED not in phases
        return SeatPhase.HIBERNATING if leaving else SeatPhase.WAKING

    def instance_report(self, instance: Instance) -> InstanceReport:
        seat = instance.seat
        return InstanceReport(
            name=instance.name,
            namespace=instance.pool.namespace,
            pool=instance.pool.name,
            phase=instance.phase,
            function=seat.function.name if seat else None,
            tenant=seat.tenant if seat else None,
            address=f"{instance.host}:{instance.port}",
            pid=instance.pid,
            in_flight=self.mesh.loads.running(instance),
            created_at=instance.created_at,
        )
