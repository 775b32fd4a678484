"""Each tenant is stopped at another of its registry calls, so one blow strikes every step."""

import contextlib
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Traffic, pool, until
from harness.registry_relay import Reply
from harness.sleepers import Hang, Seat, counter


def writes(call):
    return call.method not in ("GET", "HEAD")


def round_trip(seat):
    with contextlib.suppress(OSError):
        seat.try_to_hibernate()
        seat.call()


@pytest.fixture
def rig(up, registry, faults, request):
    """Awake seats that count 2, of which 1 is confirmed: one for each write of a round trip."""
    name = request.node.originalname.split("_")[2]
    resources = pool(), counter(name, queue={"timeout": "60s"})
    server = up(*resources, arguments=registry.arguments, env=registry.env)

    def prepare(tenant):
        seat = Seat(server, tenant, name)
        seat.add()
        seat.hibernate()
        seat.add()
        return seat

    scout, calls = prepare("scout"), []
    faults[scout] = calls.append
    round_trip(scout)
    steps = sum(map(writes, calls))
    assert steps >= 8
    with ThreadPoolExecutor(2 * steps) as threads:
        yield server, [*threads.map(prepare, map(str, range(steps)))], threads
        faults.release()


def assert_whole(server, seats, threads):
    def most_instances(_):
        alive = Counter(i["tenant"] for i in server.items("instances") if i["tenant"])
        return max(alive.values(), default=0)

    with Traffic(most_instances, 1) as watching:
        for seat in seats:
            until(lambda seat=seat: seat.call().status == 200, 60)
        assert [*threads.map(Seat.add, seats)] == [3] * len(seats)
        [*threads.map(Seat.hibernate, seats)]
        answers = [*threads.map(Seat.call, seats)]
    assert {(answer.start, answer.json["count"]) for answer in answers} == {("woken", 3)}
    assert set(watching.answers) <= {0, 1}


@pytest.mark.timeout(300)
def test_a_controller_that_is_killed_at_any_step_loses_nothing_even_if_its_push_lands_late(
    rig, registry, faults
):
    server, seats, threads = rig
    hangs = [Hang(number, after=number % 2, when=writes) for number in range(len(seats))]
    for seat, hang in zip(seats, hangs, strict=True):
        faults[seat] = hang
    trips = [threads.submit(round_trip, seat) for seat in seats]
    until(lambda: all(h.hangs.is_set() or t.done() for h, t in zip(hangs, trips, strict=True)), 60)
    assert sum(hang.hangs.is_set() for hang in hangs) >= len(hangs) - 2

    server.stop(signal.SIGKILL)
    server.start(*registry.arguments)
    [*threads.map(Seat.call, seats)]
    faults.release()

    assert_whole(server, seats, threads)


@pytest.mark.timeout(300)
def test_a_registry_that_dies_at_any_step_loses_nothing(rig, faults):
    server, seats, threads = rig

    def dying_after(count):
        seen = []

        def fault(call):
            seen.extend([call] * writes(call))
            if len(seen) == count + 1 and writes(call):
                call.relayed()  # It took effect, and its answer is lost.
            return Reply(502, {"Retry-After": "0"}) if len(seen) > count else None

        return fault

    for number, seat in enumerate(seats):
        faults[seat] = dying_after(number)
    [*threads.map(round_trip, seats)]
    faults.clear()

    assert_whole(server, seats, threads)
