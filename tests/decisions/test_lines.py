from hypothesis import given, strategies as st

from hotseat.decisions.lines import Place, standing_of

_ARRIVALS = st.lists(st.sampled_from([1.0, 2.0, 3.0]), min_size=1, max_size=3)
_LINES = st.dictionaries(st.integers(0, 2), _ARRIVALS, min_size=1)


@given(st.dictionaries(st.sampled_from("abcd"), _LINES, min_size=1))
def test_one_controller_has_nobody_ahead_and_no_rival(lines):
    counts = {name: {r: len(times) for r, times in line.items()} for name, line in lines.items()}
    firsts = {name: {r: min(times) for r, times in line.items()} for name, line in lines.items()}
    heads = [Place(*min(by_rank.items()), name) for name, by_rank in firsts.items()]
    free = [head for head in heads if standing_of(head, counts, firsts).ahead == 0]
    assert free == [min(heads)]
    assert not standing_of(free[0], counts, firsts).rivals


def test_a_lower_rank_goes_before_a_longer_wait():
    counts = {"a": {0: 2, 1: 5}, "b": {1: 1}}
    firsts = {"a": {0: 9.0, 1: 8.0}, "b": {1: 1.0}}
    assert standing_of(Place(1, 1.0, "b"), counts, firsts) == (2, {"a"})


def test_a_controller_of_an_older_release_is_a_rival_within_a_rank():
    assert standing_of(Place(1, 1.0, "b"), {"a": {1: 4}}, {}) == (0, {"a"})
    assert standing_of(Place(1, 1.0, "b"), {"a": {0: 3, 1: 4, 2: 5}}, {}) == (3, {"a"})
    assert standing_of(Place(1, 1.0, "b"), {"a": {2: 5}}, {}) == (0, set())
