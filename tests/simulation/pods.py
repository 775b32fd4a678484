"""A pod on a node of its own, with that node's kubelet."""

import asyncio
import contextlib
import signal

from hotseat.backends.kubernetes import pods
from hotseat.backends.kubernetes.client import Refused
from hotseat.backends.kubernetes.objects import PODS
from hotseat.backends.kubernetes.pod_spec import APP_PORT
from hotseat.model.keys import Key
from hotseat.model.values import from_json
from simulation import api_server
from simulation.agent import INNER_PORT, Agent
from simulation.app import App

_GRACE_SECONDS = 30


def report(api, key, status):
    with contextlib.suppress(Refused):
        api.call("patch", PODS.at(key), [{"op": "add", "path": "/status", "value": status}])


def remove(api, key, grace_seconds=0):
    with contextlib.suppress(Refused):
        api.call("delete", PODS.at(key), {"gracePeriodSeconds": grace_seconds})


def status_of(host, *, ready=True, killed=False, restarts=0):
    state = {"terminated": {"exitCode": 128 + signal.SIGKILL}} if killed else {}
    condition = {"type": "Ready", "status": str(ready and not killed)}
    return {
        "phase": "Running",
        "podIP": host,
        "conditions": [condition | {"lastTransitionTime": api_server.stamp()}],
        "containerStatuses": [{"name": "app", "state": state}],
        "initContainerStatuses": [{"name": "agent", "restartCount": restarts}],
    }


class Pod:
    """`harm` says what a fault has done to it, after which it may lose what it had not saved."""

    def __init__(self, world, stored):
        metadata = stored["metadata"]
        self.world, self.name, self.uid = world, metadata["name"], metadata["uid"]
        self.key = Key(metadata["namespace"], self.name)
        self.pool = metadata["labels"][pods.POOL_LABEL]
        self.gated = from_json(metadata["annotations"][pods.ORIGIN], pods.Origin).runtime.hosted
        self.host = self.app_process = self.agent_process = None
        self.claim = self.duty = None
        self.workspace = ()
        self.harm = ""
        self.app = App(self)
        self.stopping, self.app_ended, self.ended = (asyncio.Event() for _ in range(3))
        self._kubelet = world.process(f"kubelet of {self.name}", None)
        self._restarts, self._killed, self._terminating = 0, False, False
        self._kubelet.start(self._start())

    async def _start(self):
        world = self.world
        least, most = world.pod_least_start_seconds, world.pod_start_seconds
        await asyncio.sleep(world.dice.uniform(least, most))
        if self._terminating:
            return
        self.host = world.take_address()
        self.app_process = self._process("app")
        self.app_process.on_end.append(lambda _: self.app_ended.set())
        self.app_process.run(self.app.serve(INNER_PORT if self.gated else APP_PORT))
        self._start_agent()
        await self._report()

    def _process(self, name):
        process = self.world.process(f"{self.name}/{name}", self.host)
        process.pod = self
        return process

    def _start_agent(self):
        self.agent_process = self._process("agent")
        self.agent_process.on_end.append(lambda _: self.stopping.is_set() and self._agent_gone())
        self.agent_process.run(Agent(self, restarted=bool(self._restarts)).run())

    async def _reach_api(self):
        world = self.world
        arrival = world.network.arrival(self.host, api_server.HOST)
        await asyncio.sleep(arrival - world.loop.now + world.dice.uniform(0, 0.1))

    async def _report(self):
        await self._reach_api()
        status = status_of(self.host, killed=self._killed, restarts=self._restarts)
        report(self.world.api, self.key, status)

    def terminate(self, grace_seconds):
        """The API server has marked it, or has removed it and `grace_seconds` is 0."""
        self._terminating = True
        if self.host is None:
            self.ended.set()
        else:
            self._kubelet.start(self._terminate(grace_seconds))

    async def _terminate(self, grace_seconds):
        await self._reach_api()
        await self._stop(grace_seconds)
        await self._reach_api()
        remove(self.world.api, self.key)

    async def _stop(self, grace_seconds):
        """First the app, then its sidecar."""
        self.stopping.set()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(grace_seconds):
                self.app_process.signal(signal.SIGTERM)
                await self.app_ended.wait()
                if self.agent_process.alive:
                    self.agent_process.signal(signal.SIGTERM)
                    await self.ended.wait()
        self._power_off()

    def _agent_gone(self):
        if self.app_ended.is_set():
            self._power_off()

    def _power_off(self, *, silently=False):
        if not self.ended.is_set():
            self.ended.set()
            self.app_process.kill(silently=silently)
            self.agent_process.kill(silently=silently)
            self.world.free_address(self.host)
            self.world.states.ended(self)

    # What faults do.

    def kill_app(self):
        """The kubelet then stops the sidecar, within the pod's own grace period."""
        self.harm, self._killed = "its app was killed", True
        self.app_process.kill()
        self._kubelet.start(self._report())
        self._kubelet.start(self._stop(_GRACE_SECONDS))

    def kill_agent(self):
        async def restart():
            await asyncio.sleep(self.world.dice.uniform(0.1, 3))
            if not self.stopping.is_set() and not self.agent_process.alive:
                self._restarts += 1
                self._start_agent()
                await self._report()

        self.harm = "its agent was killed"
        self.agent_process.kill()
        self._kubelet.start(restart())

    def evict(self):
        self.harm = "it was evicted"
        remove(self.world.api, self.key, _GRACE_SECONDS)

    async def lose_node(self, seconds):
        """It stays in the API server until an operator forces its deletion."""
        self.harm = "its node was lost"
        self._kubelet.kill()
        self.world.network.cut(seconds, self.host)
        self._power_off(silently=True)
        await self._fall_silent(seconds)
        remove(self.world.api, self.key)

    async def cut_off(self, seconds):
        """It runs on, unseen."""
        self.world.network.cut(seconds, self.host)
        await self._fall_silent(seconds)
        self._kubelet.start(self._report())

    async def _fall_silent(self, seconds):
        await asyncio.sleep(seconds / 2)
        report(self.world.api, self.key, status_of(self.host, ready=False))
        await asyncio.sleep(seconds / 2)
