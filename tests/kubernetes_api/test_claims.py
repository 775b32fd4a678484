"""Races between controllers. A held watch keeps one of them on an old view."""

import asyncio

import pytest

from harness.backends import MERGE, claim_for, eventually, seen
from hotseat.backends.kubernetes.objects import PODS
from hotseat.backends.protocols import Conflict
from hotseat.model.instances import Phase

pytestmark = pytest.mark.anyio


def stored(lab, instance):
    return lab.api("GET", PODS.at(instance.key).path)


def edit(lab, instance, **metadata):
    answer = lab.api("PATCH", PODS.at(instance.key).path, {"metadata": metadata}, MERGE)
    assert answer.status == 200, answer


def writes(controller):
    tallies = controller.instances.client.requests.items()
    return sum(n for t, n in tallies if t.resource == "pods" and t.verb in ("apply", "patch"))


@pytest.fixture
async def rivals(connect, relay, kubelet):
    """A warm pod, a controller that sees what happens to it, and one that does not."""
    current, stale = await connect(), await connect(relay.kubeconfig)
    warm = await current.warm()
    assert await seen(stale.instances, warm.key) == warm
    relay.hold_watches()
    return warm, current, stale


@pytest.mark.parametrize("manager", ["its-own", "shared"])
async def test_of_eight_controllers_one_wins_with_one_write_each(
    lab, namespace, connect, relay, kubelet, manager
):
    names = {"name": manager} if manager == "shared" else {}
    controllers = [await connect(relay.kubeconfig, **names) for _ in range(8)]
    key = (await controllers[0].create()).key
    views = [await seen(c.instances, key) for c in controllers]
    relay.hold_watches()
    results = await asyncio.gather(
        *(
            c.instances.claim(v, claim_for(namespace))
            for c, v in zip(controllers, views, strict=True)
        ),
        return_exceptions=True,
    )
    (won,) = (result for result in results if not isinstance(result, Conflict))
    assert [c.instances.watch()[key] for c in controllers] == [won] * 8
    assert [writes(c) for c in controllers] == [1] * 8
    labels = stored(lab, won).json["metadata"]["labels"]
    assert labels["hotseat.dev/function"] == "app"
    assert labels["hotseat.dev/seat"] == won.seat.digest()


async def test_a_claim_is_an_apply_under_the_controllers_name(lab, namespace, connect, kubelet):
    controller = await connect(name="controller-a")
    claimed = await controller.instances.claim(await controller.warm(), claim_for(namespace))
    managers = stored(lab, claimed).json["metadata"]["managedFields"]
    assert ("controller-a", "Apply") in [(m["manager"], m["operation"]) for m in managers]


async def test_a_stale_shrink_loses_against_a_claim(namespace, rivals):
    warm, current, stale = rivals
    claimed = await current.instances.claim(warm, claim_for(namespace))
    with pytest.raises(Conflict):
        await stale.instances.advance(warm, Phase.DRAINING)
    assert stale.instances.watch()[warm.key] == claimed


async def test_a_stale_release_spares_a_pod_that_was_claimed(lab, namespace, rivals):
    warm, current, stale = rivals
    await current.instances.claim(warm, claim_for(namespace))
    await stale.instances.release(warm)
    answer = stored(lab, warm)
    assert answer.status == 200
    assert "deletionTimestamp" not in answer.json["metadata"]


async def test_a_stale_claim_loses_against_a_shrink(namespace, rivals):
    warm, current, stale = rivals
    draining = await current.instances.advance(warm, Phase.DRAINING)
    with pytest.raises(Conflict):
        await stale.instances.claim(warm, claim_for(namespace))
    assert stale.instances.watch()[warm.key] == draining


async def test_a_status_update_fails_neither_an_advance_nor_a_release(namespace, rivals, kubelet):
    warm, current, stale = rivals
    kubelet.report(warm.key, {"message": "one"})
    draining = await stale.instances.advance(warm, Phase.DRAINING)
    kubelet.report(warm.key, {"message": "two"})
    await stale.instances.release(draining)
    await eventually(lambda: not current.instances.watch())


async def test_a_pod_that_was_retired_meanwhile_does_not_begin_to_serve(namespace, rivals):
    warm, current, stale = rivals
    claimed = await stale.instances.claim(warm, claim_for(namespace))
    await current.instances.advance(
        await seen(current.instances, warm.key, Phase.CLAIMED), Phase.DRAINING
    )
    with pytest.raises(Conflict):
        await stale.instances.advance(claimed, Phase.SERVING)


@pytest.mark.parametrize("fate", ["gone", "made anew", "terminating", "ownerless", "dead"])
async def test_a_bad_candidate_conflicts_once_and_is_then_known(
    lab, namespace, rivals, kubelet, fate
):
    warm, _, stale = rivals
    path, pod = PODS.at(warm.key).path, stored(lab, warm).json
    kubelet.switch(finishes=False, starts=False)
    if fate == "ownerless":
        edit(lab, warm, ownerReferences=None)
    elif fate == "dead":
        kubelet.exit(warm.key, 1)
    else:
        lab.api("DELETE", path if fate == "terminating" else f"{path}?gracePeriodSeconds=0")
    if fate == "made anew":
        del pod["metadata"]["resourceVersion"]
        assert lab.api("POST", PODS.within(namespace).path, pod).status == 201
    for _ in range(2):
        with pytest.raises(Conflict):
            await stale.instances.claim(warm, claim_for(namespace))
    assert writes(stale) == 1
    assert not any(i.alive_in(Phase.WARM) for i in stale.instances.watch().values())
    answer = stored(lab, warm)
    assert (answer.status == 404) == (fate == "gone")
    assert b"hotseat.dev/claim" not in answer.body


async def test_a_pod_that_refuses_every_claim_is_given_up(lab, namespace, connect, kubelet):
    controller = await connect()
    warm = await controller.warm()
    edit(lab, warm, labels={"hotseat.dev/function": "set-by-another-manager"})
    for _ in range(2):
        with pytest.raises(Conflict):
            await controller.instances.claim(warm, claim_for(namespace))
    assert "cannot be claimed" in controller.instances.watch()[warm.key].ended


async def test_a_write_whose_answer_was_lost_still_wins(namespace, rivals, relay):
    warm, _, stale = rivals

    async def lose_the_answer(call):
        relay.after = None
        call.hang_up()

    relay.after = lose_the_answer
    claimed = await stale.instances.claim(warm, claim := claim_for(namespace))
    relay.after = lose_the_answer
    serving = await stale.instances.advance(claimed, Phase.SERVING)
    assert (serving.claim, serving.phase, writes(stale)) == (claim, Phase.SERVING, 4)
