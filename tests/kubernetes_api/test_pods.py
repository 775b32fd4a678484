import base64
import contextlib

import pytest
from aiohttp import web
from msgspec.structs import replace

from harness.backends import MERGE, claim_for, eventually, scratch_namespace, seen
from harness.kubelet import container
from hotseat.backends.kubernetes import logs
from hotseat.backends.kubernetes.objects import PODS
from hotseat.model.errors import HotseatError, NoCapacity, StartFailed
from hotseat.model.functions import EnvSource
from hotseat.model.instances import Phase
from hotseat.model.keys import Key
from hotseat.model.pools import Pool
from hotseat.model.values import to_json

pytestmark = pytest.mark.anyio

RUNNING = {"running": {}}


def app(state, **more):
    return {"containerStatuses": [container("app", state, **more)]}


def exited(code, reason="Error"):
    return {"terminated": {"exitCode": code, "reason": reason}}


async def how_it_ended(controller, instance):
    return await eventually(lambda: controller.instances.watch()[instance.key].ended)


async def test_a_pod_carries_its_pools_labels_and_goes_with_its_pool(lab, namespace, connect):
    controller = await connect()
    marks = {"labels": {"team": "a", "app.kubernetes.io/managed-by": "another"}}
    instance = await controller.create(podTemplate={"metadata": marks})
    labels = lab.api("GET", PODS.at(instance.key).path).json["metadata"]["labels"]
    assert labels.items() >= {"team": "a", "hotseat.dev/pool": "python"}.items()
    assert labels["app.kubernetes.io/managed-by"] == "hotseat"
    assert (instance.phase, instance.ended) == (Phase.STARTING, None)
    await controller.store.delete(controller.store.watch(Pool)[controller.pool])
    # The garbage collector looks for new kinds every 30 s.
    await eventually(lambda: not controller.instances.watch(), 90)


async def test_a_quota_is_no_capacity_in_the_servers_words(lab, namespace, connect):
    quotas, hard = f"/api/v1/namespaces/{namespace}/resourcequotas", {"pods": "1"}
    lab.api("POST", quotas, {"metadata": {"name": "small"}, "spec": {"hard": hard}})
    await eventually(lambda: lab.api("GET", f"{quotas}/small").json["status"].get("used"))
    controller = await connect()
    await controller.create()
    with pytest.raises(NoCapacity) as refusal:
        await controller.create()
    assert "exceeded quota: small, requested: pods=1" in refusal.value.summary
    assert len(controller.instances.watch()) == 1


async def test_an_invalid_pod_fails_the_start_with_the_cause_for_the_operator(connect):
    controller = await connect()
    with pytest.raises(StartFailed) as refusal:
        await controller.create(podTemplate={"spec": {"dnsPolicy": "Wrong"}})
    assert not isinstance(refusal.value, NoCapacity)
    assert "dnsPolicy" in refusal.value.detail


async def test_creations_whose_answers_are_lost_make_one_pod(lab, namespace, connect, relay):
    controller = await connect(relay.kubeconfig)
    relay.hold_watches()

    async def lose_the_answer(call):
        if call.is_a("POST", "pods"):
            call.hang_up()

    relay.after = lose_the_answer
    for _ in range(5):
        with pytest.raises(HotseatError) as failure:
            await controller.create()
        assert not isinstance(failure.value, StartFailed)
    relay.after = None
    instance = await controller.create()
    assert [p["metadata"]["name"] for p in lab.items(PODS.within(namespace).path)] == [
        instance.name
    ]


async def test_a_pod_whose_answer_was_lost_leaves_its_name_to_no_other(connect, relay):
    controller = await connect(relay.kubeconfig)

    async def lose_the_answer(call):
        if call.is_a("POST", "pods"):
            call.hang_up()

    relay.after = lose_the_answer
    with pytest.raises(HotseatError):
        await controller.create()
    relay.after = None
    [first] = await eventually(lambda: list(controller.instances.watch().values()))
    await controller.instances.release(first)
    await eventually(lambda: not controller.instances.watch())
    assert (await controller.create()).name != first.name


