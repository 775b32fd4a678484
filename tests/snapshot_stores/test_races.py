"""Each race is held open at the call where it matters."""

import pytest

from harness.snapshot_stores import Hold, content, repository_of, save
from hotseat.model.errors import NotFound
from hotseat.snapshots.history import Fenced


async def rivals(place):
    old, new = await place.history(), await place.history()
    await save(old, 1, b"first", final=False)
    return old, new


def first_write(seat):
    return "2-0" if repository_of(seat).conditional else "fence-2"


async def test_a_push_that_lands_after_a_wake_is_refused_and_loses(place):
    old, new = await rivals(place)
    pushing = await Hold(old, "put").reach(save(old, 1, b"late"))

    await new.begin(2, "new")

    with pytest.raises(Fenced):
        await pushing.finish()
    assert await content(new, await new.begin(3, "next")) == b"first"


async def test_a_commit_between_a_wakers_read_and_its_write_is_what_it_starts_from(place):
    old, new = await rivals(place)
    waking = await Hold(new, "put", first_write(new)).reach(new.begin(2, "new"))

    await save(old, 1, b"confirmed")

    woken = await waking.finish()
    assert (await content(new, woken), woken.from_final) == (b"confirmed", True)


async def test_a_waker_that_is_killed_after_its_first_write_hides_no_confirmed_commit(remote):
    old, new = await rivals(remote)
    written = Hold(new, "put", after=True)
    waking = await Hold(new, "put").reach(new.begin(2, "new"))
    await save(old, 1, b"confirmed")

    await (await written.reach(waking.finish())).kill()

    assert await content(old) == b"confirmed"
    assert await old.highest_epoch() == 2


async def test_a_commit_after_a_wakers_last_look_is_refused(remote):
    old, new = await rivals(remote)
    waking = await Hold(new, "put", "2-0").reach(new.begin(2, "new"))

    with pytest.raises(Fenced):
        await save(old, 1, b"would be lost")

    assert await content(new, await waking.finish()) == b"first"


async def test_of_two_wakers_with_one_epoch_only_one_begins(place):
    one, other = await rivals(place)
    waking = await Hold(one, "put").reach(one.begin(2, "one"))

    await other.begin(2, "other")

    with pytest.raises(Fenced):
        await waking.finish()
    assert (await one.latest()).holder == "other"


async def test_a_waker_that_is_about_to_write_keeps_another_out_of_its_epoch(remote):
    one, other = await rivals(remote)
    waking = await Hold(one, "put", "2-0").reach(one.begin(2, "one"))

    with pytest.raises(Fenced):
        await other.begin(2, "other")

    assert (await waking.finish()).holder == "one"


@pytest.mark.parametrize("late", ["push", "wake"])
async def test_nothing_that_lands_after_a_deletion_brings_the_seat_back(place, late):
    old, new = await rivals(place)
    work = save(old, 1, b"late") if late == "push" else old.begin(2, "old")
    held = await Hold(old, "put", "1-2" if late == "push" else "2-0").reach(work)

    await new.delete(3)

    with pytest.raises(Fenced):
        await held.finish()
    assert await new.latest() is None
    assert (await new.begin(4, "new")).layers == ()
    with pytest.raises(NotFound):
        await new.restore("1-2")


async def test_a_reader_whose_snapshot_is_pruned_under_it_reads_the_newer_one(place):
    old, new = await rivals(place)
    reading = await Hold(new, "get").reach(new.latest())

    saved = await save(old, 1, b"second")
    await old.prune(1)

    assert await reading.finish() == saved
