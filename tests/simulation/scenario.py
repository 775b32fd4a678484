"""One run, from its seed to its outcome."""

import asyncio
import hashlib
import logging
from collections import Counter
from typing import NamedTuple

from simulation import callers, determinism, replicas, rest, workspaces
from simulation.cases import CASES
from simulation.faults import Faults
from simulation.loop import BEGINNING
from simulation.replicas import Replica, Router
from simulation.workload import Workload
from simulation.world import Breach, World


class Outcome(NamedTuple):
    breach: Breach | None
    trace: list
    counts: Counter

    def lines(self):
        return [f"{time:10.6f}  {who:<26} {text}" for time, who, text in self.trace]

    def digest(self):
        """Time moves with each step, so any other order of steps gives another."""
        return hashlib.sha256("\n".join(self.lines()).encode()).hexdigest()[:16]


class _Log(logging.Handler):
    world = None

    def emit(self, record):
        self.world.note(record.getMessage())
        if event := getattr(record, "event", None):
            self.world.count(f"events: {event.reason}")
        if record.exc_info:
            self.world.uncaught(record.getMessage(), record.exc_info[1])


_log = _Log()


def install():
    """Changes this process for good."""
    replicas.install()
    workspaces.install()
    logging.getLogger().addHandler(_log)
    logging.getLogger().setLevel(logging.INFO)
    determinism.install()


def run(seed):
    """A seed is a number, or the name of a case."""
    with determinism.seeded(seed):
        world = _log.world = World(seed)
        world.loop.run(_play(world, seed))
        world.counts["steps"] = world.loop.steps
        world.counts["simulated seconds"] = round(world.loop.now - BEGINNING)
        outcome = Outcome(world.breach, world.trace, world.counts)
        world = _log.world = None
    return outcome


async def _play(world, seed):
    dice = world.dice
    fleet, choices, script = CASES.get(seed, ((), {}, None))
    workload = Workload(world, **choices)
    workload.declare()
    if script:
        await _start(world, *fleet)
        await script(world)
    else:
        await _start(world, dice.choice((1, 2, 2, 3, 3)), dice.choice((1, 2, 2)))
        await _improvise(world, workload)
    world.note("ALL HAS HEALED")
    workload.tidy_up()
    if not world.controllers:
        Replica(world)
    seats = workload.seats if script else dice.choices(workload.seats, k=2)
    await asyncio.gather(*(rest.serves_again(world, seat) for seat in seats))
    await rest.comes_to_rest(world)
    world.note("ALL IS AT REST")


async def _start(world, controllers, routers):
    world.network.services[replicas.SERVICE] = lambda: replicas.pick_controller(world)
    for _ in range(controllers):
        Replica(world)
    await asyncio.sleep(0.2)
    for _ in range(routers):
        Router(world)
    await asyncio.sleep(0.2)
    for router in world.routers:
        request = await callers.send(world, callers.STEADY, router=router)
    world.promises.steady_pod = request.pod
    world.network.spared = {request.pod.host, world.loop.outside.host}


async def _improvise(world, workload):
    dice, faults = world.dice, Faults(world)
    mood = world.promises.mood = dice.choices(("harsh", "slow", "graceful"), (8, 1, 1))[0]
    world.count(f"runs: {mood}")
    kinds = getattr(faults, mood)
    if mood == "harsh":  # A few kinds, so that each meets itself and the others often.
        kinds = dice.sample(faults.harsh + faults.slow + faults.graceful, dice.randint(2, 5))
    seconds = dice.uniform(2, 8)
    await asyncio.gather(
        workload.run(seconds, with_bystanders=mood != "harsh"),
        faults.run(kinds, seconds, dice.randint(2, 5)),
    )
