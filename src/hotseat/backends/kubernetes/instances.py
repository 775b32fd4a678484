"""Instances as pods."""

import asyncio
import contextlib
import dataclasses
import random
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from hotseat.backends.kubernetes import patches, pods, secrets
from hotseat.backends.kubernetes.client import Client, Refused
from hotseat.backends.kubernetes.informer import Informer
from hotseat.backends.kubernetes.logs import PodLogs
from hotseat.backends.kubernetes.objects import MANAGED_BY, PODS, Object
from hotseat.backends.kubernetes.pod_spec import GATE_PORT, PodSettings, pod_for
from hotseat.backends.kubernetes.pods import Origin, Pod, as_instance
from hotseat.backends.kubernetes.rate_limit import Urgency
from hotseat.backends.kubernetes.scopes import Scopes
from hotseat.backends.protocols import Conflict
from hotseat.model.declared import API_VERSION
from hotseat.model.errors import HotseatError, NoCapacity, StartFailed
from hotseat.model.functions import EnvSource
from hotseat.model.instances import Claim, Instance, Phase
from hotseat.model.keys import Key
from hotseat.model.pools import Pool, PoolVersion
from hotseat.model.reports import LogLine
from hotseat.model.values import now, to_json
from hotseat.reconcile.cache import Cache
from hotseat.wire.keyring import id_of

_NAME_LETTERS = "bcdfghjklmnpqrstvwxz23456789"
_LOST_RACE = (400, 404, 409, 422)
_MAX_DELETES = 5
# A stateful pod's agent stops the app in time, and exits as soon as its snapshot is confirmed.
_SAVING_GRACE_SECONDS = 24 * 3600
# The kubelet does not start an agent again in a pod that is being deleted.
_AGENT_PATIENCE_SECONDS = 120
_AGENT_RETRY_SECONDS = 0.5

Marks = tuple[dict[str, str], dict[str, str]]  # labels, and annotations


