from collections import Counter

from hypothesis import given, strategies as st

from hotseat.decisions.sharing import SPARE, Ground, Holding, recalls


def seat(name, count=1, idle=0.0, **traits):
    usual = {"running": int(not idle), "streaming": False, "age_seconds": 60, "had_turn": True}
    return [Holding(f"{name}{n}", name, idle, **usual | traits) for n in range(count)]


def taken(ranks, *seats):
    return [r.holding.name for r in recalls(ranks, [h for each in seats for h in each])]


@st.composite
def pools(draw):
    traits = {name: st.booleans() for name in ("streaming", "had_turn", "recalled", "stubborn")}
    idle = st.sampled_from([0, 0, 0.5, 5, 50])
    shapes = draw(st.lists(st.tuples(st.integers(1, 6), idle, st.fixed_dictionaries(traits))))
    return [h for n, (count, i, t) in enumerate(shapes) for h in seat(f"{n}-", count, i, **t)]


@given(st.lists(st.integers(0, 6) | st.just(SPARE), max_size=12), pools())
def test_a_busy_seat_is_never_left_with_less_than_a_taker_that_had_some(ranks, holdings):
    chosen = recalls(ranks, holdings)

    assert len({recall.holding.name for recall in chosen}) == len(chosen)
    assert len(chosen) <= sum(rank < SPARE for rank in ranks)
    left = Counter(holding.seat for holding in holdings)
    for rank, recall in zip(sorted(ranks), chosen, strict=False):
        left[recall.holding.seat] -= 1
        if rank and recall.ground is not Ground.IDLE:
            assert left[recall.holding.seat] >= rank + 1


@given(pools())
def test_a_tenant_with_nothing_is_always_given_a_turn(holdings):
    if any(holding.had_turn and not holding.stubborn for holding in holdings):
        assert recalls([0], holdings)


@given(st.lists(st.integers(0, 12), min_size=2, max_size=6).filter(lambda c: sum(c) >= len(c)))
def test_seats_that_all_want_more_end_with_equal_shares(counts):
    for _ in range(sum(counts) + 1):
        holdings = [h for n, count in enumerate(counts) for h in seat(f"{n}-", count)]
        if not (chosen := recalls([min(counts)], holdings)):
            break
        counts[counts.index(min(counts))] += 1
        counts[int(chosen[0].holding.seat[:-1])] -= 1
    else:
        raise AssertionError(f"the shares never come to rest: {counts}")
    assert max(counts) - min(counts) <= 1


def test_the_longest_idle_go_first_and_then_the_seat_that_holds_most():
    seats = seat("flood", 3), seat("busy"), seat("idle", idle=5), seat("idler", idle=50)
    assert taken([0] * 4, *seats) == ["idler0", "idle0", "flood0", "flood1"]


def test_a_pause_between_requests_does_not_cost_a_tenant_its_place_beside_a_flood():
    assert taken([0], seat("flood", 3), seat("quiet", idle=0.2)) == ["flood0"]
    assert taken([3], seat("flood", 3), seat("quiet", idle=5)) == []


def test_a_seat_keeps_its_only_instance_until_it_has_had_its_turn():
    assert taken([0], seat("new", had_turn=False)) == []
    assert taken([0], seat("new", age_seconds=1), seat("old", age_seconds=2)) == ["old0"]


def test_a_recall_stands_until_some_seat_falls_idle():
    assert taken([0], seat("flood", 3), seat("slow", recalled=True)) == ["slow0"]
    assert taken([0], seat("slow", recalled=True), seat("idle", idle=2)) == ["idle0"]


def test_an_instance_that_a_stream_keeps_is_the_last_resort():
    assert taken([0], seat("streams", 3, stubborn=True), seat("other")) == ["other0"]
    assert taken([0], seat("streams", 1, stubborn=True)) == []
