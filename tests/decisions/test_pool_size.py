from hypothesis import given
from hypothesis import strategies as st

from hotseat.decisions.backoff import FIRST_SECONDS, LAST_SECONDS, Backoff
from hotseat.decisions.pools import MAX_STARTING, Stock, shortfall
from hotseat.model.resources import PoolSpec, Warm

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


def test_backoff_doubles_up_to_a_limit_and_is_forgotten_in_time():
    backoff, pauses = Backoff(), []
    for _ in range(9):
        backoff = backoff.after_failure(max(0, backoff.until))
        pauses.append(backoff.pause)

    assert pauses == [0.5, 1, 2, 4, 8, 16, LAST_SECONDS, LAST_SECONDS, LAST_SECONDS]
    assert backoff.after_failure(backoff.until - 1) == backoff
    assert backoff.after_failure(backoff.forgotten_at).pause == FIRST_SECONDS
