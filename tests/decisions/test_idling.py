import math
import sys
from itertools import pairwise
from random import Random

from hypothesis import given, settings, strategies as st

from hotseat.decisions.idling import MAX_SPANS, NEW_SEAT_SECONDS, Gaps, Span

DAY = 86_400
lengths = st.one_of(st.floats(-5, 10), st.floats(0, 4000), st.floats(0, 1e7), st.just(60.0))
histories = st.lists(lengths, max_size=60)
periods = st.floats(math.log(4), math.log(DAY)).map(math.exp)
lateness = st.lists(st.floats(0, 1), min_size=4, max_size=30)


def after(history, now=0.0):
    gaps = Gaps()
    for length in history:
        gaps.add(now, now + length)
        now += max(0, length)
    return gaps


def is_ready(gaps, arrival, start_seconds=0.2):
    first, *later = gaps.plan(0, start_seconds)
    return arrival <= first.end or any(b + start_seconds <= arrival <= e for b, e in later)


def misses(history):
    gaps, now, missed = Gaps(), 0.0, []
    for length in history:
        missed.append(not is_ready(gaps, length))
        gaps.add(now, now := now + length)
    return missed


def test_a_seat_never_seen_is_kept_for_the_default_time():
    assert Gaps().plan(1000, 1) == (Span(1000, 1000 + NEW_SEAT_SECONDS),)


@settings(max_examples=50, deadline=None)
@given(histories, st.floats(-1e9, 1e9), st.floats(0, 600))
def test_a_plan_is_a_few_finite_spans_in_order_from_now(history, now, start_seconds):
    plan = after(history).plan(now, start_seconds)

    edges = [edge for span in plan for edge in span]
    assert 1 <= len(plan) <= MAX_SPANS
    assert edges[0] == now
    assert all(one < other < math.inf for one, other in pairwise(edges))
    assert all(end - begin > start_seconds for begin, end in plan[1:])


@settings(max_examples=20, deadline=None)
@given(histories)
def test_a_seats_memory_is_bounded(history):
    gaps = after(history * 20)

    parts = [gaps, *(getattr(gaps, name) for name in Gaps.__slots__)]
    assert sum(map(sys.getsizeof, parts)) < 800


@settings(max_examples=50, deadline=None)
@given(histories)
def test_asking_for_a_plan_changes_no_later_one(history):
    asked, now = Gaps(), 0.0
    for length in history:
        asked.plan(now, 1)
        asked.add(now, now + length)
        now += max(0, length)

    assert asked.plan(now, 1) == after(history).plan(now, 1)


@settings(max_examples=50, deadline=None)
@given(st.lists(st.integers(1, 5000), max_size=40), st.integers(-(10**9), 10**9))
def test_the_clocks_origin_does_not_matter(history, origin):
    assert after(history, origin).plan(0, 1) == after(history).plan(0, 1)


@settings(max_examples=50, deadline=None)
@given(periods, lateness)
def test_after_four_periods_a_seat_is_released_and_claimed_ahead(period, delays):
    gaps = after(period + delay for delay in delays)

    kept, ahead = gaps.plan(0, 0.5)

    assert kept.end <= 1
    assert period / 3 < ahead.begin <= period - 0.5
    assert period < ahead.end < 1.25 * period + 3


@settings(max_examples=50, deadline=None)
@given(periods, st.floats(0, 600))
def test_a_periodic_seat_is_ready_however_long_a_start_takes(period, start_seconds):
    assert is_ready(after([period] * 6), period, start_seconds)


@settings(max_examples=30, deadline=None)
@given(periods, periods)
def test_a_seat_that_changes_its_period_is_soon_met_again(before, now):
    assert not any(misses([before] * 20 + [now] * 30)[30:])


def test_gaps_that_alternate_are_both_met_without_holding_throughout():
    gaps = after([900, 2700] * 5)

    assert is_ready(gaps, 900)
    assert is_ready(gaps, 2700)
    assert not is_ready(gaps, 1800)


def test_a_burst_does_not_make_a_seat_forget_its_hour():
    random = Random(1)
    hours = [[*(random.uniform(1, 20) for _ in range(100)), 3600] for _ in range(5)]

    assert not any(misses([gap for hour in hours for gap in hour])[101:])


def test_a_busy_seat_is_not_taken_for_a_clock_when_its_gaps_agree_by_chance():
    random = Random(1)

    assert not any(misses([random.uniform(3, 9) for _ in range(3000)])[20:])


def test_a_polled_seat_that_also_has_visitors_is_kept_between_polls():
    assert sum(misses([*[30] * 20, 11, 19] * 10)) == 1


def test_frequent_callers_are_waited_for_and_rare_ones_are_not():
    random = Random(1)
    frequent = after(random.expovariate(1 / 300) for _ in range(100))
    rare = after(random.expovariate(1 / DAY) for _ in range(100))

    assert frequent.plan(0, 1)[0].end > 900
    assert rare.plan(0, 1)[0].end < NEW_SEAT_SECONDS


@settings(max_examples=50, deadline=None)
@given(histories, lengths, st.floats(0, 600))
def test_the_quick_answer_never_promises_more_than_the_plan(history, seconds, start_seconds):
    gaps = after(history)

    assert not gaps.surely_keeps(seconds) or gaps.plan(0, start_seconds)[0].end > seconds
