import pytest
from msgspec.structs import replace

from harness import hibernation, pool
from harness.backends import MERGE, eventually, resource
from hotseat.backends.kubernetes import informer
from hotseat.backends.kubernetes.objects import LEASES
from hotseat.backends.kubernetes.tenures import TENURE, lease_of
from hotseat.model.errors import HotseatError, InvalidInput
from hotseat.model.hibernations import Desire, Hibernation
from hotseat.model.keys import Key, SeatKey
from hotseat.model.pools import Pool
from hotseat.model.tenures import Tenure
from hotseat.model.values import now

pytestmark = pytest.mark.anyio


def path_in(namespace):
    return f"/apis/hotseat.dev/v1/namespaces/{namespace}/hibernations"


def tenure_in(namespace):
    seat = SeatKey(Key(namespace, "app"), "secret-tenant")
    return Tenure(seat=seat, epoch=1, instance="python-a", since=now())


async def test_the_server_keeps_a_seat_fixed_and_others_keep_their_finalizers(
    lab, namespace, connect
):
    document, path = hibernation(namespace=namespace, tenant=42), f"{path_in(namespace)}/hold"
    document["metadata"]["finalizers"] = ["example.com/theirs"]
    assert lab.api("POST", path_in(namespace), document).status == 201
    for change in ({"tenant": "other"}, {"function": "other"}):
        refused = lab.api("PATCH", path, {"spec": {"seat": change}}, MERGE)
        assert "cannot be changed" in refused.json["message"]
    store = (await connect()).store
    (stored,) = store.watch(Hibernation).values()
    await store.write([replace(stored, spec=replace(stored.spec, desire=Desire.WAKE))])
    await store.set_finalizer(stored, True)
    await store.delete(stored)
    await store.set_finalizer(stored, False)
    assert not store.watch(Hibernation)
    assert lab.api("GET", path).json["metadata"]["finalizers"] == ["example.com/theirs"]
    lab.api("PATCH", path, {"metadata": {"finalizers": None}}, MERGE)


@pytest.mark.parametrize("served", ["listed", "all"])
async def test_without_the_crd_the_rest_is_served_and_the_cure_is_named(
    lab, namespace, connect, relay, monkeypatch, served
):
    async def undefined(call):
        # The server's own answer for a kind that it does not have.
        call.path = call.path.replace("/hibernations", "/undefineds")

    monkeypatch.setattr(informer, "_FIRST_RETRY_SECONDS", 0.02)
    relay.before = undefined
    namespaces = (namespace,) if served == "listed" else ()
    store = (await connect(relay.kubeconfig, namespaces=namespaces)).store
    assert not store.problems()
    both = [resource(pool(namespace=namespace)), resource(hibernation(namespace=namespace))]
    with pytest.raises(InvalidInput, match=r"kubectl apply .*deploy/chart/crds"):
        await store.write(both)
    await store.write(both[:1])
    assert both[0].key in store.watch(Pool)

    async def told():
        return [e.reason for _, e in await store.events() if e.namespace == namespace]

    assert await eventually(told) == ["CrdMissing"]
    relay.before = None
    lab.api("POST", path_in(namespace), hibernation(namespace=namespace))
    await eventually(lambda: both[1].key in store.watch(Hibernation))


async def test_a_tenure_that_cannot_be_read_is_never_taken_for_absent(lab, namespace, connect):
    first, given = (await connect()).store, tenure_in(namespace)
    tenure, path = await first.put_tenure(given), LEASES.at(lease_of(given.seat)).path
    metadata = lab.api("GET", path).json["metadata"]
    assert "secret-tenant" not in f"{metadata['name']}{metadata['labels']}"
    assert "ownerReferences" not in metadata
    lab.api("PATCH", path, {"metadata": {"annotations": {TENURE: "{"}}}, MERGE)
    await eventually(first.problems)
    assert dict(first.tenures()) == {given.seat: tenure}
    second = (await connect()).store
    assert metadata["name"] in second.problems()[namespace]
    for call in (
        second.read_tenure(given.seat),
        second.put_tenure(given),
        second.drop_tenure(tenure),
    ):
        with pytest.raises(HotseatError, match="holds no tenure that can be read"):
            await call
    lab.api("DELETE", path)
    await eventually(lambda: not (first.problems() or first.tenures()))


async def test_a_tenure_is_read_from_the_server_while_the_watch_lags(namespace, connect, relay):
    writer, reader = (await connect()).store, (await connect(relay.kubeconfig)).store
    relay.hold_watches()
    tenure = await writer.put_tenure(tenure_in(namespace))
    assert await reader.read_tenure(tenure.seat) == reader.tenures()[tenure.seat] == tenure
    await writer.drop_tenure(tenure)
    assert await reader.read_tenure(tenure.seat) is None
    assert not reader.tenures()


async def test_a_tenure_whose_answer_is_lost_does_not_lose_against_itself(
    namespace, connect, relay
):
    store, tenure = (await connect(relay.kubeconfig)).store, tenure_in(namespace)

    async def lose_once(call):
        relay.after = None
        call.hang_up()

    for epoch in (1, 2):
        relay.after = lose_once
        tenure = await store.put_tenure(replace(tenure, epoch=epoch))
        assert store.tenures()[tenure.seat].epoch == epoch
    assert relay.count("POST", "leases") == relay.count("PATCH", "leases") == 2


async def test_facts_that_cannot_be_read_are_never_taken_for_absent(lab, namespace, connect):
    store = (await connect()).store
    await store.remember("store", "a", replacing=None)
    path = f"/api/v1/namespaces/{namespace}/configmaps/hotseat-facts"
    lab.api("PATCH", path, {"data": {"facts.json": "["}}, MERGE)
    with pytest.raises(HotseatError, match=r"hotseat-facts.*cannot be read"):
        await store.recall("store")
