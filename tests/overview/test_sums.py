import pytest
from hypothesis import given, strategies as st

from hotseat.controller.activity.windows import Window
from hotseat.decisions.ring import Ring
from hotseat.model.instances import Start
from hotseat.wire.tallies import BOUNDS_SECONDS, EMPTY_HISTOGRAM, NOTHING, Tally, quantile

SIZE = len(EMPTY_HISTOGRAM)
counts = st.integers(1, 1000)
tallies = st.builds(
    Tally,
    latency=st.tuples(*[st.integers(0, 9)] * SIZE),
    refused=counts,
    starts=st.dictionaries(st.sampled_from(Start), counts),
    ends=st.dictionaries(st.sampled_from(["Reaped", "Evicted"]), counts),
)


@given(tallies, tallies)
def test_a_total_tells_what_was_added_and_one_that_fell_began_anew(earlier, added):
    assert (earlier + added).since(earlier) == added
    assert earlier.since(earlier + added) == earlier


def test_a_quantile_lies_in_its_bucket():
    at = BOUNDS_SECONDS.index(0.1)
    histogram = tuple({at: 98, SIZE - 1: 2}.get(n, 0) for n in range(SIZE))

    assert 0.05 < quantile(histogram, 0.5) < 0.1
    assert quantile(histogram, 0.99) == BOUNDS_SECONDS[-1]
    assert quantile(EMPTY_HISTOGRAM, 0.5) is None


def test_a_window_shows_quiet_steps_and_forgets_old_ones():
    window = Window(5, 3)
    window.add(101, Tally(refused=1))
    window.add(112, Tally(refused=2))
    window.add(50, Tally(refused=4))  # The clock was set back.

    assert [sample.requests for sample in window.samples(0, 116)] == [1, 0, 6]
    window.expire(121)
    assert window.total(0, 121).requests == 6
    window.expire(200)
    assert (bool(window), window.tally) == (False, NOTHING)


def test_the_rings_portions_are_those_of_the_keys():
    ring = Ring("abc")
    owners = [ring.owner(str(number)) for number in range(20_000)]

    assert ring.portions() == {m: pytest.approx(owners.count(m) / 20_000, abs=0.01) for m in "abc"}
