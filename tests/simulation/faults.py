"""What goes wrong. Each fault heals by itself, and ends only once it has."""

import asyncio
import contextlib
import signal

from hotseat.backends.kubernetes.client import Refused
from hotseat.backends.kubernetes.objects import LEASES
from hotseat.model.keys import Key
from simulation import api_server, registry
from simulation.replicas import Replica, Router

_AMBUSH_SECONDS = 3
_AMBUSH_STEPS = 40


class Faults:
    def __init__(self, world):
        self._world, self._dice, self._network = world, world.dice, world.network
        self._rolling = asyncio.Lock()
        self.slow = [self.cut_registry, self.flaky_registry, self.garble_registry]
        self.graceful = [self.replace_controller, self.replace_router]
        self.harsh = [
            *(self.kill_controller, self.pause_controller, self.kill_router, self.pause_router),
            *(self.kill_app, self.kill_agent, self.evict_pod, self.lose_node, self.cut_pod),
            *(self.cut_api, self.cut_controller_from_api, self.flaky_api, self.split_ring),
            *(self.cut_controllers, self.cut_router, self.cut_controller_from_pod),
            *(self.lag_watch, self.break_watches, self.reset_connections, self.delay_messages),
        ]

    async def run(self, kinds, seconds, count):
        async with asyncio.TaskGroup() as group:
            for kind in self._dice.choices(kinds, k=count):
                group.create_task(self._strike(kind, self._dice.uniform(0, seconds)))

    async def _strike(self, kind, delay):
        """Most wait for a write that others count on, and so come in the middle of something."""
        await asyncio.sleep(delay)
        if self._dice.random() < 0.7:
            written = asyncio.Event()
            self._world.on_moment.append(written.set)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(written.wait(), _AMBUSH_SECONDS)
        self._world.count(f"faults: {kind.__name__.replace('_', ' ')}")
        await kind()

    def _seconds(self):
        """Short, or past one of the product's limits."""
        return self._dice.choices((1, 5, 15, 45), (40, 40, 16, 4))[0] * self._dice.uniform(0.5, 1)

    def _any(self, candidates):
        return self._dice.sample(candidates, min(1, len(candidates)))

    async def _at_some_step(self, process):
        """Leaves it paused, after a few more of its steps."""
        reached = asyncio.Event()
        process.on_end.append(lambda _: reached.set())
        process.after_steps(
            self._dice.randrange(_AMBUSH_STEPS), lambda: (process.pause(), reached.set())
        )
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(reached.wait(), 1)
        process.fuse = None
        process.pause()

    async def _cut(self, *pairs):
        seconds = self._seconds()
        self._world.note(f"FAULT: cut for {seconds:.1f} s: {', '.join(map('|'.join, pairs))}")
        for hosts in pairs:
            self._network.cut(seconds, *hosts)
        await asyncio.sleep(seconds)

    async def _lose_calls(self, host):
        seconds = self._seconds()
        self._world.note(f"FAULT: calls to {host} get lost for {seconds:.1f} s")
        self._network.losses[host] = self._dice.choice((0.2, 0.6))
        await asyncio.sleep(seconds)
        self._network.losses[host] = 0

    # Controllers and routers.

    async def kill_controller(self):
        for replica in self._any(self._world.controllers):
            await self._at_some_step(replica.process)
            if not replica.process.alive:
                return
            silently = self._dice.random() < 0.3
            self._world.note(f"FAULT: {replica.name} is killed{' silently' * silently}")
            replica.process.kill(silently=silently)
            await asyncio.sleep(self._dice.uniform(0.2, 5))
            Replica(self._world, None if silently or self._dice.random() < 0.5 else replica.name)

    async def kill_router(self):
        for router in self._any(self._world.routers):
            router.troubled_until = float("inf")
            await self._at_some_step(router.process)
            if not router.process.alive:
                return
            self._world.note(f"FAULT: {router.name} is killed")
            router.process.kill()
            await asyncio.sleep(self._dice.uniform(0.2, 2))
            Router(self._world)

    async def pause_controller(self):
        for replica in self._any(self._world.controllers):
            await self._pause(replica.process, self._seconds())

    async def pause_router(self):
        for router in self._any(self._world.routers):
            seconds = self._seconds()
            router.troubled_until = max(router.troubled_until, self._world.loop.now + seconds + 2)
            await self._pause(router.process, seconds)

    async def _pause(self, process, seconds):
        await self._at_some_step(process)
        self._world.note(f"FAULT: {process.name} is paused for {seconds:.1f} s")
        await asyncio.sleep(seconds)
        process.resume()

    async def replace_controller(self):
        await self._replace(self._world.controllers, Replica)

    async def replace_router(self):
        await self._replace(self._world.routers, Router)

    async def _replace(self, fleet, make):
        """As a rolling update does: the new one first."""
        async with self._rolling:
            for old in self._any([each for each in fleet if each.ready]):
                new = make(self._world)
                while new.process.alive and not new.ready:
                    await asyncio.sleep(0.1)
                self._world.note(f"FAULT: {old.name} is told to stop")
                old.process.signal(signal.SIGTERM)
                if make is Router:
                    old.ready = False

    # Pods.

    def _pod(self, what):
        living = [
            pod
            for pod in self._world.pods.values()
            if pod.host and not pod.ended.is_set() and pod.pool != "own"
        ]
        claimed = [pod for pod in living if pod.claim or pod.duty]
        for pod in self._any(claimed if claimed and self._dice.random() < 0.8 else living):
            self._world.note(f"FAULT: {pod.name} {what}")
            yield pod

    async def kill_app(self):
        for pod in self._pod("has its app killed"):
            pod.kill_app()

    async def kill_agent(self):
        for pod in self._pod("has its agent killed"):
            pod.kill_agent()

    async def evict_pod(self):
        for pod in self._pod("is evicted"):
            pod.evict()

    async def lose_node(self):
        seconds = self._seconds()
        for pod in self._pod(f"loses its node, and is forced out {seconds:.1f} s later"):
            await pod.lose_node(seconds)

    async def cut_pod(self):
        seconds = self._seconds()
        for pod in self._pod(f"is cut off for {seconds:.1f} s"):
            await pod.cut_off(seconds)

    async def cut_controller_from_pod(self):
        for pod in self._pod("cannot be reached by controllers"):
            await self._cut(*((each.name, pod.host) for each in self._world.controllers))

    # The API server and the ring.

    async def cut_api(self):
        await self._cut((api_server.HOST,))

    async def cut_controller_from_api(self):
        for replica in self._any(self._world.controllers):
            await self._cut((replica.name, api_server.HOST))

    async def flaky_api(self):
        await self._lose_calls(api_server.HOST)

    async def split_ring(self):
        """One controller's Lease goes, and that controller is the last to hear of it."""
        for replica in self._any(self._world.controllers):
            lag = self._lag(replica, "leases")
            for namespace, name in list(self._world.api.objects["leases"]):
                if name.startswith(f"{replica.name}-"):
                    with contextlib.suppress(Refused):
                        self._world.api.call("delete", LEASES.at(Key(namespace, name)))
            await asyncio.sleep(lag)

    async def lag_watch(self):
        for replica in self._any(self._world.controllers):
            plural = self._dice.choice(("pods", "pods", "pods", "leases", "functions", "pools"))
            await asyncio.sleep(self._lag(replica, plural))

    def _lag(self, replica, plural):
        seconds = self._seconds()
        self._world.note(f"FAULT: {replica.name} sees no {plural} for {seconds:.1f} s")
        replica.lags[plural] = self._world.loop.now + seconds
        return seconds

    async def break_watches(self):
        self._world.note("FAULT: the API server restarts, and forgets its history")
        self._world.api.compact()
        for watches in self._world.api.watches.values():
            for watch in watches:
                watch(None)
            watches.clear()

    # The network.

    async def cut_controllers(self):
        for one in self._any(self._world.controllers):
            others = [each for each in self._world.controllers if each is not one]
            await self._cut(*((one.name, each.name) for each in others[: self._dice.randint(1, 2)]))

    async def cut_router(self):
        for router in self._any(self._world.routers):
            await self._cut(*((router.name, each.name) for each in self._world.controllers))

    async def reset_connections(self):
        spared = self._network.spared
        ends = [e for e in self._network.open if not {e.process.host, e.peer.process.host} & spared]
        ends = [end for end in ends if end.process.host != end.peer.process.host]
        for end in self._dice.sample(ends, min(len(ends), 3)):
            self._world.note(f"FAULT: {end.process.name}|{end.peer.process.name} is reset")
            end.reset()

    async def delay_messages(self):
        seconds = self._seconds()
        self._world.note(f"FAULT: messages are delayed for {seconds:.1f} s")
        self._network.spikes = self._dice.choice((0.05, 0.3))
        await asyncio.sleep(seconds)
        self._network.spikes = 0

    # The snapshot store.

    async def cut_registry(self):
        await self._cut((registry.HOST,))

    async def flaky_registry(self):
        await self._lose_calls(registry.HOST)

    async def garble_registry(self):
        seconds = self._seconds()
        self._world.note(f"FAULT: the registry garbles what is read for {seconds:.1f} s")
        self._world.registry.garbled_until = self._world.loop.now + seconds
        await asyncio.sleep(seconds)