async def test_a_released_pod_drains_until_it_is_gone(namespace, connect, kubelet):
    one, other = await connect(), await connect()
    kubelet.switch(finishes=False)
    claimed = await one.instances.claim(await one.warm(), claim_for(namespace))
    await one.instances.release(claimed)
    draining = one.instances.watch()[claimed.key]
    assert draining.alive_in(Phase.DRAINING)
    assert await seen(other.instances, claimed.key, Phase.DRAINING) == draining
    await other.instances.release(draining)
    kubelet.switch(finishes=True)
    await eventually(lambda: not one.instances.watch())


async def test_a_stateful_pod_is_deleted_once_its_agent_is_ready_and_gets_a_day_to_save(
    lab, namespace, connect, kubelet
):
    controller = await connect()
    instances, refusals = controller.instances, [HotseatError("it is starting again")]
    kubelet.switch(finishes=False)
    claimed = await instances.claim(await controller.warm(), replace(claim_for(namespace), epoch=1))
    serving = await instances.advance(claimed, Phase.SERVING)

    async def prepare_agent(instance):
        if refusals:
            raise refusals.pop()

    instances.prepare_agent = prepare_agent
    await instances.release(await instances.advance(serving, Phase.DRAINING))
    path = f"/api/v1/namespaces/{namespace}/pods/{claimed.name}"
    assert lab.api("GET", path).json["metadata"]["deletionGracePeriodSeconds"] == 24 * 3600
    assert not await instances.is_gone(claimed.key, claimed.uid)
    assert await instances.is_gone(claimed.key, "an-earlier-one")
    lab.api("DELETE", f"{path}?gracePeriodSeconds=0")
    assert await instances.is_gone(claimed.key, claimed.uid)


async def test_each_way_of_ending_is_named(namespace, connect, kubelet):
    controller = await connect()
    agent = container("agent", RUNNING, restartCount=1, lastState=exited(137, "OOMKilled"))
    for status, words in [
        (app(exited(3)), "exited with status 3"),
        (app(exited(0, "Completed")), "exited with status 0"),
        (app(exited(137, "OOMKilled")), "OOMKilled"),
        (app(RUNNING, restartCount=1, lastState=exited(1)), "status 1 and was restarted"),
        ({"initContainerStatuses": [agent]}, 'lost its container "agent"'),
        ({"phase": "Failed", "reason": "Evicted", "message": "low on disk"}, "evicted: low on"),
        ({"conditions": [{"type": "Ready", "status": "False"}]}, "no longer Ready"),
    ]:
        claimed = await controller.instances.claim(await controller.warm(), claim_for(namespace))
        kubelet.report(claimed.key, status)
        assert words in await how_it_ended(controller, claimed)


async def test_a_pending_pod_says_what_it_waits_for(connect, kubelet):
    kubelet.switch(starts=False)
    controller = await connect()
    instance = await controller.create()

    async def says(words):
        return words in await controller.instances.last_output(instance)

    stuck = {"type": "PodScheduled", "status": "False", "message": "0/3 nodes have the memory"}
    kubelet.report(instance.key, {"conditions": [stuck]})
    await eventually(lambda: says("0/3 nodes have the memory"))
    waiting = {"waiting": {"reason": "ImagePullBackOff", "message": "no such tag"}}
    kubelet.report(instance.key, {"conditions": None, **app(waiting)})
    assert "image cannot be pulled" in await how_it_ended(controller, instance)
    assert await says("no such tag")


@pytest.mark.parametrize(
    "metadata",
    [
        {"ownerReferences": None},
        {"annotations": None},
        {"annotations": {"hotseat.dev/claim": "{"}},
        {"annotations": {"hotseat.dev/draining-since": "soon"}},
        {
            "annotations": {
                "hotseat.dev/claim": to_json(claim_for("another-namespace")).decode(),
                "hotseat.dev/claimed-at": "2030-01-01T00:00:00Z",
            }
        },
    ],
)
async def test_a_damaged_pod_has_ended_and_can_be_removed(lab, connect, kubelet, metadata):
    controller = await connect()
    key = (warm := await controller.warm()).key
    assert lab.api("PATCH", PODS.at(key).path, {"metadata": metadata}, MERGE).status == 200
    await how_it_ended(controller, warm)
    instance = controller.instances.watch()[key]
    assert instance.claim is None
    if instance.phase is not Phase.DRAINING:
        instance = await controller.instances.advance(instance, Phase.DRAINING)
    assert instance.phase is Phase.DRAINING
    await controller.instances.release(instance)
    await eventually(lambda: not controller.instances.watch())


