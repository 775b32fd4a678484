"""CPU and memory of instances that are pods: from `metrics.k8s.io`, else from their kubelets."""

import asyncio
import functools
import math
from collections.abc import Awaitable, Callable, Iterable, Sequence
from datetime import timedelta
from time import monotonic

from hotseat.backends.kubernetes.client import Client
from hotseat.backends.kubernetes.kubelets import Kubelets, Node
from hotseat.backends.kubernetes.metrics_api import Sample, read_namespace
from hotseat.model.errors import HotseatError
from hotseat.model.instances import Instance, Usage
from hotseat.model.keys import Key
from hotseat.model.values import now
from hotseat.reconcile.tasks import Tasks

# metrics-server may be set to scrape as seldom as once a minute.
MAX_AGE = timedelta(seconds=90)

_PATIENCE_SECONDS = 1
_FORGET_SECONDS = 60


class _Source:
    """A namespace's metrics, or a node's. `slow` lasts until an answer comes promptly."""

    def __init__(self, fetch: Callable[[], Awaitable[dict[Key, Sample]]]) -> None:
        self.samples: dict[Key, Sample] = {}
        self.problem = ""
        self.slow = False
        self.began = -math.inf
        self.task: asyncio.Task[None] | None = None
        self._fetch = fetch

    async def refresh(self) -> None:
        try:
            self.samples, self.problem = await self._fetch(), ""
        except HotseatError as error:
            self.samples, self.problem = {}, str(error)
        finally:
            self.slow = monotonic() - self.began > _PATIENCE_SECONDS
            self.task = None


class KubernetesMeter:
    """Each source is asked in a task of its own. One that is slow is waited for once, briefly;
    from then on a reading takes what it last said. A pod without an agent counts as a whole."""

    period_seconds = 5.0

    def __init__(self, client: Client, kubelets: Kubelets | None) -> None:
        self._client = client
        self._kubelets = kubelets
        self._namespaces: dict[tuple[str, bool], _Source] = {}
        self._nodes: dict[tuple[str, bool], _Source] = {}
        self._hosts: dict[str, tuple[str, float]] = {}  # by a pod's uid, with when it was last used
        self._locating: set[str] = set()
        self._not_located = self._problem = ""
        self._tasks = Tasks()

    async def close(self) -> None:
        await self._tasks.close()
        if self._kubelets is not None:
            await self._kubelets.close()

    async def read(self, instances: Sequence[Instance]) -> dict[Key, Usage]:
        self._forget_the_unused()
        living = [instance for instance in instances if not instance.ended]
        sources = {i.key: self._namespace(i) for i in living}
        await self._refresh(sources.values())
        unserved = [instance for instance in living if sources[instance.key].problem]
        problems = [sources[instance.key].problem for instance in unserved[:1]]
        if unserved and self._kubelets is not None:
            nodes = await self._nodes_of(unserved, self._kubelets)
            await self._refresh(nodes.values())
            sources |= nodes
            failed = next((node.problem for node in nodes.values() if node.problem), None)
            failed = failed or (self._not_located if len(nodes) < len(unserved) else None)
            problems = [*problems, failed] if failed else []
        elif unserved:
            problems.append("set the chart's metrics.kubelets to true, to read the kubelets")
        readings, oldest = {}, now() - MAX_AGE
        for instance in living:
            sample = sources[instance.key].samples.get(instance.key)
            if sample is not None and sample.time < oldest and not problems:
                problems.append(
                    f"the newest sample of {instance.key} is over {MAX_AGE.seconds} s old; "
                    "check metrics-server, and the kubelet and the clock of its node"
                )
            # One from before its phase tells of a pod that was still warm, or still starting.
            if sample is not None and sample.time >= max(oldest, instance.since):
                readings[instance.key] = sample.usage
        self._problem = ". Or: ".join(problems)
        return readings

    def problem(self) -> str:
        return self._problem

    def _namespace(self, instance: Instance) -> _Source:
        what = instance.key.namespace, instance.agent_port is None
        if what not in self._namespaces:
            self._namespaces[what] = _Source(functools.partial(read_namespace, self._client, *what))
        return self._namespaces[what]

    async def _nodes_of(self, instances: list[Instance], kubelets: Kubelets) -> dict[Key, _Source]:
        async def locate(instance: Instance) -> None:
            try:
                if host := await kubelets.host_of(instance.key):
                    self._hosts[instance.uid] = host, monotonic()
            except HotseatError as error:
                self._not_located = f"the node of {instance.key} is not known ({error})"
            finally:
                self._locating.discard(instance.uid)

        new = [i for i in instances if i.uid not in self._hosts and i.uid not in self._locating]
        self._locating.update(instance.uid for instance in new)
        await _briefly([self._tasks.start(locate(instance)) for instance in new])
        nodes = {}
        for instance in instances:
            if instance.uid in self._hosts:
                host, _ = self._hosts[instance.uid]
                self._hosts[instance.uid] = host, monotonic()
                what = host, instance.agent_port is None
                if what not in self._nodes:
                    self._nodes[what] = _Source(Node(kubelets, *what).read)
                nodes[instance.key] = self._nodes[what]
        return nodes

    async def _refresh(self, sources: Iterable[_Source]) -> None:
        prompt = []
        for source in set(sources):
            if source.task is None and monotonic() - source.began >= self.period_seconds / 2:
                source.began = monotonic()
                source.task = self._tasks.start(source.refresh())
                prompt += [] if source.slow else [source.task]
        await _briefly(prompt)

    def _forget_the_unused(self) -> None:
        limit = monotonic() - _FORGET_SECONDS
        self._hosts = {uid: known for uid, known in self._hosts.items() if known[1] > limit}
        for sources in (self._namespaces, self._nodes):
            for name in [name for name, source in sources.items() if source.began < limit]:
                del sources[name]


async def _briefly(tasks: list[asyncio.Task[None]]) -> None:
    if tasks:
        await asyncio.wait(tasks, timeout=_PATIENCE_SECONDS)
