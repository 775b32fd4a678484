"""A real sidecar and a real app, with this test as their kubelet and controller."""

import asyncio
import contextlib
import itertools
import json

import pytest
from msgspec.structs import replace

from harness.artifacts import closing
from harness.backends import eventually
from harness.keeping import OPEN_BANK, TALLY, TERMS, Facts, audit, call, unpacked
from harness.pods import Pod, keyring_of, kill, pod_agents, program
from harness.registry import PASSWORD
from harness.registry_relay import Reply, relay
from hotseat.controller.pod_keeper import PodKeeper
from hotseat.model.errors import InstanceGone, StartFailed
from hotseat.snapshots.history import Fenced
from hotseat.snapshots.vault import RegistrySite, Vault

pytestmark = pytest.mark.anyio


class Cluster:
    def __init__(self, folder, vault, keeper):
        self._folder, self.vault, self.keeper = folder, vault, keeper
        self.pods = []

    async def claimed(self, epoch, *, mounted=True, **spec):
        self.pods.append(pod := Pod(self._folder / f"pod-{len(self.pods)}", mounted, **spec))
        await asyncio.to_thread(pod.start)
        instance = pod.instance()
        self.history = await self.vault.history(instance.seat)
        return pod, replace(instance, claim=replace(instance.claim, epoch=epoch))

    async def wake(self, epoch, **spec):
        pod, instance = await self.claimed(epoch, **spec)
        await self.keeper.restore(instance, TERMS)
        await assign(instance)
        return pod, instance


async def assign(instance, **env):
    async with closing(pod_agents()) as agents:
        await agents.assign(
            instance, program(code={"inline": (TALLY / "main.py").read_text()}), env
        )


@pytest.fixture
def front(registry):
    with relay(registry.port) as front:
        yield front


@pytest.fixture
async def cluster(registry, registry_site, front, tmp_path):
    url = registry_site.url.replace(registry.host, front.host)
    config = registry.docker_config.replace(registry.host.encode(), front.host.encode())
    vault = Vault(Facts(), RegistrySite(url, config))
    async with closing(vault), closing(PodKeeper(keyring_of(), vault)) as keeper:
        yield (cluster := Cluster(tmp_path, vault, keeper))
        for pod in cluster.pods:
            pod.close()
            print(pod.output)


async def test_a_pod_saves_a_busy_database_and_ends_an_app_that_will_not_stop(cluster, tmp_path):
    pod, instance = await cluster.wake(1, podTemplate={"terminationGracePeriodSeconds": 2})
    await call(instance, f"trap '' TERM; {OPEN_BANK}")
    await eventually(lambda: call(instance, "find bank.db-wal -size +8"))
    saved = await cluster.keeper.save(instance, TERMS)
    assert (saved.changed, saved.tag, saved.code_writes) == (True, "1-1", ())
    audit(await unpacked(cluster.history, tmp_path))

    pod.announce_deletion()
    await eventually(lambda: pod.app.poll() is not None)
    await asyncio.to_thread(pod.stop_agent)
    assert (await cluster.history.latest()).final
    audit(await unpacked(cluster.history, tmp_path))


async def test_a_pod_stays_until_the_store_has_confirmed_its_last_save(cluster, front):
    pod, instance = await cluster.wake(1)
    assert await call(instance) == 1
    front.fault = lambda call: Reply(507)
    pod.announce_deletion()
    pod.app.terminate()
    pod.agent.terminate()
    await eventually(lambda: "not saved yet" in pod.output)
    front.fault = lambda call: None
    assert await asyncio.to_thread(pod.agent.wait, 30) == 0

    _, second = await cluster.wake(2)
    assert await call(second) == 2
    assert await call(second, "cat lifespan") == "up\ndown\nup\n"


async def test_an_agent_that_starts_again_saves_once_a_controller_has_called(cluster, tmp_path):
    pod, instance = await cluster.wake(1)
    await call(instance)
    kill(pod.agent)
    with relay(fault=lambda call: Reply(200, body=b"null")) as impostor:
        await cluster.keeper.refresh(replace(instance, agent_port=impostor.server_port))
    charge = json.loads(impostor.calls[0].body)
    assert charge["key"] is None
    assert charge["sealedStore"].startswith("v4.local.")
    assert PASSWORD.encode() not in (pod.private / "duty.json").read_bytes()

    await asyncio.to_thread(pod.start_agent)
    kill(pod.app)
    pod.agent.terminate()
    await eventually(lambda: "until a controller" in pod.output)
    await cluster.keeper.refresh(instance)
    assert await asyncio.to_thread(pod.agent.wait, 30) == 0
    assert (await unpacked(cluster.history, tmp_path) / "tally.db").exists()


async def test_a_pod_whose_code_fails_to_start_leaves_the_state_as_final(cluster):
    pod, instance = await cluster.claimed(1)
    await cluster.keeper.restore(instance, TERMS)
    with pytest.raises(StartFailed, match="lifespan"):
        await assign(instance, STARTUP="failed")
    await asyncio.to_thread(pod.stop_agent)
    latest = await cluster.history.latest()
    assert (latest.tag, latest.final, latest.layers) == ("1-1", True, ())


async def test_a_pod_that_is_fenced_says_so_and_does_not_linger(cluster):
    pod, instance = await cluster.wake(1)
    await cluster.history.delete()
    with pytest.raises(Fenced):
        await cluster.keeper.save(instance, TERMS)
    kill(pod.app)
    await asyncio.to_thread(pod.stop_agent)
    assert await cluster.history.latest() is None


async def test_a_pod_whose_app_is_out_of_reach_never_serves_a_stateful_seat(cluster):
    _, instance = await cluster.claimed(1, mounted=False)
    with pytest.raises(StartFailed, match="shareProcessNamespace"):
        await cluster.keeper.restore(instance, TERMS)
    with pytest.raises(InstanceGone, match="not been restored"):
        await assign(instance)


@pytest.mark.timeout(300)
async def test_an_agent_that_is_killed_at_any_write_leaves_what_was_confirmed(cluster, front):
    pod, instance = await cluster.wake(1)
    await call(instance)
    await cluster.keeper.save(instance, TERMS)

    # A manifest is the only write that a later wake can see. Each lands, and is never answered.
    for step in itertools.count():
        pod.close()
        pod, instance = await cluster.claimed(await cluster.history.highest_epoch() + 1)
        puts = itertools.count()

        def strike(request, pod=pod, puts=puts, step=step):
            if request.method == "PUT" and "/manifests/" in request.target and next(puts) == step:
                kill(pod.agent)

        front.fault = strike
        with contextlib.suppress(InstanceGone):
            await cluster.keeper.restore(instance, TERMS)
            await assign(instance)
            await call(instance, f"touch step-{step}")
            await cluster.keeper.save(instance, TERMS)
            break

    assert step >= 3
    assert await call(instance) == 2
