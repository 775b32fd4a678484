import asyncio

from hotseat.reconcile.cache import Cache
from hotseat.reconcile.queue import WorkQueue


def test_a_key_never_runs_twice_at_once_and_many_adds_give_one_rerun():
    async def scenario():
        runs, release, other_ran = [], asyncio.Event(), asyncio.Event()

        async def reconcile(key):
            runs.append(key)
            if key == "held":
                await release.wait()
            else:
                other_ran.set()

        queue = WorkQueue("test", reconcile)
        queue.add("held")
        await asyncio.sleep(0)
        for _ in range(5):
            queue.add("held")
        queue.add("other")
        await other_ran.wait()
        assert runs == ["held", "other"]
        release.set()
        for _ in range(20):
            await asyncio.sleep(0)
        assert runs == ["held", "other", "held"]

    asyncio.run(scenario())


def test_a_failure_is_tried_again_until_it_passes():
    async def scenario():
        runs, passed = [], asyncio.Event()

        async def reconcile(key):
            runs.append(key)
            if len(runs) < 4:
                raise OSError("not yet")
            passed.set()

        WorkQueue("test", reconcile).add("key")
        await asyncio.wait_for(passed.wait(), 30)
        assert len(runs) == 4

    asyncio.run(scenario())


def test_the_sooner_of_two_delays_holds():
    async def scenario():
        ran = asyncio.Event()

        async def reconcile(key):
            ran.set()

        queue = WorkQueue("test", reconcile)
        for seconds in (3600, 0.01, 3600):
            queue.add_after("key", seconds)
        assert await asyncio.wait_for(ran.wait(), 30)

    asyncio.run(scenario())


def test_a_listener_hears_what_is_there_and_then_sees_indexes_that_are_current():
    cache, heard = Cache(), []
    cache.put("a", 1)
    parity = cache.index(lambda n: None if n < 0 else n % 2)
    cache.listen(lambda old, new: heard.append((old, new, parity[0], parity[1])))

    cache.put("a", 2)
    cache.put("b", -1)
    cache.remove("a")

    assert heard == [(None, 1, [], [1]), (1, 2, [2], []), (None, -1, [2], []), (2, None, [], [])]
    assert parity.groups() == []


def test_a_census_counts_each_groups_sorts_and_looks_only_at_what_changed():
    cache, looked_at = Cache(), []

    def place_of(word):
        looked_at.append(word)
        return (word[0], len(word)) if word else None

    for key, word in enumerate(["an", "at", "ant", "be", ""]):
        cache.put(key, word)
    census = cache.census(place_of)
    assert (census["a"], census["b"], census["c"]) == ({2: 2, 3: 1}, {2: 1}, {})

    looked_at.clear()
    cache.put(0, "as")
    cache.put(2, "cat")
    cache.remove(3)

    assert (census["a"], census["b"], census["c"]) == ({2: 2}, {}, {3: 1})
    assert sorted(looked_at) == ["an", "ant", "as", "be", "cat"]
