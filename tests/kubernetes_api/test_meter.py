"""The lab has no metrics-server, and this one no kubelet: the relay answers for both."""

import asyncio
import contextlib
import ssl
from datetime import timedelta

import pytest
from aiohttp import web
from msgspec.structs import replace

from harness.api_relay import Relay
from harness.backends import eventually
from hotseat.backends.kubernetes import meter as metering
from hotseat.backends.kubernetes.client import Client
from hotseat.backends.kubernetes.credentials import Access, find_access
from hotseat.backends.kubernetes.kubelets import Kubelets
from hotseat.backends.kubernetes.meter import KubernetesMeter
from hotseat.model.instances import Instance, Phase, Usage
from hotseat.model.keys import Key
from hotseat.model.pools import Runtime
from hotseat.model.values import now

pytestmark = pytest.mark.anyio


def pod(name, namespace="a"):
    long_ago = now() - timedelta(hours=1)
    return Instance(
        name=name,
        pool=Key(namespace, "python"),
        pool_revision="r1",
        runtime=Runtime.PYTHON,
        phase=Phase.SERVING,
        since=long_ago,
        created_at=long_ago,
        host="",
        port=1,
        agent_port=2,
        uid=name,
    )


def metrics_of(instance, cpu="1", memory="1", age_seconds=1):
    return {
        "metadata": {"name": instance.name, "namespace": instance.key.namespace},
        "timestamp": (now() - timedelta(seconds=age_seconds)).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "window": "15.02s",
        "containers": [
            {"name": "app", "usage": {"cpu": cpu, "memory": memory}},
            {"name": "agent", "usage": {"cpu": "9", "memory": "9Gi"}},
        ],
    }


def listing(*items):
    return web.json_response({"kind": "PodMetricsList", "metadata": {}, "items": items})


@pytest.fixture
async def open_meter(relay):
    async with contextlib.AsyncExitStack() as stack:

        def open_meter(kubelet_port=None, access=None):
            access = access or find_access(relay.kubeconfig)
            client = Client(access, "test", 100, 100)
            stack.push_async_callback(client.close)
            account = Key("default", "default")
            kubelets = Kubelets(client, access, account, kubelet_port) if kubelet_port else None
            meter = KubernetesMeter(client, kubelets)
            meter.period_seconds = 0
            stack.push_async_callback(meter.close)
            return meter

        yield open_meter


@pytest.fixture
async def node(lab, relay):
    """A kubelet with the lab's certificate, on which every pod runs."""

    async def place(call):
        if call.path.startswith("/api/v1/namespaces/a/pods/"):
            return web.json_response({"status": {"hostIP": "127.0.0.1"}})
        return None

    async def answer(call):
        return web.Response(text=node.text, status=node.status)

    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(lab.state / "server.crt", lab.state / "server.key")
    async with Relay(lab).running(tls) as node:
        relay.before, node.before = place, answer
        node.port, node.text, node.status = int(node.server.rpartition(":")[2]), "", 200
        yield node


async def test_the_app_containers_figures_are_read_and_stale_ones_are_missing(relay, open_meter):
    busy, odd, stale, absent = map(pod, ("busy", "odd", "stale", "absent"))
    just_claimed = replace(pod("just-claimed"), since=now())

    async def answer(call):
        assert call.path == "/apis/metrics.k8s.io/v1beta1/namespaces/a/pods"
        return listing(
            metrics_of(busy, "250000000n", "2048Ki"),
            metrics_of(odd, "plenty", "12e6"),
            metrics_of(stale, age_seconds=600),
            metrics_of(just_claimed, age_seconds=10),
        )

    relay.before, meter = answer, open_meter()
    assert await meter.read([busy, odd, stale, absent, just_claimed]) == {
        busy.key: pytest.approx(Usage(0.25, 2 << 20)),
        odd.key: Usage(None, 12e6),
    }
    assert "sample of stale.a is over 90 s old" in meter.problem()


