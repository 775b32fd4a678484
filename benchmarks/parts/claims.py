"""Claims against a real API server: by shares, at random, and beside bare patches.

No kubelet runs; a stand-in marks the pods Ready.
"""

import asyncio
import contextlib
import itertools
import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

import uvloop

from benchmarks.controllers import Replica, open_replica, server_of, until_agreed, writes
from benchmarks.errors import CannotMeasure
from benchmarks.figures import Figure, Run, percentile
from hotseat.backends.kubernetes import pods
from hotseat.backends.kubernetes.objects import PODS
from hotseat.controller.claiming import Attempt, Claimer
from hotseat.controller.controller import Controller
from hotseat.controller.pools import Pools
from hotseat.decisions.versions import Option, pool_version
from hotseat.model.functions import FunctionVersion, Program
from hotseat.model.instances import Instance, Phase
from hotseat.model.keys import Key, SeatKey
from hotseat.wire.gossip import Relayed
from hotseat.wire.messages import SeatLoad

_AT_ONCE = 8
_PODS = 256
_CLAIMS = 128
_SCARCE_WARM = 2
_SCARCE_CLAIMS = 48
_OPTION = Option(FunctionVersion(revision="r", program=Program(pool="python")), "", 0, False)

_tenants = (f"tenant-{number}" for number in itertools.count())


@dataclass
class _Tally:
    seconds: float = 0
    latencies_ms: list[float] = field(default_factory=list)
    claim_writes: int = 0
    other_writes: int = 0

    @property
    def rate(self) -> float:
        return len(self.latencies_ms) / self.seconds

    def per_claim(self, count: int) -> float:
        return count / len(self.latencies_ms)


def measure(run: Run) -> list[Figure]:
    from harness import function, pool
    from harness.kubelet import Kubelet
    from harness.lab import LabUnavailable, open_lab

    rounds = 1 if run.quick else 2
    try:
        with open_lab("api") as lab:
            plenty, scarce = map(lab.create_namespace, ("plenty", "scarce"))
            lab.apply(
                pool(namespace=plenty, maxInstances=2 * _PODS),
                pool(namespace=scarce, warm={"min": _SCARCE_WARM}, maxInstances=1000),
                function(namespace=scarce, code={"inline": "app = None"}, idleTimeout="never"),
            )
            with Kubelet(lab, plenty):
                figures = [
                    figure
                    for count in (1, 3, 8)
                    for figure in uvloop.run(_with_plenty(lab.kubeconfig, plenty, count, rounds))
                ]
            with Kubelet(lab, scarce):
                return figures + uvloop.run(_with_few(lab.kubeconfig, scarce))
    except LabUnavailable as reason:
        raise CannotMeasure(str(reason)) from None