def add_secret(lab, namespace, name, data):
    encoded = {key: base64.b64encode(value).decode() for key, value in data.items()}
    body = {"metadata": {"name": name}, "data": encoded}
    assert lab.api("POST", f"/api/v1/namespaces/{namespace}/secrets", body).status == 201


async def test_secrets_come_from_the_functions_own_namespace_only(lab, namespace, connect):
    instances = (await connect()).instances
    add_secret(lab, namespace, "one", {"A": b"1", "B": "é".encode(), "EMPTY": b""})
    add_secret(lab, namespace, "two", {"A": b"2"})
    add_secret(lab, namespace, "binary", {"KEY": b"hidden\xff"})
    sources = [EnvSource(secret="one"), EnvSource(secret="two")]
    assert await instances.read_env(namespace, sources) == {"A": "2", "B": "é", "EMPTY": ""}
    with scratch_namespace(lab) as other:
        add_secret(lab, other, "theirs", {"A": b"hidden"})
        for source, words in [
            (EnvSource(secret="theirs"), "there is no secret"),
            (EnvSource(secret=f"../../{other}/secrets/theirs"), "is not a name"),
            (EnvSource(secret="binary"), "not UTF-8"),
            (EnvSource(inherit=("HOME",)), "only on one machine"),
        ]:
            with pytest.raises(StartFailed, match=words) as failure:
                await instances.read_env(namespace, [source])
            assert "hidden" not in str(failure.value)


async def test_registry_credentials_are_for_the_controller_alone(lab, namespace, connect):
    instances = (await connect()).instances
    assert await instances.docker_config(namespace) is None
    add_secret(lab, namespace, "hotseat-registry", {".dockerconfigjson": b"{}"})
    assert await instances.docker_config(namespace) == b"{}"
    with pytest.raises(StartFailed, match="registry credentials"):
        await instances.read_env(namespace, [EnvSource(secret="hotseat-registry")])


async def test_output_that_cannot_be_read_is_said_and_fails_nothing(namespace, connect, kubelet):
    controller = await connect()
    claimed = await controller.instances.claim(await controller.warm(), claim_for(namespace))
    assert "its output cannot be read" in await controller.instances.last_output(claimed)
    function = claimed.seat.function
    ((line,),) = [b async for b in controller.instances.logs(function, "acme", follow=False)]
    assert (line.instance, "cannot be read" in line.text) == (claimed.name, True)
    assert not [b async for b in controller.instances.logs(function, "other", follow=False)]


async def test_following_takes_in_later_pods_and_repeats_no_line_after_a_break(
    namespace, connect, relay, kubelet, monkeypatch
):
    monkeypatch.setattr(logs, "_RETRY_SECONDS", 0.01)
    controller = await connect(relay.kubeconfig)

    async def ends_early(call):
        """As a kubelet's stream that is cut, and overlaps when taken up again."""
        if call.path.endswith("/log"):
            count = min(relay.count("GET", f"{call.path.split('/')[-2]}/log"), 3)
            lines = (f"2030-01-01T00:00:00.00000000{n}Z line {n}\n" for n in range(count))
            return web.Response(text="".join(lines))
        return None

    relay.before, texts = ends_early, []
    reading = controller.instances.logs(Key(namespace, "app"), None, follow=True)
    async with contextlib.aclosing(reading):
        assert await anext(reading) == []
        await controller.instances.claim(await controller.warm(), claim_for(namespace))
        while len(texts) < 3:
            texts += [line.text for line in await anext(reading)]
    assert texts == ["line 0", "line 1", "line 2"]
