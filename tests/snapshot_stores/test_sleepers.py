import os
from datetime import timedelta

import pytest

from harness.snapshot_stores import FUNCTION, Hold, history, repository_of, save
from hotseat.model.errors import InvalidInput
from hotseat.model.keys import Key
from hotseat.model.values import now
from hotseat.snapshots import history as history_module, seat_index, sleepers as sleepers_module
from hotseat.snapshots.sleepers import cursor_of, expired, functions, sleepers


async def listed(store, *arguments, **options):
    return [sleeper.seat for sleeper in (await sleepers(store, *arguments, **options)).items]


async def test_pages_give_each_seat_once_while_others_go(place):
    store = await place.store()
    others = [Key("default", "notes-2"), Key("team", "notes")]
    seats = [history(store, t) for t in "abc"] + [history(store, "a", key) for key in others]
    for seat in seats:
        await save(seat, 1, b"12345")
    keys = sorted((seat.seat for seat in seats), key=cursor_of)

    first = await sleepers(store, limit=2)
    await history(store, keys[0].tenant, keys[0].function).delete()
    second = await sleepers(store, after=first.cursor, limit=2)
    third = await sleepers(store, after=second.cursor, limit=2)

    items = first.items + second.items + third.items
    assert ([item.seat for item in items], third.cursor) == (keys, None)
    assert {item.latest.workspace_bytes for item in items} == {5}
    assert await listed(store, "team") == await listed(store, "team", "notes") == [seats[4].seat]
    assert await listed(store, None, "notes-2") == []
    assert await functions(store) == [FUNCTION, others[1]]


async def test_a_listing_takes_no_path_from_its_caller(folder):
    store = await folder.store()
    assert await listed(store, "..", "..") == []
    with pytest.raises(InvalidInput, match="cursor"):
        await sleepers(store, after="../x")


async def test_a_lost_entry_returns_with_the_next_save(place):
    seat = history(store := await place.store())
    await save(seat, 1, b"a")
    await seat_index.seats_index(store, FUNCTION).remove(seat.seat.digest())
    assert await listed(store) == await functions(store) == []
    await save(seat, 1, b"a")
    assert await listed(store) == [seat.seat]


async def test_a_listing_finishes_a_deletion_that_was_cut_short(folder):
    seat = history(store := await folder.store())
    await save(seat, 1, b"a")
    await (await Hold(seat, "remove").reach(seat.delete())).kill()

    assert await listed(store) == []

    assert not {"1-1", "hibernate"} & await repository_of(seat).tags()
    assert await seat_index.seats_index(store, FUNCTION).names() == []


async def test_a_seat_that_is_saved_while_it_is_being_deleted_stays_listed(folder):
    store = await folder.store()
    old, new = history(store), history(store)
    await save(old, 1, b"a")
    deleting = await Hold(old, "remove", after=True).reach(old.delete(2))
    await save(new, 3, b"b")
    await deleting.finish()
    assert await listed(store) == [new.seat]


async def test_an_unreadable_seat_is_listed_with_its_problem_and_never_expires(folder):
    seat = history(store := await folder.store())
    folder.file_of(seat, (await save(seat, 1, os.urandom(9))).digest).unlink()

    (sleeper,) = (await sleepers(store)).items

    assert (sleeper.seat, sleeper.latest) == (seat.seat, None)
    assert "1-1" in sleeper.problem
    assert [s async for s in expired(store, FUNCTION, now() + timedelta(days=1))] == []
    await seat.delete()
    assert await listed(store) == []


async def test_expiry_reads_only_the_seats_that_may_be_due(place, monkeypatch):
    store, start, read = await place.store(), now(), []
    old, young = history(store, "old"), history(store, "young")

    async def save_on(day, seat):
        monkeypatch.setattr(history_module, "now", lambda: start + timedelta(day))
        await save(seat, 1, b"a")

    async def due_on(day):
        read.clear()
        return [s.seat async for s in expired(store, FUNCTION, start + timedelta(day))]

    look_up = sleepers_module._look_up
    monkeypatch.setattr(sleepers_module, "_look_up", lambda *a: read.append(a) or look_up(*a))
    await save_on(1, old)
    await save_on(1, young)
    assert (await due_on(0), len(read)) == ([], 2)
    assert (await due_on(0), len(read)) == ([], 0)
    await save_on(5, young)
    assert (await due_on(3), len(read)) == ([old.seat], 2)
    await old.delete()
    assert (await due_on(4), len(read)) == ([], 0)
    assert len(await seat_index.ages_index(store, FUNCTION).names()) == 1
