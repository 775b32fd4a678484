"""Hotseat's own controllers, all in this process, each with its own client, watches and links."""

import asyncio
import contextlib
import random
import socket
from collections import Counter
from collections.abc import AsyncIterator, Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from hotseat.backends.kubernetes.backend import KubernetesSettings, open_backend
from hotseat.backends.kubernetes.instances import KubernetesInstances
from hotseat.backends.kubernetes.members import KubernetesMembers
from hotseat.backends.kubernetes.pod_spec import PodSettings
from hotseat.controller.mesh import Mesh
from hotseat.controller.shares import Shares
from hotseat.controller.world import World
from hotseat.model.instances import Instance
from hotseat.model.keys import Key, SeatKey
from hotseat.model.members import Member

# Out of the way: the API server is what is measured against.
_UNLIMITED = 100_000
_WRITES = ("create", "apply", "patch", "delete")


class SwitchableShares(Shares):
    """With `at_random` it picks from the whole pool, as controllers without shares do."""

    at_random = False
    unowned: Key | None = None

    def owns(self, key: Key | SeatKey) -> bool:
        return key != self.unowned and super().owns(key)

    def candidates(self, warm: Iterable[Instance], in_need: Collection[str]) -> Iterator[Instance]:
        if not self.at_random:
            return super().candidates(warm, in_need)
        pool = list(warm)
        return (pool.pop(random.randrange(len(pool))) for _ in range(len(pool)))


class _NoAgent:
    """No pod runs, so there is nothing to assign."""

    async def prepare(self, *_: object) -> None: ...

    async def assign(self, *_: object) -> None: ...

    async def sweep(self, *_: object) -> None: ...


@dataclass
class Replica:
    member: Member
    world: World
    mesh: Mesh
    shares: SwitchableShares
    instances: KubernetesInstances
    members: KubernetesMembers


@contextlib.asynccontextmanager
async def open_replica(kubeconfig: Path, namespace: str, name: str) -> AsyncIterator[Replica]:
    """It is linked to no other until it joins."""
    settings = KubernetesSettings(
        kubeconfig=kubeconfig,
        name=name,
        system_namespace=namespace,
        namespaces=(namespace,),
        pods=PodSettings(image="none", public_key="none"),
        qps=_UNLIMITED,
        burst=_UNLIMITED,
    )
    async with open_backend(settings) as (store, instances, members):
        shares = SwitchableShares(name, members.watch())
        mesh = Mesh(b"benchmark", shares)
        listener = socket.create_server(("127.0.0.1", 0))
        member = Member(name=name, host="127.0.0.1", port=listener.getsockname()[1])
        await mesh.listen(listener)
        try:
            yield Replica(
                member, World(store, instances, _NoAgent()), mesh, shares, instances, members
            )
        finally:
            await members.leave()
            await mesh.close()


def server_of(seat: SeatKey, replicas: list[Replica]) -> Replica:
    """Whom the controller of some router would ask, by the ring as that one sees it."""
    home = random.choice([r for r in replicas if r.member.name in r.shares.members] or replicas)
    name = home.shares.server_of(seat)
    return next(replica for replica in replicas if replica.member.name == name)


def writes(replicas: Iterable[Replica]) -> Counter[str]:
    """All writes so far: "claims", won or lost, and "others"."""
    counts: Counter[str] = Counter()
    for replica in replicas:
        for (verb, resource, _), count in replica.instances.client.requests.items():
            if verb in _WRITES:
                counts["claims" if (verb, resource) == ("apply", "pods") else "others"] += count
    return counts


async def until_agreed(replicas: list[Replica], names: set[str]) -> None:
    async with asyncio.timeout(60):
        while any(
            r.shares.members.keys() != names
            or (r.member.name in names and not r.shares.linked >= names - {r.member.name})
            for r in replicas
        ):
            await asyncio.sleep(0.01)
