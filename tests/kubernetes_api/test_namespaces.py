import asyncio

import pytest

from harness import pool
from harness.backends import MERGE, create_in, eventually, resource, scratch_namespace
from hotseat.backends.kubernetes import informer, scopes
from hotseat.model.errors import HotseatError, InvalidInput
from hotseat.model.keys import Key
from hotseat.model.pools import Pool

pytestmark = pytest.mark.anyio

RULES = [
    {"apiGroups": [""], "resources": ["pods", "events"], "verbs": ["list", "watch", "create"]},
    {"apiGroups": ["hotseat.dev"], "resources": ["*"], "verbs": ["list", "watch", "create"]},
    {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["list", "watch"]},
]


@pytest.fixture
def other(lab):
    with scratch_namespace(lab) as name:
        yield name


def allow(lab, namespace, account_namespace):
    """Let the default service account of one namespace work in another."""
    rbac, named = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}", {"name": "hotseat"}
    subject = {"kind": "ServiceAccount", "name": "default", "namespace": account_namespace}
    binding = {"metadata": named, "subjects": [subject], "roleRef": {"kind": "Role", **named}}
    assert lab.api("POST", f"{rbac}/roles", {"metadata": named, "rules": RULES}).status == 201
    assert lab.api("POST", f"{rbac}/rolebindings", binding).status == 201


def label(lab, namespace, labels):
    lab.api("PATCH", f"/api/v1/namespaces/{namespace}", {"metadata": {"labels": labels}}, MERGE)


async def test_by_default_a_namespace_made_later_is_served(lab, connect):
    store, instances, *_ = await connect(namespaces=())
    with scratch_namespace(lab) as later:
        await store.write([resource(pool(namespace=later))])
        assert (await create_in(store, instances, Key(later, "python"))).key in instances.watch()
    with pytest.raises(InvalidInput, match="not found"):
        await store.write([resource(pool(namespace="absent"))])


async def test_a_namespace_outside_the_list_is_neither_seen_nor_written(other, connect):
    await (await connect(namespaces=(other,))).store.write([resource(pool(namespace=other))])
    store = (await connect()).store
    assert not store.watch(Pool)
    with pytest.raises(InvalidInput, match="add it to --namespaces"):
        await store.write([resource(pool("second", other))])


@pytest.mark.parametrize("slow", ["pools", "leases", "pods"])
async def test_a_selected_namespace_comes_and_goes_whole_with_pools_around_pods(
    lab, namespace, connect, relay, slow
):
    await (await connect()).create()
    store, instances, *_ = await connect(
        relay.kubeconfig, namespaces=(), selector=f"{namespace}=on"
    )
    order, answer = [], asyncio.Event()
    store.watch(Pool).listen(lambda _, new: order.append("+pool" if new else "-pool"))
    instances.watch().listen(lambda _, new: order.append("+pod" if new else "-pod"))

    async def before(call):
        if call.is_a("list", slow):
            await answer.wait()

    relay.before = before
    label(lab, namespace, {namespace: "on"})
    await eventually(lambda: relay.count("watch", "pods" if slow == "pools" else "pools"))
    assert order == []
    answer.set()
    await eventually(instances.watch)
    label(lab, namespace, {namespace: None})
    await eventually(lambda: not instances.watch())
    label(lab, namespace, {namespace: "on"})
    await eventually(instances.watch)
    assert order == ["+pool", "+pod", "-pod", "-pool", "+pool", "+pod"]
    label(lab, namespace, {namespace: None})


async def test_a_forbidden_namespace_is_reported_and_served_once_allowed(
    lab, namespace, other, connect, monkeypatch
):
    monkeypatch.setattr(informer, "_FIRST_RETRY_SECONDS", 0.05)
    allow(lab, namespace, namespace)
    kubeconfig = lab.kubeconfig_with(lab.token_of("default", namespace))
    controller = await connect(kubeconfig, namespaces=(other, namespace))
    store = controller.store
    await controller.create()
    assert list(store.problems()) == [other]
    ((_, event),) = await eventually(store.events)
    assert other in event.message
    assert "forbidden" in event.message
    with pytest.raises(HotseatError, match="forbidden"):
        await store.write([resource(pool(namespace=other))])
    allow(lab, other, namespace)
    await eventually(lambda: not store.problems())
    await store.write([resource(pool(namespace=other))])


async def test_a_namespace_that_hangs_holds_up_no_other(
    namespace, other, connect, relay, monkeypatch
):
    monkeypatch.setattr(scopes, "_PATIENCE_SECONDS", 0.2)
    answer = asyncio.Event()

    async def before(call):
        if other in call.path:
            await answer.wait()

    relay.before = before
    controller = await connect(relay.kubeconfig, namespaces=(other, namespace))
    await eventually(lambda: list(controller.store.problems()) == [other])
    await controller.create()
    answer.set()
    await eventually(lambda: not controller.store.problems())


async def test_a_controller_that_may_not_list_everything_fails_with_the_cure(
    lab, namespace, connect
):
    allow(lab, namespace, namespace)
    kubeconfig = lab.kubeconfig_with(lab.token_of("default", namespace))
    with pytest.raises(HotseatError, match=r"pools cannot be listed.*forbidden.*roles"):
        await connect(kubeconfig, namespaces=())
