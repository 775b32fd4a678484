import asyncio

import pytest
from msgspec.structs import replace

from hotseat.backends.protocols import Conflict
from hotseat.model.keys import Key, SeatKey
from hotseat.model.tenures import Tenure
from hotseat.model.values import now

pytestmark = pytest.mark.anyio


def tenure_in(backend):
    seat = SeatKey(Key(backend.namespace, "app"), "Acme / ü")
    return Tenure(seat=seat, epoch=1, instance="python-a", instance_uid="u", since=now(), by="c")


async def winners(*rivals):
    outcomes = await asyncio.gather(*rivals, return_exceptions=True)
    return [outcome for outcome in outcomes if not isinstance(outcome, Conflict)]


async def test_of_rivals_for_a_tenure_one_wins_and_it_outlasts_a_restart(backend):
    store, given = backend.store, tenure_in(backend)
    assert await store.read_tenure(given.seat) is None
    (first,) = await winners(*(store.put_tenure(given) for _ in range(4)))
    assert replace(first, version="") == given
    (second,) = await winners(*(store.put_tenure(replace(first, epoch=2)) for _ in range(4)))
    assert (second.epoch, dict(store.tenures())) == (2, {given.seat: second})
    await backend.restart()
    assert dict(backend.store.tenures()) == {given.seat: second}
    assert await backend.store.read_tenure(given.seat) == second


async def test_an_earlier_holder_can_neither_change_nor_drop_a_tenure(backend):
    store, given = backend.store, tenure_in(backend)
    first = await store.put_tenure(given)
    second = await store.put_tenure(first)
    with pytest.raises(Conflict):
        await store.drop_tenure(first)
    for _ in range(2):
        await store.drop_tenure(second)
        assert not store.tenures()
    with pytest.raises(Conflict):
        await store.put_tenure(second)
    await backend.restart()
    third = await backend.store.put_tenure(given)
    for outdated in (given, first, second):
        for write in (backend.store.put_tenure, backend.store.drop_tenure):
            with pytest.raises(Conflict):
                await write(outdated)
    assert await backend.store.read_tenure(given.seat) == third


async def test_a_fact_changes_only_from_the_value_that_was_read(backend):
    store, name = backend.store, "marker of https://example.com/ü"
    assert await store.recall(name) is None
    with pytest.raises(Conflict):
        await store.remember(name, "b", replacing="a")
    assert await winners(*(store.remember(name, v, replacing=None) for v in "abc")) == [None]
    await asyncio.gather(
        store.remember(name, "", replacing=await store.recall(name)),
        store.remember("other", "1", replacing=None),
    )
    with pytest.raises(Conflict):
        await store.remember(name, "d", replacing=None)
    await backend.restart()
    assert [await backend.store.recall(each) for each in (name, "other")] == ["", "1"]
