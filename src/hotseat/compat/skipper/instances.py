"""The Kubernetes backend's instances, joined by the pods of Skipper's Deployments."""

import asyncio
import contextlib
from typing import Any
from weakref import WeakKeyDictionary

from hotseat.backends.kubernetes.client import Client
from hotseat.backends.kubernetes.informer import Informer
from hotseat.backends.kubernetes.instances import KubernetesInstances, Marks
from hotseat.backends.kubernetes.objects import PODS, Address
from hotseat.backends.kubernetes.pod_spec import PodSettings
from hotseat.backends.kubernetes.pods import Pod
from hotseat.backends.kubernetes.scopes import Scope, Scopes
from hotseat.backends.protocols import Store
from hotseat.compat.skipper import pods
from hotseat.compat.skipper.deployments import Deployments
from hotseat.compat.skipper.pods import DEPLOYMENT_LABEL, ReplicaSet, SkipperPod
from hotseat.model.errors import HotseatError
from hotseat.model.instances import Claim, Instance, Phase
from hotseat.model.keys import Key
from hotseat.model.pools import Pool
from hotseat.reconcile.cache import Cache

REPLICA_SETS = Address("/apis/apps/v1", "replicasets")

# Usually it takes under 0.1 s. A controller manager that is silent for longer deletes no pod.
_LETTING_GO_SECONDS = 3


class InstancesWithDeployments(KubernetesInstances):
    """It fills `pools` with the store's and those of the Deployments."""

    def __init__(
        self,
        pools: Cache[Key, Pool],
        settings: PodSettings,
        client: Client,
        scopes: Scopes,
        store: Store,
    ) -> None:
        super().__init__(client, scopes, settings)
        self._deployments = Deployments(store.watch(Pool), pools, self.watch())
        self._informers: WeakKeyDictionary[
            Scope, tuple[Informer[ReplicaSet], Informer[SkipperPod]]
        ] = WeakKeyDictionary()
        self._changed = asyncio.Event()
        self._deployments.pods.listen(lambda old, new: self._changed.set())
        scopes.on_added.append(self._follow)
        scopes.on_shown.append(self._show)

    async def advance(self, instance: Instance, phase: Phase) -> Instance:
        if phase is Phase.SERVING:
            await self._until_let_go(instance.key)
        return await super().advance(instance, phase)

    async def _until_let_go(self, key: Key) -> None:
        """A ReplicaSet that has not seen a claim yet may still delete the pod. It works on one
        thing at a time, so once it has dropped its owner reference, any such deletion shows."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LETTING_GO_SECONDS):
                while (pod := self._deployments.pods.get(key)) and not pod.terminating:
                    maker = self._deployments.replica_sets.get(pod.replica_set)
                    if not (pod.held_by and maker and maker.lets_go):
                        return
                    self._changed.clear()
                    await self._changed.wait()

    def _follow(self, scope: Scope) -> None:
        labels: dict[str, str | None] = {DEPLOYMENT_LABEL: None}
        self._informers[scope] = informers = (
            Informer(self.client, REPLICA_SETS.within(scope.namespace), ReplicaSet, labels=labels),
            Informer(self.client, PODS.within(scope.namespace), SkipperPod, labels=labels),
        )
        scope.informers += informers

    def _show(self, scope: Scope) -> None:
        replica_sets, their_pods = self._informers[scope]
        replica_sets.objects.listen(self._deployments.replica_set_changed)
        their_pods.objects.listen(self._deployments.pod_changed)

    def _informer(self, key: Key) -> Informer[Any] | None:
        scope = self._scopes.find(key.namespace)
        if scope and key in self._deployments.pods:
            return self._informers[scope][1] if key in self.watch() else None
        return super()._informer(key)

    def _claim_marks(self, pod: Pod, claim: Claim) -> Marks:
        labels, annotations = super()._claim_marks(pod, claim)
        theirs = pods.claim_marks(pod, claim) if isinstance(pod, SkipperPod) else ({}, {})
        return labels | theirs[0], annotations | theirs[1]

    def _serving_marks(self, pod: Pod) -> dict[str, str]:
        return {pods.READY_AT: pods.timestamp()} if isinstance(pod, SkipperPod) else {}

    def _spoil(self, instance: Instance, how: str) -> HotseatError:
        if instance.key in self._deployments.pods:  # Nobody would replace it.
            return HotseatError(f"instance {instance.key} {how}")
        return super()._spoil(instance, how)
