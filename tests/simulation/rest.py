"""What must come about once the faults have healed and the callers have gone."""

import asyncio

from hotseat.backends.kubernetes.pods import CLAIM, POOL_LABEL, SINCE
from hotseat.model.instances import Phase
from simulation import callers

# Past the longest pause after a failure, and the longest wait for an agent or a router.
_SECONDS = 200
# Those that every controller has, and some for each peer and router.
_MOST_TASKS = 40


async def serves_again(world, seat):
    deadline = world.loop.now + _SECONDS
    while world.loop.now < deadline:
        request = await callers.send(world, seat)
        if request and request.status == 200:
            return
        await asyncio.sleep(2)
    world.fail(10, f"{callers.spell(seat)} is not served {_SECONDS} s after all has healed")


async def comes_to_rest(world):
    deadline = world.loop.now + _SECONDS
    while left := next(_leftovers(world), None):
        if world.loop.now > deadline:
            world.fail(left[0], f"{_SECONDS} s after the last request, {left[1]}")
        await asyncio.sleep(0.5)
    world.states.at_rest()


def _leftovers(world):
    objects = world.api.objects
    unclaimed = {name: 0 for _, name in objects["pools"]}
    for (_, name), stored in objects["pods"].items():
        metadata = stored["metadata"]
        if world.pods[name] is world.promises.steady_pod:
            continue
        if metadata["annotations"].keys() & {CLAIM, SINCE[Phase.DRAINING]}:
            yield 4, f"{name} is still there"
        unclaimed[metadata["labels"][POOL_LABEL]] += 1
    for (_, name), pool in objects["pools"].items():
        if unclaimed[name] != pool["spec"]["warm"]["min"]:
            yield 4, f"pool {name} has {unclaimed[name]} warm instances"
    for namespace, name in objects["leases"]:
        if namespace != "system":
            yield 4, f"the tenure {name} is still there"
    for replica in world.controllers:
        yield from _kept_by(world, replica)


def _kept_by(world, replica):
    controller, name = replica.controller, replica.name
    if not replica.ready:
        yield 10, f"{name} is not ready"
        return
    for key in controller.awake_seats():
        report = controller.seat_report(key)
        if report.in_flight or report.queued:
            yield 4, f"{name} counts requests of {callers.spell(key)}"
        if key != callers.STEADY and report.instances:
            yield 4, f"{name} sees {report.instances}"
    for pool in controller.world.pools:
        if controller.mesh.wants.at(pool) or controller.mesh.recalls.at(pool):
            yield 4, f"{name} has claims or recalls standing for pool {pool}"
    tasks = [task for task, process in world.loop.tasks.items() if process is replica.process]
    if len(tasks) > _MOST_TASKS:
        yield 9, f"{name} has {len(tasks)} tasks"
