"""Plays the scheduler and the kubelet in an `api` lab, where no pod ever runs."""

import asyncio
import contextlib
import secrets
import threading
from concurrent.futures import Future
from datetime import UTC, datetime

from hotseat.backends.kubernetes.client import Client, Refused
from hotseat.backends.kubernetes.credentials import find_access
from hotseat.backends.kubernetes.informer import Informer
from hotseat.backends.kubernetes.objects import PODS
from hotseat.backends.kubernetes.pods import OUR_PODS, Pod
from hotseat.reconcile.queue import WorkQueue

_MERGE = "application/merge-patch+json"
_HEARTBEAT_SECONDS = 10


class Kubelet:
    """`with Kubelet(lab, "ns"):` marks Hotseat's pods there Ready, and finishes terminating ones.

    It runs in a thread. Without a namespace it serves all. `ip` is an address, or a function from
    a pod's Key to one. `starts` and `finishes` turn each half off and on. The other methods act on
    one pod at once, by its Key, and also work outside the block.
    """

    def __init__(
        self, lab, namespace=None, *, ip="127.0.0.1", starts=True, finishes=True, labels=OUR_PODS
    ):
        self._labels = labels
        self._lab = lab
        self._namespace = namespace
        self._ip = ip if callable(ip) else lambda key: ip
        self._does = {"starts": starts, "finishes": finishes}
        self._node = f"stand-in-{secrets.token_hex(4)}"

    def __enter__(self):
        self._register()
        started = Future()
        self._thread = threading.Thread(target=asyncio.run, args=[self._run(started)], daemon=True)
        self._thread.start()
        started.result(60)
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()
        self._lab.api("DELETE", f"/api/v1/nodes/{self._node}")
        self._lab.api("DELETE", f"{self._leases}/{self._node}")

    def switch(self, **halves):
        """`switch(starts=False)`, `switch(finishes=True)`."""
        self._does |= halves
        self._loop.call_soon_threadsafe(lambda: [*map(self._queue.add, self._pods.objects)])

    def start(self, key):
        self._lab.api("POST", PODS.at(key, "binding").path, self._binding(key))
        self.report(key, self._running(key))

    def report(self, key, status):
        """Merge this into the pod's status."""
        answer = self._lab.api("PATCH", PODS.at(key, "status").path, {"status": status}, _MERGE)
        assert answer.status == 200, answer

    def unready(self, key):
        self.report(key, {"conditions": [_condition("Ready", "False")]})

    def exit(self, key, code, reason="Error"):
        state = {"terminated": {"exitCode": code, "reason": reason}}
        conditions = [_condition("Ready", "False")]
        self.report(key, {"conditions": conditions, "containerStatuses": [container("app", state)]})

    def _binding(self, key):
        # A pod without a node is deleted at once, and so is never seen terminating.
        return {"metadata": {"name": key.name}, "target": {"name": self._node}}

    def _running(self, key):
        ip, running = self._ip(key), {"running": {"startedAt": _now()}}
        return {
            "phase": "Running",
            "podIP": ip,
            "podIPs": [{"ip": ip}],
            "conditions": [_condition("PodScheduled", "True"), _condition("Ready", "True")],
            "initContainerStatuses": [container("agent", running)],
            "containerStatuses": [container("app", running)],
        }

    _leases = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"

    def _register(self):
        """The controller manager takes away the pods of a node that is missing or silent."""
        metadata = {"name": self._node}
        ready = _condition("Ready", "True") | {"lastHeartbeatTime": _now()}
        for path, body in (
            ("/api/v1/nodes", {"metadata": metadata, "status": {"conditions": [ready]}}),
            (self._leases, {"metadata": metadata, "spec": _heartbeat()}),
        ):
            answer = self._lab.api("POST", path, body)
            assert answer.status == 201, answer

    async def _beat(self):
        while True:
            await asyncio.sleep(_HEARTBEAT_SECONDS)
            with contextlib.suppress(OSError):
                path, body = f"{self._leases}/{self._node}", {"spec": _heartbeat()}
                await asyncio.to_thread(self._lab.api, "PATCH", path, body, _MERGE)

    async def _run(self, started):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        self._client = Client(find_access(self._lab.kubeconfig), "kubelet", qps=5000, burst=5000)
        address = PODS.within(self._namespace)
        self._pods = Informer(self._client, address, Pod, labels=self._labels, last_retry_seconds=1)
        self._queue, self._at_once = WorkQueue("stand-in pod", self._tend), asyncio.Semaphore(8)
        self._pods.objects.listen(lambda _, pod: pod and self._queue.add(pod.key))
        tasks = [asyncio.create_task(work) for work in (self._pods.run(), self._beat())]
        await self._pods.synced.wait()
        started.set_result(None)
        await self._stop.wait()
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        await self._queue.close()
        await self._client.close()

    async def _tend(self, key):
        async with self._at_once:
            pod = self._pods.objects.get(key)
            if pod is None:
                return
            if pod.terminating and self._does["finishes"]:
                options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod.uid}}
                await self._write("delete", PODS.at(key), options)
            elif not pod.terminating and self._does["starts"] and pod.status.phase == "Pending":
                if pod.condition("PodScheduled").status != "True":
                    await self._write("create", PODS.at(key, "binding"), self._binding(key))
                patch = [
                    {"op": "add", "path": f"/status/{name}", "value": value}
                    for name, value in self._running(key).items()
                ]
                if answer := await self._write("patch", PODS.at(key, "status"), patch):
                    self._pods.learn(answer)

    async def _write(self, verb, address, body):
        try:
            return await self._client.call(verb, address, body)
        except Refused as error:
            if error.code not in (404, 409):
                raise


def container(name, state, **more):
    """One entry of `containerStatuses`."""
    fixed = {"image": "none", "imageID": "", "restartCount": 0, "ready": "running" in state}
    return {"name": name, "state": state, **fixed, **more}


def _condition(kind, status):
    return {"type": kind, "status": status, "lastTransitionTime": _now()}


def _heartbeat():
    return {"renewTime": datetime.now(UTC).isoformat(timespec="microseconds")}


def _now():
    return datetime.now(UTC).isoformat(timespec="seconds")
