import random

import pytest
from hypothesis import given, strategies as st

from hotseat.decisions.backoff import FIRST_SECONDS, LAST_SECONDS, Backoff
from hotseat.decisions.pools import MAX_STARTING, Demand, Stock, shortfall
from hotseat.model.pools import PoolSpec, Warm

counts = st.integers(0, 30)


@given(counts, counts, counts, counts, counts, st.integers(1, 60), st.booleans(), st.booleans())
def test_a_pool_stays_within_its_bounds_and_comes_to_rest(
    least, claimed, warm, starting, waiting, limit, failing, proven
):
    spec = PoolSpec(warm=Warm(min=least), max_instances=limit)
    stock = Stock(claimed + warm + starting, warm, starting, waiting)

    change = shortfall(spec, least, stock, failing=failing, proven=proven)

    assert change >= -(warm + starting)
    if change > 0:
        assert stock.total + change <= limit
        assert starting + change <= (1 if failing else MAX_STARTING)
    stopped_starting = min(starting, max(0, -change))
    starting += max(0, change) - stopped_starting
    warm -= max(0, -change) - stopped_starting
    after = Stock(stock.total + change, warm, starting, waiting)
    assert shortfall(spec, least, after, failing=failing, proven=proven) >= 0
    if change >= 0:
        assert shortfall(spec, least, after, failing=failing, proven=proven) == 0


def test_a_pool_starts_one_for_each_waiter_beyond_its_minimum():
    spec = PoolSpec(warm=Warm(min=2))
    assert shortfall(spec, 2, Stock(10, 0, 1, 3), failing=False, proven=True) == 4


@given(st.lists(st.tuples(st.floats(0, 3), counts)), st.floats(0.01, 5), counts, counts)
def test_a_pool_sizes_itself_within_its_bounds_and_returns_to_its_least(claims, start, least, more):
    warm, demand, now = Warm(min=least, max=least + more), Demand(start), 0
    for pause, waiting in claims:
        demand.claimed(now := now + pause, waiting)
        assert warm.min <= demand.size(warm, now) <= warm.max
    assert demand.size(warm, now + warm.down_after.seconds) == least


@pytest.mark.parametrize(("rate", "start"), [(0.5, 2), (5, 0.1), (5, 2), (50, 2)])
def test_nearly_all_of_a_random_stream_of_claims_find_a_warm_instance(rate, start):
    warm, demand, chance = Warm(min=0, max=1000), Demand(), random.Random(1)
    demand.started(start)
    now, starting, cold, sizes = 0, [], 0, []
    for _ in range(3000):
        now += chance.expovariate(rate)
        starting = [ready for ready in starting if ready > now]
        sizes.append(demand.size(warm, now))
        cold += len(starting) >= sizes[-1]
        starting.append(now + start)
        demand.claimed(now)
    assert cold < 0.05 * 3000
    assert sum(sizes) / len(sizes) < 2 * rate * start + 8


def test_backoff_doubles_up_to_a_limit_and_is_forgotten_in_time():
    backoff, pauses = Backoff(), []
    for _ in range(9):
        backoff = backoff.after_failure(max(0, backoff.until))
        pauses.append(backoff.pause)

    assert pauses == [0.5, 1, 2, 4, 8, 16, LAST_SECONDS, LAST_SECONDS, LAST_SECONDS]
    assert backoff.after_failure(backoff.until - 1) == backoff
    assert backoff.after_failure(backoff.forgotten_at).pause == FIRST_SECONDS
