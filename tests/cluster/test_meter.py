from datetime import timedelta

import pytest
from msgspec.structs import replace

from harness.backends import eventually
from harness.installation import SYSTEM
from hotseat.backends.kubernetes.backend import KubernetesSettings, open_backend, open_meter
from hotseat.backends.kubernetes.pod_spec import PodSettings

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


async def test_the_charts_roles_are_enough_to_read_a_pod_from_its_kubelet(project, declared):
    lab = project.lab
    project.apply(*declared())
    project.served()
    settings = KubernetesSettings(
        kubeconfig=lab.kubeconfig_with(lab.token_of("hotseat-controller", SYSTEM)),
        name="reader",
        system_namespace=SYSTEM,
        namespaces=(project.namespace,),
        pods=PodSettings(image="unused", public_key="unused"),
        kubelet_account="hotseat-meter",
        # The node's address leads nowhere outside the lab.
        kubelet_port=lab.network.forward("127.0.0.1", 10250),
    )
    async with (
        open_backend(settings) as (_, instances, _),
        open_meter(settings, instances.client) as meter,
    ):
        locate = meter._kubelets.host_of

        async def through_the_forward(pod):
            assert await locate(pod) == "10.88.0.1"
            return "127.0.0.1"

        meter._kubelets.host_of, meter.period_seconds = through_the_forward, 0.5
        (instance,) = instances.watch().values()
        # The kubelet's first sample will do: its second, and so a rate, may take 15 s.
        instance = replace(instance, since=instance.since - timedelta(minutes=1))

        async def memory_bytes():
            usage = (await meter.read([instance])).get(instance.key)
            assert not meter.problem()
            return usage and usage.memory_bytes

        assert 1e4 < await eventually(memory_bytes, 90) < 2e8
