import math

import pytest
from hypothesis import given, strategies as st

from hotseat.decisions.peaks import Peaks
from hotseat.decisions.scaling import MIN_CLAIMS_AT_ONCE, Load, claims_due, window_seconds, wish
from hotseat.model.functions import FunctionSpec, Scale
from hotseat.model.instances import Usage
from hotseat.model.values import Duration, IdleTimeout, Quantity

counts = st.integers(0, 200)
cores = st.lists(st.none() | st.floats(0, 4), min_size=1, max_size=20)


def spec(concurrency=0, **scale):
    return FunctionSpec(pool="any", concurrency=concurrency, scale=Scale(**{"max": 10**6, **scale}))


def by_cpu(readings):
    load = Load(0, 0, [Usage(cpu_cores=reading) for reading in readings])
    return wish(spec(target_cpu=Quantity("500m")), load).instances


@given(counts, counts, counts, st.integers(1, 20), st.none() | st.integers(1, 20))
def test_without_a_limit_those_who_wait_are_not_load(running, queued, serving, most, target):
    policy, usage = spec(max=most, target_in_flight=target), [Usage()] * serving
    wished = wish(policy, Load(running, queued, usage))
    assert wished == wish(policy, Load(running, 0, usage))
    assert 1 <= wished.instances <= most


@given(counts, counts, st.integers(1, 20))
def test_under_a_limit_there_is_a_slot_for_everyone_and_no_spare_instance(running, queued, limit):
    count = wish(spec(limit), Load(running, queued, [])).instances
    assert count * limit >= running + queued
    assert count == 1 or (count - 1) * limit < running + queued


@given(st.integers(0, 2000), st.integers(1, 50), st.integers(1, 20))
def test_a_steady_load_comes_to_rest_in_one_step(running, serving, target):
    def next_size(size):
        return wish(spec(target_in_flight=target), Load(running, 0, [Usage()] * size)).instances

    size = next_size(serving)
    assert next_size(size) == size
    assert running <= size * target * 1.1 + 1e-6


@pytest.mark.parametrize(("each", "count"), [(0.44, 9), (0.46, 10), (0.54, 10), (0.56, 12)])
def test_a_tenth_either_way_changes_nothing(each, count):
    assert by_cpu([each] * 10) == count


@given(cores, st.data())
def test_missing_readings_never_cause_a_change_that_some_true_ones_would_not(readings, data):
    count, cautious = len(readings), by_cpu(readings)
    if cautious > count:
        truth = [data.draw(st.floats(0, 4)) if r is None else r for r in readings]
        assert by_cpu(truth) >= cautious
    elif cautious < count:
        truth = [data.draw(st.floats(0, 0.5)) if r is None else r for r in readings]
        assert by_cpu(truth) <= cautious


def test_a_measure_with_no_readings_holds_the_seat_as_it_is():
    policy = spec(target_in_flight=5, target_memory=Quantity("1Gi"))
    assert wish(policy, Load(0, 0, [Usage()] * 4)) == (
        4,
        "0 in flight, at a target of 5 each; memory unknown, at a target of 1Gi each",
    )


def test_the_highest_measure_wins():
    policy = spec(target_in_flight=5, target_cpu=Quantity("1"), target_memory=Quantity("100Mi"))
    assert wish(policy, Load(6, 0, [Usage(0.1, 450 * 2**20)])).instances == 5


@given(counts, counts, counts, st.integers(-5, 200), st.booleans())
def test_claims_allow_for_those_on_their_way_and_are_bounded(wanted, serving, coming, room, proven):
    due = claims_due(wanted, serving=serving, on_their_way=coming, room=room, proven=proven)
    if due:
        assert 0 < due <= room
        assert serving + coming + due <= wanted
        assert coming + due <= (max(MIN_CLAIMS_AT_ONCE, serving) if proven else 1)
    else:
        assert wanted <= serving + coming or coming or room <= 0
    again = {"serving": serving, "on_their_way": coming + due, "room": room - due}
    assert claims_due(wanted, **again, proven=proven) == 0


@pytest.mark.parametrize(
    ("idle", "after", "seconds"), [("5s", None, 5), ("never", None, 90), ("5s", "10m", 600)]
)
def test_the_window_follows_the_idle_timeout_unless_it_is_given(idle, after, seconds):
    scale = Scale(down_after=after and Duration(after))
    policy = FunctionSpec(pool="any", idle_timeout=IdleTimeout(idle), scale=scale)
    assert window_seconds(policy) == seconds


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 5)), min_size=1), st.integers(0, 20))
def test_the_peak_is_the_highest_value_that_stood_within_the_window(notes, window):
    peaks, now, stood = Peaks(), 0, [[0, math.inf]]
    for value, pause in notes:
        now += pause
        peaks.note(value, now)
        stood[-1][1] = now
        stood.append([value, math.inf])

    highest, lapses_in = peaks.highest(now, window)

    assert highest == max(value for value, until in stood if until > now - window)
    assert lapses_in == math.inf or peaks.highest(now + lapses_in, window)[0] < highest
    assert len(peaks._steps) <= 10
