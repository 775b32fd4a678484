"""Runs that follow a script, for what seeds have found and a change of the code must not lose."""

import asyncio

from hotseat.model.functions import Function
from hotseat.model.pools import Pool
from simulation import callers
from simulation.callers import seat_of
from simulation.workload import hold, set_env
from simulation.world import SLOW_TENANT

CASES = {}


def case(controllers=1, routers=1, **choices):
    """`choices` are those of `Workload`."""

    def register(script):
        CASES[script.__name__.replace("_", "-")] = (controllers, routers), choices, script
        return script

    return register


async def _served(world, seat):
    request = await callers.send(world, seat)
    assert request.status == 200
    return request.pod


@case(kinds=["counter"], idle="5s")
async def node_lost_in_a_save(world):
    pod = await _served(world, seat := seat_of("counter", "a"))
    written = asyncio.Event()
    world.on_moment.append(written.set)
    callers.command(world, "hibernate", seat)
    await written.wait()
    await pod.lose_node(1)


@case(kinds=["oneshot"], tenants=["a"], warm=0, most=2)
async def oneshots_in_line_for_a_full_pool(world):
    sends = [callers.send(world, seat_of("oneshot", tenant), 0.3) for tenant in "aaaabbbb"]
    await asyncio.gather(*sends)


@case(kinds=["stateless"], hosted=False, warm=1, idle="5s")
async def address_reused_under_a_stale_router(world):
    pod = await _served(world, seat := seat_of("stateless", "a"))
    world.network.cut(5, world.routers[0].name, world.controllers[0].name)
    pod.evict()
    await pod.ended.wait()
    set_env(world, Pool, "shared", "VERSION")
    await asyncio.sleep(3)
    assert any(p.host == pod.host and not p.ended.is_set() for p in world.pods.values())
    await callers.send(world, seat)


@case(kinds=["counter"], warm=1, idle="5s")
async def stateful_pod_cut_off(world):
    pod = await _served(world, seat := seat_of("counter", "a"))
    cut = asyncio.create_task(pod.cut_off(16))
    await asyncio.sleep(9)
    await callers.send(world, seat)
    await cut


@case(controllers=3, routers=2, kinds=["counter"], tenants=["a"], warm=0)
async def refusals_for_a_silent_router(world):
    silent = world.routers[0]
    waiting = asyncio.create_task(callers.send(world, seat_of("counter", "a"), router=silent))
    await asyncio.sleep(0.03)
    for replica in world.controllers:
        world.network.cut(4, silent.name, replica.name)
    hold(world, True)
    await waiting


@case(kinds=["stateless"], tenants=["a"])
async def warm_request_without_a_controller(world):
    world.controllers[0].process.kill()
    await asyncio.sleep(1)
    await _served(world, callers.STEADY)


@case(routers=2, kinds=["stateless"], tenants=["a"], warm=1)
async def router_killed_under_a_request(world):
    router = world.routers[0]
    running = asyncio.create_task(callers.send(world, seat_of("stateless", "a"), 6, router=router))
    await asyncio.sleep(4)
    router.process.kill()
    await running


@case(kinds=["stateless"], tenants=["a"], warm=1)
async def first_request_beside_a_slow_start(world):
    world.promises.mood, world.pod_start_seconds = "slow", 0.2
    slow = asyncio.create_task(callers.send(world, seat_of("stateless", SLOW_TENANT)))
    await asyncio.sleep(0.1)
    await callers.send(world, seat_of(callers.BYSTANDER, "a"))
    await slow


@case(kinds=["stateless"], tenants=["a"], hosted=True, warm=1)
async def pod_evicted_while_its_failure_is_read(world):
    async def last_output(instance):
        world.pods[instance.name].evict()
        await asyncio.sleep(0.5)
        return ""

    world.controllers[0].controller.world.backend.last_output = last_output
    set_env(world, Function, "stateless", "BROKEN")
    await asyncio.sleep(0.1)
    await callers.send(world, seat_of("stateless", "a"))
    assert any(pod.harm for pod in world.pods.values())


@case(controllers=2, kinds=["stateless"], tenants=["a"], warm=0)
async def two_owners_of_a_pool(world):
    """Only one of them hears of the request, so the other takes each start for a surplus."""
    for replica in world.controllers:
        replica.controller.mesh.shares.owns = lambda key: True
    world.network.cut(16, *(replica.name for replica in world.controllers))
    await asyncio.sleep(12)
    await asyncio.gather(*(callers.send(world, seat_of("stateless", t)) for t in "abcdef"))


@case(routers=2, kinds=["stateless"], tenants=["a"], hosted=False, warm=0, idle="40s")
async def pod_gone_while_a_lost_router_is_awaited(world):
    pod = await _served(world, seat_of(callers.BYSTANDER, "a"))
    world.routers[0].process.kill()
    pod.evict()
    await pod.ended.wait()
    assert (await _served(world, seat_of("stateless", "a"))).host == pod.host


@case(controllers=3, kinds=["stateless"], tenants=["a"], warm=0)
async def claims_in_line_at_several_controllers(world):
    """A pod is started for each, and a later one that took it would add 2 s to the wait."""
    world.promises.mood, world.pod_start_seconds, world.pod_least_start_seconds = "slow", 7, 7
    async with asyncio.TaskGroup() as group:
        for tenant in "abcdefgh":
            group.create_task(callers.send(world, seat_of(callers.BYSTANDER, tenant)))
            await asyncio.sleep(2)