async def _with_plenty(kubeconfig: Path, namespace: str, count: int, rounds: int) -> list[Figure]:
    async with contextlib.AsyncExitStack() as stack:
        replicas = await _open(stack, kubeconfig, namespace, count)
        claimers = {r.member.name: _claimer(stack, r, namespace) for r in replicas}
        shared, random, changing, bare = _Tally(), _Tally(), _Tally(), _Tally()

        async def claim(_: int) -> None:
            seat = SeatKey(Key(namespace, "app"), next(_tenants))
            claimer = claimers[server_of(seat, replicas).member.name]
            await claimer.claim(Attempt(seat, _OPTION))

        for _ in range(rounds):
            for tally in (shared, random):
                for replica in replicas:
                    replica.shares.at_random = tally is random
                await _restock(replicas, namespace)
                await _count_writes(tally, replicas, _timed(tally, _CLAIMS, claim))
                await _check_claims(replicas)
                await _patch_bare(bare, replicas)

        # One more controller joins half-way through a round, and leaves half-way through the next.
        extra = await stack.enter_async_context(open_replica(kubeconfig, namespace, "extra"))
        claimers["extra"] = _claimer(stack, extra, namespace)
        replicas.append(extra)
        for replica in replicas:
            replica.shares.at_random = False
        for change in (lambda: extra.members.join(extra.member), extra.members.leave):

            async def claim_through(number: int, change: Callable[[], Any] = change) -> None:
                await asyncio.gather(claim(number), *[change()] if number == _CLAIMS // 2 else [])

            await _restock(replicas, namespace)
            await _count_writes(changing, replicas, _timed(changing, _CLAIMS, claim_through))
            await _check_claims(replicas)
    return list(_figures(count, shared, random, changing, bare))


def _figures(
    count: int, shared: _Tally, random: _Tally, changing: _Tally, bare: _Tally
) -> Iterator[Figure]:
    who = f"{count} controller{'s' * (count > 1)}"
    ours, theirs = (tally.per_claim(tally.claim_writes) for tally in (shared, random))
    yield Figure(f"{who}: writes per claim", "writes", ours, "at random", theirs, max_value=1.005)
    through = changing.per_claim(changing.claim_writes)
    yield Figure(f"{who}: the same through a ring change", "writes", through, max_value=1.1)
    yield Figure(f"{who}: claims", "/s", shared.rate, "bare patches", bare.rate, min_ratio=0.7)
    for name, pick in (("p50", median), ("p99", lambda samples: percentile(samples, 99))):
        ours, theirs = pick(shared.latencies_ms), pick(bare.latencies_ms)
        yield Figure(f"{who}: {name}", "ms", ours, "bare patch", theirs, 3)


async def _with_few(kubeconfig: Path, namespace: str) -> list[Figure]:
    """Whole controllers, so refills, phases, statuses, events and Leases are written too."""
    async with contextlib.AsyncExitStack() as stack:
        replicas = await _open(stack, kubeconfig, namespace, 8)
        serving: dict[SeatKey, asyncio.Event] = {}

        def changed(old: Instance | None, new: Instance | None) -> None:
            if new and new.seat in serving and new.phase is Phase.SERVING:
                serving[new.seat].set()

        replicas[0].world.instances.listen(changed)
        for replica in replicas:
            controller = Controller(replica.world, replica.mesh, hibernation_workers=1)
            controller.start()
            stack.push_async_callback(controller.close)

        async def first_request(_: int) -> None:
            seat = SeatKey(Key(namespace, "app"), next(_tenants))
            serving[seat], server = asyncio.Event(), server_of(seat, replicas)
            for queued in (1, 0):
                load = SeatLoad(key=seat, queued=queued, running={}, idle_seconds=0)
                name = server.member.name
                server.mesh.loads.put(name, Relayed(router="router", load=load, server=name))
                await serving[seat].wait()

        shared, random = _Tally(), _Tally()
        for tally in (shared, random):
            for replica in replicas:
                replica.shares.at_random = tally is random
            await _until_warm(replicas, _SCARCE_WARM)
            await _count_writes(tally, replicas, _timed(tally, _SCARCE_CLAIMS, first_request))
    who = f"8 controllers, {_SCARCE_WARM} warm"
    claims = [tally.per_claim(tally.claim_writes) for tally in (shared, random)]
    others = [tally.per_claim(tally.other_writes) for tally in (shared, random)]
    return [
        Figure(f"{who}: writes per claim", "writes", claims[0], "at random", claims[1]),
        Figure(f"{who}: all other writes per claim", "writes", others[0], "at random", others[1]),
    ]


async def _open(
    stack: contextlib.AsyncExitStack, kubeconfig: Path, namespace: str, count: int
) -> list[Replica]:
    names = [f"controller-{number}" for number in range(count)]
    replicas = [
        await stack.enter_async_context(open_replica(kubeconfig, namespace, n)) for n in names
    ]
    for replica in replicas:
        await replica.members.join(replica.member)
    await until_agreed(replicas, set(names))
    return replicas


def _claimer(stack: contextlib.AsyncExitStack, replica: Replica, namespace: str) -> Claimer:
    # Nobody refills or trims the pool, so claims are all that is written.
    replica.shares.unowned = Key(namespace, "python")
    pools = Pools(replica.world, replica.mesh)
    pools.start()
    stack.push_async_callback(pools.close)
    return Claimer(replica.world, pools, replica.member.name)


async def _timed(tally: _Tally, count: int, work: Callable[[int], Awaitable[object]]) -> None:
    numbers = iter(range(count))

    async def worker() -> None:
        for number in numbers:
            began = time.perf_counter()
            await work(number)
            tally.latencies_ms.append((time.perf_counter() - began) * 1000)

    began = time.perf_counter()
    async with asyncio.timeout(300):
        await asyncio.gather(*(worker() for _ in range(_AT_ONCE)))
    tally.seconds += time.perf_counter() - began


async def _count_writes(tally: _Tally, replicas: list[Replica], work: Awaitable[None]) -> None:
    before = writes(replicas)
    await work
    made = writes(replicas) - before
    tally.claim_writes += made["claims"]
    tally.other_writes += made["others"]


async def _restock(replicas: list[Replica], namespace: str) -> None:
    """Remove the claimed pods, and bring the pool back to its size."""
    world, client, pool = replicas[0].world, replicas[0].instances.client, Key(namespace, "python")
    query = {"labelSelector": pods.SEAT_LABEL, "gracePeriodSeconds": "0"}
    await client.call("delete", PODS.within(namespace), query=query, seconds=120)
    missing = _PODS - world.in_phase.count((pool, Phase.WARM))
    version = pool_version(world.pools[pool])
    await _timed(_Tally(), missing, lambda _: world.backend.create(pool, version))
    await _until_warm(replicas, _PODS)


async def _check_claims(replicas: list[Replica]) -> None:
    await _until_warm(replicas, _PODS - _CLAIMS)
    seats = {instance.seat for instance in replicas[0].world.instances.values() if instance.seat}
    if len(seats) != _CLAIMS:
        raise CannotMeasure(f"{_CLAIMS} claims gave {len(seats)} seats a pod")


async def _patch_bare(tally: _Tally, replicas: list[Replica]) -> None:
    """The baseline: one label, unconditionally, with the same pods, client and watchers."""
    claimed = [i.key for i in replicas[0].world.instances.values() if i.claim]
    patch = [{"op": "add", "path": "/metadata/labels/bare", "value": "patch"}]
    client = replicas[0].instances.client
    await _timed(tally, _CLAIMS, lambda n: client.call("patch", PODS.at(claimed[n]), patch))


async def _until_warm(replicas: list[Replica], count: int) -> None:
    def warm(replica: Replica) -> int:
        return sum(i.phase is Phase.WARM for i in replica.world.instances.values())

    async with asyncio.timeout(120):
        while any(warm(replica) != count for replica in replicas):
            await asyncio.sleep(0.02)
