import pytest
from msgspec.structs import replace

from harness import function, hibernation, pool
from harness.backends import changes_of, eventually, resource
from hotseat.backends.protocols import Conflict
from hotseat.model.declared import Condition
from hotseat.model.errors import InvalidInput
from hotseat.model.functions import Function, FunctionStatus, FunctionVersion, Program
from hotseat.model.hibernations import Desire, Hibernation, HibernationPhase, HibernationStatus
from hotseat.model.pools import Pool, PoolStatus, PoolVersion
from hotseat.model.reports import Event
from hotseat.model.resources import FINALIZER
from hotseat.model.values import now

pytestmark = pytest.mark.anyio


async def written(backend, new):
    await backend.store.write([new])
    return backend.store.watch(type(new))[new.key]


async def a_pool(backend, **spec):
    return await written(backend, resource(pool(namespace=backend.namespace, **spec)))


def with_metadata(stored, **changes):
    return replace(stored, metadata=replace(stored.metadata, **changes))


def resized(stored, size):
    return replace(stored, spec=replace(stored.spec, max_instances=size))


async def test_what_is_written_is_in_the_cache_at_once_and_after_a_restart(backend):
    template = {"spec": {"nodeSelector": {"a": "yes", "b": "1"}, "priority": 1, "x": None}}
    routes = [{"host": "{tenant}.example.com", "methods": ["GET"]}, {"tenant": "007"}]
    given = [
        resource(pool(namespace=backend.namespace, podTemplate=template, resources={"cpu": 0.5})),
        resource(
            function(
                namespace=backend.namespace,
                code={"inline": "é\n", "exclude": []},
                env={"EMPTY": "", "N": "1.10", "NULL": "null"},
                routes=routes,
                idleTimeout="never",
                timeout="1500ms",
            )
        ),
    ]
    await backend.store.write(given)
    stored = [backend.store.watch(type(r))[r.key] for r in given]
    assert [r.spec for r in stored] == [r.spec for r in given]
    for metadata in (r.metadata for r in stored):
        assert metadata.generation == 1
        assert all((metadata.uid, metadata.resource_version, metadata.creation_timestamp))
    await backend.restart()
    assert [backend.store.watch(type(r))[r.key] for r in given] == stored


async def test_only_a_change_of_spec_raises_the_generation(backend):
    stored = await written(backend, await a_pool(backend))
    stored = await written(backend, with_metadata(stored, labels={"team": "a"}))
    assert stored.metadata.generation == 1
    assert (await written(backend, resized(stored, 7))).metadata.generation == 2


async def test_labels_and_annotations_can_be_set_and_removed(backend):
    given = with_metadata(await a_pool(backend), labels={"a": "1"}, annotations={"b": "2", "c": ""})
    stored = await written(backend, given)
    assert stored.metadata.labels == {"a": "1"}
    assert stored.metadata.annotations == {"b": "2", "c": ""}
    stored = await written(backend, with_metadata(stored, labels={}, annotations={"c": "3"}))
    assert (stored.metadata.labels, stored.metadata.annotations) == ({}, {"c": "3"})


async def test_a_second_creation_or_an_outdated_write_conflicts(backend):
    first = await a_pool(backend)
    with pytest.raises(Conflict):
        await a_pool(backend)
    second = await written(backend, resized(first, 7))
    with pytest.raises(Conflict):
        await backend.store.write([resized(first, 8)])
    with pytest.raises(Conflict):
        await backend.store.write_status(replace(first, status=PoolStatus(warm=1)))
    assert backend.store.watch(Pool)[first.key] == second


async def test_one_conflict_keeps_the_whole_write_from_happening(backend):
    first = await a_pool(backend)
    await written(backend, resized(first, 7))
    with pytest.raises(Conflict):
        await backend.store.write([resource(function(namespace=backend.namespace)), first])
    await backend.restart()
    assert not backend.store.watch(Function)


async def test_spec_and_status_are_written_apart(backend):
    stored = await a_pool(backend, preload=["json"], podTemplate={"a": None})
    ready = Condition(
        type="Ready", status="True", reason="Warm", message="", last_transition_time=now()
    )
    good = PoolVersion(revision="r1", spec=stored.spec)
    status = PoolStatus(observed_generation=1, conditions=(ready,), warm=2, last_good=good)
    await backend.store.write_status(replace(resized(stored, 7), status=status))
    after = backend.store.watch(Pool)[stored.key]
    assert (after.spec, after.status, after.metadata.generation) == (stored.spec, status, 1)
    after = await written(backend, replace(resized(after, 7), status=PoolStatus()))
    assert (after.spec.max_instances, after.status) == (7, status)
    await backend.store.write_status(replace(after, status=PoolStatus()))
    assert backend.store.watch(Pool)[stored.key].status == PoolStatus()