async def test_a_pod_without_an_agent_counts_as_a_whole(relay, open_meter):
    foreign = replace(pod("foreign"), agent_port=None)

    async def answer(call):
        return listing(metrics_of(foreign, "1", "1Gi"))

    relay.before, meter = answer, open_meter()
    assert await eventually(lambda: meter.read([foreign])) == {foreign.key: Usage(10, 10 << 30)}


async def test_a_kubelet_gives_the_pods_own_series_for_one_without_an_agent(node, open_meter):
    meter, foreign = open_meter(node.port), replace(pod("one"), agent_port=None)
    labels, at = 'namespace="a",pod="one"', int(now().timestamp()) * 1000
    node.text = (
        f"pod_cpu_usage_seconds_total{{{labels}}} 1 {at}\n"
        f"pod_memory_working_set_bytes{{{labels}}} 7 {at}\n"
        f'container_memory_working_set_bytes{{container="app",{labels}}} 3 {at}\n'
    )

    assert await eventually(lambda: meter.read([foreign])) == {foreign.key: Usage(None, 7)}


async def test_a_namespace_that_hangs_holds_up_no_other(relay, open_meter, monkeypatch):
    quick, hanging = pod("quick"), pod("hanging", "b")

    async def answer(call):
        if "/namespaces/b/" in call.path:
            await asyncio.Event().wait()
        return listing(metrics_of(quick))

    relay.before, meter = answer, open_meter()
    monkeypatch.setattr(metering, "_PATIENCE_SECONDS", 0.05)
    await eventually(lambda: meter.read([quick, hanging]))
    monkeypatch.setattr(metering, "_PATIENCE_SECONDS", 60)
    assert (await asyncio.wait_for(meter.read([quick, hanging]), 5)).keys() == {quick.key}
    assert sum("/namespaces/b/" in call.path for call in relay.calls) == 1


async def problem_of(meter):
    async def problem():
        assert await meter.read([pod("one")]) == {}
        return meter.problem()

    return await eventually(problem)


async def test_a_cluster_without_the_metrics_api_is_told_both_cures(open_meter):
    problem = await problem_of(open_meter())
    assert "install metrics-server" in problem
    assert "metrics.kubelets" in problem


async def test_a_kubelets_counters_become_rates_and_it_never_gets_the_controllers_token(
    lab, node, open_meter
):
    meter, one, began = open_meter(node.port), pod("one"), int(now().timestamp() - 60) * 1000

    async def read(cpu_seconds, at_seconds):
        labels, at = '{container="app",namespace="a",pod="one"}', began + at_seconds * 1000
        node.text = (
            f"container_cpu_usage_seconds_total{labels} {cpu_seconds} {at}\n"
            f"container_cpu_usage_seconds_total{labels.replace('app', 'agent')} 99 {at}\n"
            f"container_memory_working_set_bytes{labels} 1.5e+07 {at}\n"
        )
        return (await eventually(lambda: meter.read([one])))[one.key]

    assert await read(1, 0) == Usage(None, 15e6)
    assert await read(6, 10) == await read(6, 10) == Usage(0.5, 15e6)
    assert await read(0, 20) == Usage(None, 15e6)
    assert not meter.problem()
    assert all(lab.token not in call.request.headers["Authorization"] for call in node.calls)


async def test_a_kubelet_that_refuses_is_named_with_the_cure(node, open_meter):
    node.status = 403
    problem = await problem_of(open_meter(node.port))
    assert f"127.0.0.1:{node.port} answered 403" in problem
    assert "nodes/metrics" in problem


async def test_a_kubelet_that_cannot_be_verified_is_sent_nothing(lab, relay, node, open_meter):
    trusting_nobody = Access(relay.server, insecure=True, token=lab.token.encode())
    assert "serverTLSBootstrap" in await problem_of(open_meter(node.port, trusting_nobody))
    assert not node.calls
