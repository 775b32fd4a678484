"""Deployments as pools. As for Skipper, only their ReplicaSets and pods are read."""

import functools
from typing import NamedTuple

from msgspec.structs import replace

from hotseat.backends.kubernetes.pods import POOL_LABEL
from hotseat.compat.skipper.header import oneshot_function
from hotseat.compat.skipper.implying import implied_function
from hotseat.compat.skipper.pods import (
    DEPLOYMENT_LABEL,
    PORT,
    TENANT_LABEL,
    ReplicaSet,
    SkipperPod,
    as_instance,
    pool_of,
)
from hotseat.decisions.conditions import Verdict, conditions
from hotseat.decisions.versions import function_version, pool_version
from hotseat.model.implied import implied_metadata, is_implied
from hotseat.model.instances import Instance, Phase
from hotseat.model.keys import Key
from hotseat.model.pools import Pool, PoolSpec, PoolStatus, Runtime, Warm
from hotseat.model.values import Duration, now
from hotseat.reconcile.cache import Cache

# The cluster's quotas are the only limit.
_SPEC = PoolSpec(runtime=Runtime.SKIPPER, max_instances=1_000_000, start_timeout=Duration("30s"))
_STALE = "stale"


class _Revisions(NamedTuple):
    pool: str
    functions: dict[Key, str]


class Deployments:
    """Writes `pools`, declared ones included, and these pods' part of `instances`.

    A pool has one revision for life; a pod is outdated once its ReplicaSet is scaled to zero.
    An unclaimed pod shows only while its pool does, since a controller stops those of no pool.
    A declared Pool of the same name wins, and replaces the claimed pods gradually.
    """

    def __init__(
        self, declared: Cache[Key, Pool], pools: Cache[Key, Pool], instances: Cache[Key, Instance]
    ) -> None:
        self.replica_sets: Cache[Key, ReplicaSet] = Cache()
        self.pods: Cache[Key, SkipperPod] = Cache()
        self._declared = declared
        self._pools = pools
        self._instances = instances
        self._sets_of = self.replica_sets.index(pool_of)
        self._pods_of = self.pods.index(pool_of)
        self._in_phase = instances.index(lambda i: (i.pool, i.phase))
        declared.listen(self._declared_changed)

    def replica_set_changed(self, old: ReplicaSet | None, new: ReplicaSet | None) -> None:
        if new is not None:
            self.replica_sets.put(new.key, new)
        elif old is not None:
            self.replica_sets.remove(old.key)
        if not (old and new and _essence(old) == _essence(new)):
            for pool in {pool_of(each) for each in (old, new) if each}:
                self._show_all(pool)

    def pod_changed(self, old: SkipperPod | None, new: SkipperPod | None) -> None:
        if new is not None and POOL_LABEL not in new.metadata.labels:
            self.pods.put(new.key, new)
            self._show_pod(new)
        elif old is not None and old.key in self.pods:
            self.pods.remove(old.key)
            self._instances.remove(old.key)
        for pool in {pool_of(each) for each in (old, new) if each}:
            self._show_pool(pool)

    def _declared_changed(self, old: Pool | None, new: Pool | None) -> None:
        if old and new:
            self._show_pool(new.key)
        elif pool := new or old:
            self._show_all(pool.key)

    def _show_all(self, key: Key) -> None:
        if self._supplies(key):
            self._show_pool(key)
        for pod in self._pods_of[key]:
            self._show_pod(pod)
        self._show_pool(key)

    def _supplies(self, key: Key) -> bool:
        return bool(self._sets_of.count(key)) and key not in self._declared

    def _show_pod(self, pod: SkipperPod) -> None:
        maker, revisions = self.replica_sets.get(pod.replica_set), _revisions(pool_of(pod))
        current = maker is not None and maker.in_use and self._supplies(pool_of(pod))
        instance = as_instance(pod, revisions.pool if current else _STALE, revisions.functions)
        if instance is None or not (current or instance.claim):
            self._instances.remove(pod.key)
            return
        before = self._instances.get(pod.key)
        if before and before.ended:
            instance = replace(instance, ended=before.ended)
        if instance != before:
            self._instances.put(pod.key, instance)

    def _show_pool(self, key: Key) -> None:
        pool = self._describe(key) if self._supplies(key) else self._declared.get(key)
        if pool is None:
            self._pools.remove(key)
        elif pool != self._pools.get(key):
            self._pools.put(key, pool)

    def _describe(self, key: Key) -> Pool:
        sets, before, count = self._sets_of[key], self._pools.get(key), self._in_phase.count
        before = before if before and is_implied(before) else None
        created_at = min(each.metadata.creation_timestamp or now() for each in sets)
        label = sets[0].metadata.labels[DEPLOYMENT_LABEL]
        source = f"the Deployment labelled {DEPLOYMENT_LABEL}={label}"
        replicas = min(sum(each.spec.replicas for each in sets), _SPEC.max_instances)
        pool = Pool(
            metadata=implied_metadata(key, source, created_at),
            spec=replace(_SPEC, warm=Warm(min=replicas)),
        )
        said = before.status.conditions if before else ()
        status = PoolStatus(
            observed_generation=pool.metadata.generation,
            conditions=conditions({"Ready": _readiness(sets)}, said, now()),
            starting=count((key, Phase.STARTING)),
            warm=count((key, Phase.WARM)),
            claimed=count((key, Phase.CLAIMED)) + count((key, Phase.SERVING)),
            warm_target=replicas,
            last_good=pool_version(pool),
        )
        return replace(pool, status=status)


def _essence(replica_set: ReplicaSet) -> object:
    """Its status changes with every claim, and says nothing that is used here."""
    return pool_of(replica_set), replica_set.spec, replica_set.terminating


@functools.lru_cache(1024)
def _revisions(key: Key) -> _Revisions:
    pool = Pool(metadata=implied_metadata(key, "", None), spec=_SPEC)
    functions = (implied_function(name, pool) for name in (key, oneshot_function(key)))
    return _Revisions(
        pool_version(pool).revision, {f.key: function_version(f).revision for f in functions}
    )


def _readiness(sets: list[ReplicaSet]) -> Verdict:
    in_use = [each for each in sets if each.in_use]
    if not in_use:
        return Verdict(False, "NoReplicas", "its Deployment is scaled to zero; raise replicas")
    if not all(each.has_port for each in in_use):
        cure = f"give the first container a port, or name one in the annotation {PORT}"
        return Verdict(False, "NoPort", f"its pods have no port to call; {cure}")
    if not all(each.lets_go for each in in_use):
        cure = f"add {{key: {TENANT_LABEL}, operator: DoesNotExist}} to its matchExpressions"
        return Verdict(False, "WrongSelector", f"its Deployment replaces no claimed pod; {cure}")
    return Verdict(True, "Warm")