async def test_a_functions_versions_read_back_as_written(backend):
    stored = await written(backend, resource(function(namespace=backend.namespace)))
    program = Program(pool="python", code=stored.spec.code, env={"A": "1"}, command=("a", "1"))
    status = FunctionStatus(versions=(FunctionVersion(revision="f1", program=program),))
    await backend.store.write_status(replace(stored, status=status))
    await backend.restart()
    assert backend.store.watch(Function)[stored.key].status == status


async def test_a_deletion_spares_a_resource_made_anew(backend):
    changes = changes_of(backend.store.watch(Pool))
    first = await a_pool(backend)
    await backend.store.delete(first)
    assert not backend.store.watch(Pool)
    for write in (backend.store.delete, backend.store.write_status):
        with pytest.raises(Conflict):
            await write(first)
    second = await a_pool(backend)
    with pytest.raises(Conflict):
        await backend.store.delete(first)
    assert second.metadata.uid != first.metadata.uid
    assert changes == [(None, first), (first, None), (None, second)]


async def a_hibernation(backend, **spec):
    return await written(backend, resource(hibernation(namespace=backend.namespace, **spec)))


async def test_a_hibernation_may_change_its_desire_but_not_its_seat(backend):
    stored = await a_hibernation(backend, tenant="007 ü/")
    assert stored.status.phase is HibernationPhase.PENDING
    status = HibernationStatus(phase=HibernationPhase.HIBERNATED, snapshot="3-1")
    await backend.store.write_status(replace(stored, status=status))
    stored = backend.store.watch(Hibernation)[stored.key]
    stored = await written(backend, replace(stored, spec=replace(stored.spec, desire=Desire.WAKE)))
    moved = replace(stored.spec, seat=replace(stored.spec.seat, tenant="other"))
    with pytest.raises(InvalidInput, match=r"spec\.seat: cannot be changed"):
        await backend.store.write([replace(stored, spec=moved)])
    await backend.restart()
    assert backend.store.watch(Hibernation)[stored.key] == stored
    assert (stored.seat.tenant, stored.spec.desire, stored.status) == ("007 ü/", "Wake", status)


async def test_a_finalizer_holds_a_deleted_resource_until_it_is_removed(backend):
    first = await a_hibernation(backend)
    for _ in range(2):
        await backend.store.set_finalizer(first, True)
    held = backend.store.watch(Hibernation)[first.key]
    held = await written(backend, with_metadata(held, labels={"a": "1"}, finalizers=()))
    assert (held.metadata.finalizers, held.metadata.generation) == ((FINALIZER,), 1)
    for _ in range(2):
        await backend.store.delete(first)
        marked = backend.store.watch(Hibernation)[first.key]
        assert marked.metadata.deletion_timestamp
        assert marked.metadata.generation == 2
    await backend.restart()
    assert backend.store.watch(Hibernation)[first.key] == marked
    with pytest.raises(Conflict, match="still being deleted"):
        await backend.store.write([marked])
    await backend.store.write_status(replace(marked, status=HibernationStatus(snapshot="1-1")))
    for _ in range(2):
        await backend.store.set_finalizer(first, False)
        assert not backend.store.watch(Hibernation)
    await a_hibernation(backend)


async def test_a_finalizer_is_not_set_or_removed_on_a_resource_made_anew(backend):
    first = await a_hibernation(backend)
    await backend.store.set_finalizer(first, True)
    await backend.store.set_finalizer(first, False)
    await backend.store.delete(first)
    second = await a_hibernation(backend)
    with pytest.raises(Conflict):
        await backend.store.set_finalizer(first, True)
    await backend.store.set_finalizer(second, True)
    await backend.store.set_finalizer(first, False)
    assert backend.store.watch(Hibernation)[first.key].metadata.finalizers == (FINALIZER,)
    await backend.store.set_finalizer(second, False)


async def test_events_come_back_whole_and_in_order(backend):
    about = {"namespace": backend.namespace, "type": "Warning", "time": now()}
    events = [
        Event(reason="StartFailed", message="line\nnext é", pool="python", **about),
        Event(reason="Claimed", message="", function="app", tenant="a/ ü", instance="i", **about),
    ]
    for event in events:
        backend.store.record(event)

    async def all_kept():
        return len(kept := await backend.store.events()) == 2 and kept

    (first, one), (second, two) = await eventually(all_kept)
    assert [one, two] == events
    assert first < second
