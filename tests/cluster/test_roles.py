"""The backend in this process, with no more rights than the chart gives a controller."""

import secrets
from datetime import timedelta

import pytest
from msgspec.structs import replace

from harness import hibernation
from harness.backends import eventually, resource
from harness.installation import SYSTEM, name
from hotseat.backends.kubernetes import kubelets
from hotseat.backends.kubernetes.backend import KubernetesSettings, open_backend, open_meter
from hotseat.backends.kubernetes.pod_spec import PodSettings
from hotseat.model.hibernations import Hibernation
from hotseat.model.instances import Instance, Phase
from hotseat.model.keys import Key
from hotseat.model.pools import Runtime
from hotseat.model.tenures import Tenure
from hotseat.model.values import now

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def settings(hotseat):
    """For a namespace that the installed controllers leave alone."""
    lab = hotseat.lab
    return KubernetesSettings(
        kubeconfig=lab.kubeconfig_with(lab.token_of("hotseat-controller", SYSTEM)),
        name="test",
        system_namespace=SYSTEM,
        namespaces=(SYSTEM,),
        pods=PodSettings(image="unused", public_key="unused"),
        kubelet_account="hotseat-meter",
        # The node's address leads nowhere outside the lab.
        kubelet_port=lab.network.forward("127.0.0.1", 10250),
    )


async def test_a_pod_is_read_from_its_kubelet(hotseat, settings, monkeypatch):
    # A pod that runs already: the kubelet takes up to 15 s over a new one's first sample.
    pod, long_ago = hotseat.pods_of("router")[0], now() - timedelta(hours=1)
    monkeypatch.setattr(kubelets, "APP_CONTAINER", "router")
    instance = Instance(
        name=name(pod),
        pool=Key(SYSTEM, "routers"),
        pool_revision="r1",
        runtime=Runtime.HTTP,
        phase=Phase.SERVING,
        since=long_ago,
        created_at=long_ago,
        host="",
        port=8080,
    )
    locate = kubelets.Kubelets.host_of

    async def through_the_forward(self, key):
        assert await locate(self, key) == pod["status"]["hostIP"]
        return "127.0.0.1"

    monkeypatch.setattr(kubelets.Kubelets, "host_of", through_the_forward)
    async with (
        open_backend(settings) as (_, instances, _),
        open_meter(settings, instances.client) as meter,
    ):

        async def memory_bytes():
            usage = (await meter.read([instance])).get(instance.key)
            assert not meter.problem()
            return usage and usage.memory_bytes

        assert 1e4 < await eventually(memory_bytes, 90) < 5e8


async def test_hibernations_tenures_and_facts_can_be_kept(settings):
    given, fact = resource(hibernation(namespace=SYSTEM)), secrets.token_hex(4)
    async with open_backend(settings) as (store, _, _):
        await store.write([given])
        stored = store.watch(Hibernation)[given.key]
        await store.write_status(stored)
        await store.set_finalizer(stored, True)
        await store.delete(stored)
        await store.set_finalizer(stored, False)
        tenure = await store.put_tenure(Tenure(seat=given.seat, epoch=1, instance="a", since=now()))
        await store.put_tenure(replace(tenure, epoch=2))
        await store.drop_tenure(await store.read_tenure(given.seat))
        await store.remember(fact, "1", replacing=None)
        assert await store.recall(fact) == "1"