class KubernetesInstances:
    """`client.requests` counts every call that this backend has made.

    `prepare_agent` is called before a stateful pod is deleted, and raises HotseatError unless the
    pod's agent is ready to save it. `public_key` gives the key that a new pod is to trust.
    """

    def __init__(self, client: Client, scopes: Scopes, settings: PodSettings) -> None:
        self.client = client
        self.prepare_agent: Callable[[Instance], Awaitable[None]] | None = None
        self.public_key: Callable[[], str] = lambda: settings.public_key
        self._scopes = scopes
        self._settings = settings
        self._cache: Cache[Key, Instance] = Cache()
        self._logs = PodLogs(client, self._cache, self._pod)
        # Names whose creation got no answer. Each is used again, so that it makes one pod at most.
        self._unconfirmed: dict[Key, dict[str, list[str]]] = {}
        scopes.on_pod.append(self._pod_changed)

    def watch(self) -> Cache[Key, Instance]:
        return self._cache

    async def create(self, pool: Key, version: PoolVersion) -> Instance:
        scope = self._scopes.find(pool.namespace)
        owner = scope.resources[Pool].objects.get(pool) if scope else None
        if scope is None or owner is None:
            raise StartFailed(f'its pool "{pool}" does not exist')
        key = Key(pool.namespace, self._next_name(pool, version.revision))
        body = self._describe(key.name, pool, owner.uid, version)
        try:
            pod = await self._create(scope.pods, key, body)
        except StartFailed:
            raise
        except BaseException:
            self._unconfirmed.setdefault(pool, {}).setdefault(version.revision, []).append(key.name)
            raise
        return self._cache.get(key) or as_instance(pod)

    async def claim(self, instance: Instance, claim: Claim) -> Instance:
        informer, pod = self._still(instance, Phase.WARM, alive=True)
        pool = self._scopes.require(pod.key.namespace).resources[Pool].objects.get(pod.pool)
        if pool is not None and pod.owner is not None and pod.owner.uid != pool.uid:
            raise self._spoil(instance, "belongs to a pool that was deleted")
        labels, annotations = self._claim_marks(pod, claim)
        # A field manager alone is no lock, so the version is one. With a uid and without a spec,
        # an apply cannot bring back a pod that has gone.
        metadata = {
            "name": instance.name,
            "uid": pod.uid,
            "resourceVersion": pod.metadata.resource_version,
            "labels": labels,
            "annotations": annotations,
        }
        body = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata}
        try:
            await informer.write("apply", PODS.at(pod.key), body, Urgency.CALLER)
        except Refused as error:
            if error.code not in _LOST_RACE:
                raise
            if informer.objects.get(pod.key) is pod:
                truth = await informer.refresh(pod.key, Urgency.CALLER)
                if truth is not None and truth.version == pod.version:
                    raise self._spoil(instance, f"cannot be claimed: {error.message}") from None
        # Also after a refusal: the write may have been sent twice, and have lost against itself.
        claimed = self._cache.get(instance.key)
        if claimed is None or claimed.claim != claim or claimed.phase is Phase.DRAINING:
            raise Conflict(f"instance {instance.key} has changed since it was read")
        return claimed

    async def advance(self, instance: Instance, phase: Phase) -> Instance:
        serving = phase is Phase.SERVING
        informer, pod = self._still(instance, instance.phase, alive=serving)
        urgency = Urgency.CALLER if serving else Urgency.UPKEEP
        mark, since = pods.SINCE[phase], now().isoformat()
        marks = pod.metadata.annotations
        # Tests in place of a version, which the kubelet's next status would outdate.
        patch: patches.Patch = [
            {"op": "test", "path": "/metadata/uid", "value": pod.uid},
            {"op": "test", "path": "/metadata/deletionTimestamp", "value": None},
        ]
        if marks:
            patch += [
                {"op": "test", "path": patches.annotation(name), "value": marks.get(name)}
                for name in pods.SINCE.values()
            ]
            added = {mark: since} | (self._serving_marks(pod) if serving else {})
            patch += [
                {"op": "add", "path": patches.annotation(k), "value": v} for k, v in added.items()
            ]
        else:
            patch.append({"op": "test", "path": "/metadata/annotations", "value": None})
            patch.append({"op": "add", "path": "/metadata/annotations", "value": {mark: since}})
        try:
            await informer.write("patch", PODS.at(pod.key), patch, urgency)
        except Refused as error:
            if error.code not in _LOST_RACE:
                raise
            truth = await informer.refresh(pod.key, urgency)
            if truth is not None and truth.version == pod.version:
                raise  # It lost against nobody, and would again at once.
        written = informer.objects.get(pod.key)
        if written is None or written.metadata.annotations.get(mark) != since:
            raise Conflict(f"instance {instance.key} is no longer {instance.phase}")
        moved = self._cache.get(instance.key)
        if moved is None or (serving and not moved.alive_in(Phase.SERVING)):
            raise Conflict(f"instance {instance.key} has ended")
        return moved

    async def open_gate(self, instance: Instance) -> Instance:
        """A pod's agent opens its gate unasked, which saves a write for each claim."""
        current = self._cache.get(instance.key)
        if current is None or current.uid != instance.uid or current.ended or not current.claim:
            raise Conflict(f"instance {instance.key} has ended, or is not claimed")
        if not current.gate:
            raise StartFailed(
                "its pod is from a release without gates",
                f'run "hotseat restart pool {instance.pool.name}"',
            )
        return current

    async def release(self, instance: Instance) -> None:
        """Returns once the pod is terminating. One claimed since it was read is left alone."""
        grace_seconds = await self._grace_to_save(instance)
        for tries_left in reversed(range(_MAX_DELETES)):
            informer, pod = self._informer(instance.key), self._pod(instance)
            if informer is None or pod is None or pod.terminating:
                return
            if instance.claim is None and self._cache[instance.key].claim is not None:
                return
            try:
                await informer.delete(
                    pod, unchanged=instance.claim is None, grace_seconds=grace_seconds
                )
                return
            except Refused as error:
                if error.code not in (404, 409) or not tries_left:
                    raise
                await informer.refresh(pod.key)

    async def is_gone(self, instance: Key, uid: str) -> bool:
        """A pod on a node that is lost stays until someone forces its deletion."""
        answer = await self.client.find(PODS.at(instance), Urgency.CALLER)
        if answer is None:
            return True
        return bool(uid) and msgspec.json.decode(answer, type=Object).uid != uid

    async def prune(self, pool: Key, keep: Collection[str]) -> None:
        names = self._unconfirmed.pop(pool, {})
        if kept := {revision: names[revision] for revision in keep if names.get(revision)}:
            self._unconfirmed[pool] = kept

    async def read_env(self, namespace: str, sources: Sequence[EnvSource]) -> dict[str, str]:
        return await secrets.read_env(self.client, namespace, sources)

    async def docker_config(self, namespace: str) -> bytes | None:
        """The namespace's own registry credentials, if it has any."""
        return await secrets.docker_config(self.client, namespace)

    async def last_output(self, instance: Instance) -> str:
        return await self._logs.tail(instance)

    def logs(
        self, function: Key, tenant: str | None, *, follow: bool
    ) -> AsyncIterator[list[LogLine]]:
        return self._logs.read(function, tenant, follow=follow)

    async def _grace_to_save(self, instance: Instance) -> int | None:
        """None leaves the pod its own. Waits for an agent that may yet come back."""
        while instance.epoch and (pod := self._pod(instance)) and not pod.terminating:
            if pods.SINCE[Phase.SERVING] not in pod.metadata.annotations:
                break
            with contextlib.suppress(HotseatError):
                if self.prepare_agent is not None:
                    await self.prepare_agent(instance)
                return _SAVING_GRACE_SECONDS
            waited_seconds = (now() - instance.since).total_seconds()
            if pods.app_has_ended(pod) or waited_seconds > _AGENT_PATIENCE_SECONDS:
                break
            await asyncio.sleep(_AGENT_RETRY_SECONDS)
        return None

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new is None:
            assert old is not None
            self._cache.remove(old.key)
            for names in self._unconfirmed.get(old.pool, {}).values():
                if old.key.name in names:
                    names.remove(old.key.name)
            return
        instance, before = as_instance(new), self._cache.get(new.key)
        if before is not None:
            # A pod does not show that it once was Ready, and an instance never goes back.
            if before.phase is Phase.WARM and instance.phase is Phase.STARTING:
                ended = instance.ended or pods.NOT_READY
                instance = replace(instance, phase=Phase.WARM, since=before.since, ended=ended)
            instance = replace(instance, ended=instance.ended or before.ended)
        if instance != before:
            self._cache.put(new.key, instance)

    def _claim_marks(self, pod: Pod, claim: Claim) -> Marks:
        seat, since = claim.seat, now().isoformat()
        labels = {pods.FUNCTION_LABEL: seat.function.name, pods.SEAT_LABEL: seat.digest()}
        return labels, {pods.CLAIM: to_json(claim).decode(), pods.SINCE[Phase.CLAIMED]: since}

    def _serving_marks(self, pod: Pod) -> dict[str, str]:
        """Annotations to write with the phase."""
        return {}

    def _informer(self, key: Key) -> Informer[Pod] | None:
        scope = self._scopes.find(key.namespace)
        return scope.pods if scope else None

    def _pod(self, instance: Instance) -> Pod | None:
        informer = self._informer(instance.key)
        pod = informer.objects.get(instance.key) if informer else None
        return pod if pod and pod.uid == instance.uid else None

    def _still(self, instance: Instance, phase: Phase, *, alive: bool) -> tuple[Informer[Pod], Pod]:
        informer, pod = self._informer(instance.key), self._pod(instance)
        if informer is None or pod is None or (alive and self._cache[pod.key].ended):
            raise Conflict(f"instance {instance.key} has ended")
        if self._cache[pod.key].phase is not phase or pod.terminating:
            raise Conflict(f"instance {instance.key} is no longer {phase}")
        return informer, pod

    def _spoil(self, instance: Instance, how: str) -> HotseatError:
        """End an instance that looks warm and cannot be had, so that it is not tried again."""
        self._cache.put(instance.key, replace(self._cache[instance.key], ended=how))
        return Conflict(f"instance {instance.key} {how}")

    def _next_name(self, pool: Key, revision: str) -> str:
        names = self._unconfirmed.get(pool, {}).get(revision, [])
        while names:
            if Key(pool.namespace, name := names.pop()) not in self._cache:
                return name
        return f"{pool.name[:54]}-{''.join(random.choices(_NAME_LETTERS, k=8))}"

    def _describe(self, name: str, pool: Key, uid: str, version: PoolVersion) -> dict[str, Any]:
        spec = version.spec
        settings = dataclasses.replace(self._settings, public_key=self.public_key())
        pod = pod_for(name, pool, spec, settings)
        given = pod["metadata"]
        origin = Origin(
            runtime=spec.runtime,
            readiness_path=spec.readiness_path,
            created_at=now(),
            gate_port=None if spec.runtime.hosted else GATE_PORT,
            key_id=id_of(settings.public_key),
        )
        ours = {**MANAGED_BY, pods.POOL_LABEL: pool.name, pods.REVISION_LABEL: version.revision}
        owner = {"apiVersion": API_VERSION, "kind": "Pool", "name": pool.name, "uid": uid}
        metadata = {
            "name": name,
            "namespace": pool.namespace,
            "labels": given.get("labels", {}) | ours,
            "annotations": given.get("annotations", {}) | {pods.ORIGIN: to_json(origin).decode()},
            "ownerReferences": [{**owner, "controller": True}],
        }
        return {**pod, "metadata": given | metadata}

    async def _create(self, informer: Informer[Pod], key: Key, body: dict[str, Any]) -> Pod:
        try:
            return await informer.write("create", PODS.within(key.namespace), body)
        except Refused as error:
            if error.reason == "AlreadyExists" and (pod := await informer.refresh(key)):
                return pod
            # Any other 409 is a race to count the pod against a quota.
            if error.transient or error.code == 409:
                raise
            if "exceeded quota" in error.message:
                # The pod's name is left out: it would make each refusal look like a new one.
                words = error.message[error.message.index("exceeded quota") :]
                raise NoCapacity(f"Kubernetes refused another pod: {words}") from None
            detail = error.message.replace(f' "{key.name}"', "")
            raise StartFailed("Kubernetes refused its pod", detail) from None
