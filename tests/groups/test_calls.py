"""What the production reconciler asks of the store, the registry and the Hibernations."""

import asyncio
import contextlib
from collections import Counter

import pytest
from msgspec.structs import replace

from harness import group, hibernation, pool
from harness.groups import Stall, controller_in_process, declare, eventually
from harness.manifests import function
from harness.registry import Registry
from harness.registry_relay import relay
from hotseat.model.groups import GroupPhase, GroupStatus
from hotseat.model.keys import Key, SeatKey
from hotseat.reconcile.cache import Cache, Index
from hotseat.snapshots.vault import RegistrySite

TEAM, APP = Key("default", "team"), Key("default", "app")
CODE = {"inline": "def app(environ, start_response): pass"}
MEANS = pool(), function(code=CODE, state="workspace"), function("tool", code=CODE)
WRITES = "write", "write_status", "delete", "set_finalizer", "put_tenure", "remember", "record"


@pytest.fixture(scope="module")
def relayed(tmp_path_factory):
    with Registry(tmp_path_factory.mktemp("registry")) as real, relay(real.port) as relayed:
        yield relayed


@pytest.fixture
def run(relayed, tmp_path):
    async def within(scenario, workers):
        site = RegistrySite(f"http://{relayed.host}/{tmp_path.name.lower().strip('_')}", None, None)
        async with controller_in_process(tmp_path, site, workers) as controller:
            await declare(controller, *MEANS)
            await scenario(controller, controller.world)

    return lambda scenario, workers=4: asyncio.run(within(scenario, workers))


async def reach(controller, phase, **spec):
    def there():
        found = controller.world.groups[TEAM]
        status = found.status
        return (status.phase, status.observed_generation) == (phase, found.metadata.generation)

    await declare(controller, group(replicas=1, toolboxes={"browser": "tool"}, **spec))
    await eventually(there)


@contextlib.contextmanager
def counting(world):
    """Counts only what the calling task does, and each way of reading the Hibernations."""
    calls, mine = Counter(), asyncio.current_task()
    theirs = world.hibernations, world.hibernations_of, world.hibernations_in
    theirs += (world.hibernations_of_group,)

    def count(patch, owner, name, label):
        real = getattr(owner, name)

        def counted(*arguments, **options):
            if asyncio.current_task() is mine and (found := label(*arguments)):
                calls[found] += 1
            return real(*arguments, **options)

        patch.setattr(owner, name, counted)

    with pytest.MonkeyPatch.context() as patch:
        for name in WRITES:
            count(patch, world.store, name, lambda *_, name=name: name)
        for owner, name, label in (
            (Index, "__getitem__", "lookup"),
            (Index, "count", "lookup"),
            (Cache, "__iter__", "list"),
        ):
            count(
                patch,
                owner,
                name,
                lambda it, *_, label=label: any(it is t for t in theirs) and label,
            )
        yield calls


@pytest.mark.parametrize("phase", [GroupPhase.RUNNING, GroupPhase.SUSPENDED])
def test_a_steady_reconcile_asks_and_writes_nothing(run, relayed, phase):
    async def scenario(controller, world):
        await declare(controller, hibernation(function="none", tenant="team/other"))
        await reach(controller, GroupPhase.RUNNING)
        assert sum(bool(world.serving(m.seat)) for m in world.groups[TEAM].members) == 3
        await reach(controller, phase, suspend=phase is GroupPhase.SUSPENDED)
        await controller.groups.queue.close()
        tasks, asked = asyncio.all_tasks(), len(relayed.calls)

        with counting(world) as calls:
            await controller.groups.reconcile(TEAM)

        assert not calls
        assert len(relayed.calls) == asked
        assert asyncio.all_tasks() <= tasks, "it has begun a step"

    run(scenario)


def test_a_missing_sub_agent_and_a_missing_toolbox_cause_one_lookup(run):
    async def scenario(controller, world):
        await reach(controller, GroupPhase.RUNNING)
        await controller.groups.queue.close()
        _, agent, toolbox = (member.seat for member in world.groups[TEAM].members)
        await controller.hibernate(agent)
        await controller.delete_seat(toolbox)
        await eventually(lambda: not world.of_seat.count(toolbox))

        with counting(world) as calls:
            await controller.groups.reconcile(TEAM)

        assert (calls["lookup"], calls["list"]) == (1, 0)
        await eventually(lambda: world.serving(agent) and world.serving(toolbox))

    run(scenario)


def test_its_own_status_does_not_trigger_it_and_anothers_does(run):
    async def scenario(controller, world):
        await reach(controller, GroupPhase.SUSPENDED, suspend=True)
        groups, added = controller.groups, []
        await groups.queue.close()
        groups.queue.add = added.append
        found = world.groups[TEAM]

        await world.store.write_status(replace(found, status=replace(found.status, ready=7)))
        assert added == [TEAM]
        await groups.reconcile(TEAM)

        assert world.groups[TEAM].status.ready == 0
        assert added == [TEAM]

    run(scenario)


@pytest.mark.parametrize("has_finalizer", [True, False])
def test_deleting_applies_the_policy_though_no_status_was_written(run, has_finalizer):
    async def scenario(controller, world):
        main, agent = (SeatKey(APP, f"team/{name}") for name in ("main", "agent-1"))
        for seat in (main, agent):
            await controller.wake(seat, 600)
            await controller.save(seat)
        queue = controller.groups.queue
        add, queue.add = queue.add, lambda key: None
        await declare(controller, group(replicas=1, snapshotPolicy="main-only"))
        await world.store.set_finalizer(world.groups[TEAM], has_finalizer)
        assert world.groups[TEAM].status == GroupStatus()
        queue.add = add

        await world.store.delete(world.groups[TEAM])

        await eventually(
            lambda: not (world.of_function.count(APP) or world.tenures or world.groups)
        )
        assert await (await world.vault.history(main)).has_state()
        assert not await (await world.vault.history(agent)).has_state()

    run(scenario)


def test_a_hung_registry_call_does_not_keep_the_only_worker(run, relayed, monkeypatch):
    async def scenario(controller, world):
        await world.vault.store("default")
        stall.seats.add(SeatKey(APP, "stuck/main"))
        await declare(controller, group("stuck", suspend=True))
        await eventually(lambda: stall.reached)

        await reach(controller, GroupPhase.SUSPENDED, suspend=True)

        # A call that had timed out would have left its message.
        stuck = world.groups[Key("default", "stuck")].status
        assert (stuck.phase, stuck.members[0].message) == (GroupPhase.SUSPENDING, "")
        stall.release()

    monkeypatch.setattr(relayed, "fault", stall := Stall())
    run(scenario, workers=1)
