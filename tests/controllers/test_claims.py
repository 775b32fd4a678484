import asyncio
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from aiohttp import web

from harness import until
from hotseat.model.keys import Key

THREE = ("a", "b", "c")


def at_once(fleet, routers, tenants):
    with ThreadPoolExecutor(len(tenants)) as threads:
        calls = [
            threads.submit(fleet.call, routers[number % len(routers)], tenant)
            for number, tenant in enumerate(tenants)
        ]
    return [call.result() for call in calls]


def assert_each_has_its_own(tenants, answers):
    assert [answer.status for answer in answers] == [200] * len(tenants), answers
    assert [answer.json["tenants"] for answer in answers] == [[tenant] for tenant in tenants]
    assert len({answer.instance for answer in answers}) == len(tenants)


def all_writes(fleet):
    return sum(map(fleet.claim_writes, fleet.controllers), Counter())


def test_many_claims_in_one_controller_are_each_given_another_pod(fleet):
    fleet.declare(warm=20)
    fleet.start_controllers("a")
    routers = fleet.start_routers("a")
    warm = fleet.await_warm(20)
    tenants = [f"t{number}" for number in range(20)]

    answers = at_once(fleet, routers, tenants)

    assert_each_has_its_own(tenants, answers)
    assert {answer.instance for answer in answers} == warm
    assert all_writes(fleet) == {"won": 20}


def test_racing_controllers_take_pods_of_their_own_share_with_one_write_each(fleet):
    fleet.declare(warm=45)
    fleet.start_controllers(*THREE)
    routers = fleet.start_routers("a", "b")
    warm = fleet.await_warm(45)
    shares = Counter(fleet.owner(Key(fleet.namespace, name), THREE) for name in warm)
    owners = {t: name for name in THREE for t in fleet.tenants_of(name, THREE, shares[name] // 2)}

    # No watch tells one controller of another's claim, so only the shares keep them apart.
    with fleet.lagging("c"):
        answers = at_once(fleet, routers, [*owners])

    assert_each_has_its_own(owners, answers)
    took_from = [fleet.owner(Key(fleet.namespace, a.instance), THREE) for a in answers]
    assert took_from == [*owners.values()]
    for name in THREE:
        assert fleet.claim_writes(name) == {"won": shares[name] // 2}


def test_a_controller_whose_share_is_empty_claims_from_the_whole_pool(fleet):
    fleet.declare(warm=1)
    fleet.start_controllers(*THREE)
    (router,) = fleet.start_routers("a")
    (only,) = fleet.await_warm(1)
    short = next(n for n in THREE if n != fleet.owner(Key(fleet.namespace, only), THREE))

    answer = fleet.call(router, *fleet.tenants_of(short, THREE, 1))

    assert (answer.instance, answer.start) == (only, "claimed")
    assert fleet.claim_writes(short) == all_writes(fleet) == {"won": 1}


def test_a_hundred_tenants_race_for_ten_pods_through_lagging_watches(fleet):
    fleet.declare(warm=10, queue={"timeout": "2m"})
    fleet.start_controllers(*THREE)
    routers = fleet.start_routers(*THREE)
    fleet.await_warm(10)
    tenants = [f"t{number}" for number in range(100)]

    with ThreadPoolExecutor(1) as thread:
        with fleet.lagging(*THREE):
            answers = thread.submit(at_once, fleet, routers, tenants)
            until(lambda: all_writes(fleet)["won"] == 10)
        assert_each_has_its_own(tenants, answers.result())

    assert sorted(t for orders in fleet.pods.orders.values() for t in orders) == sorted(tenants)
    assert all_writes(fleet)["won"] == 100


def test_a_conflict_leads_to_another_pod(fleet):
    fleet.declare(warm=2, pool_spec={"maxInstances": 2})
    fleet.start_controllers("a")
    (router,) = fleet.start_routers("a")
    warm = fleet.await_warm(2)
    relay, lost_to_a_rival = fleet.controllers["a"].relay, []

    async def rival_comes_first(call):
        if call.is_a("PATCH", "pods") and not lost_to_a_rival:
            lost_to_a_rival.append(call.path.rpartition("/")[2])
            change = {"metadata": {"labels": {"changed": "meanwhile"}}}
            fleet.lab.api("PATCH", call.path, change, "application/merge-patch+json")

    relay.before = rival_comes_first
    answer = fleet.call(router, "acme")

    assert answer.status == 200
    assert {answer.instance, *lost_to_a_rival} == warm
    assert fleet.claim_writes("a") == {"won": 1, "lost": 1}


@pytest.mark.parametrize("fault", ["gone", "ownerless", "refusing", "invalid"])
def test_a_bad_candidate_is_passed_over_and_does_not_stay(fleet, fault):
    fleet.declare(warm=2)
    fleet.start_controllers("a")
    (router,) = fleet.start_routers("a")
    fleet.await_warm(2)
    bad = []

    async def spoil_the_first(call):
        if call.is_a("PATCH", "pods") and not bad:
            bad.append(call.path.rpartition("/")[2])
            if fault == "gone":
                fleet.lab.api("DELETE", call.path, {"gracePeriodSeconds": 0})
            elif fault == "ownerless":
                change = {"metadata": {"ownerReferences": None}}
                fleet.lab.api("PATCH", call.path, change, "application/merge-patch+json")
            elif fault == "refusing":
                fleet.pods.refusing.update(bad)
        if fault == "invalid" and call.is_a("PATCH", f"pods/{bad and bad[0]}"):
            return web.json_response({"status": "Failure", "message": "denied"}, status=422)
        return None

    fleet.controllers["a"].relay.before = spoil_the_first
    answer = fleet.call(router, "acme")

    assert (answer.status, answer.json["tenants"]) == (200, ["acme"])
    assert answer.instance not in bad
    until(lambda: bad[0] not in {pod["metadata"]["name"] for pod in fleet.stored_pods()})


def test_a_claim_whose_answer_is_lost_serves_the_request_and_leaks_no_pod(fleet):
    fleet.declare(warm=2)
    fleet.start_controllers("a")
    (router,) = fleet.start_routers("a")
    fleet.await_warm(2)
    lost = []

    async def lose_the_first_answer(call):
        if call.is_a("PATCH", "pods") and not lost:
            lost.append(call)
            call.hang_up()

    fleet.controllers["a"].relay.after = lose_the_first_answer
    answer = fleet.call(router, "acme")

    assert lost
    assert answer.status == 200
    claimed = "hotseat.dev/seat"
    until(lambda: [p["metadata"]["name"] for p in fleet.stored_pods(claimed)] == [answer.instance])


def test_an_empty_pool_starts_one_pod_for_a_claim_at_another_controller(fleet):
    fleet.declare(warm=0)
    fleet.start_controllers("a", "b")
    (router,) = fleet.start_routers("a")
    until(lambda: fleet.items(fleet.controllers["a"], "pools")[0]["status"]["lastGood"])
    until(lambda: not fleet.stored_pods())
    keeper = fleet.owner(Key(fleet.namespace, "python"), "ab")
    (claimer,) = {"a", "b"} - {keeper}
    relay = fleet.controllers[keeper].relay
    created = relay.count("POST", "pods")

    async def slow_to_claim(call):
        if call.is_a("PATCH", "pods"):
            await asyncio.sleep(0.3)

    fleet.controllers[claimer].relay.before = slow_to_claim
    answer = fleet.call(router, *fleet.tenants_of(claimer, "ab", 1))

    assert (answer.status, answer.start) == (200, "cold")
    assert relay.count("POST", "pods") == created + 1
