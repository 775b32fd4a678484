"""Requests and commands, as users make them."""

import asyncio
import contextlib
import re
from dataclasses import dataclass

from hotseat.model.errors import HotseatError
from hotseat.model.keys import Key, SeatKey
from simulation.replicas import ROUTER_PORT

# Never idle and never harmed, so it must answer at once whatever else is wrong.
STEADY = SeatKey(Key("default", "steady"), "a")
# Each of its requests is a new tenant's first.
BYSTANDER = "bystander"
_OWN_HEADER = re.compile(rb"X-Hotseat-(?:Start|Error): ([^\r]*)")


@dataclass(eq=False)
class Request:
    """`status` is 0 if its connection broke, and None while its caller waits or after it left."""

    number: int
    seat: SeatKey
    seconds: float
    router: object
    sent_at: float
    open: bool = True
    status: int | None = None
    pod: object = None
    began_at: float = 0

    def __str__(self):
        return f"request {self.number} of {spell(self.seat)}"


def seat_of(function, tenant):
    return SeatKey(Key("default", function), tenant)


def spell(seat):
    return f"{seat.function.name}/{seat.tenant}"


async def send(world, seat, seconds=0.0, *, router=None, patience=None):
    """None if no router is ready. With `patience`, the caller leaves after so long."""
    ready = [each for each in world.routers if each.ready]
    if not ready:
        return None
    router = router or world.dice.choice(ready)
    request = Request(len(world.requests), seat, seconds, router, world.loop.now)
    world.requests.append(request)
    world.note(f"{request} goes to {router.name}, for {seconds:.2f} s of work")
    overdue = world.promises.request_sent(request)
    answer = b""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(patience):
            answer = await _ask(request)
            request.status = int(answer[9:12] or 0)
    request.open = False
    overdue.cancel()
    how = b" ".join([answer[9:12], *_OWN_HEADER.findall(answer)]).decode()
    how = how or ("left" if request.status is None else "cut")
    world.count(f"requests: {how}")
    world.note(f"{request}: {how} {answer.partition(b'detail')[2][3:-2].decode()}".strip())
    world.promises.request_ended(request)
    return request


async def _ask(request):
    head = (
        f"POST /{request.number} HTTP/1.1\r\nHost: simulated\r\nContent-Length: 0\r\n"
        f"X-Hotseat-Function: {request.seat.function.name}\r\n"
        f"X-Hotseat-Tenant: {request.seat.tenant}\r\nConnection: close\r\n\r\n"
    )
    with contextlib.suppress(ConnectionError):
        reader, writer = await asyncio.open_connection(request.router.name, ROUTER_PORT)
        with contextlib.closing(writer):
            writer.write(head.encode())
            return await reader.read()
    return b""


def command(world, verb, seat):
    """Hibernate, wake or save, through any controller."""

    async def run(controller):
        written = world.states.acknowledged(seat)
        world.note(f"{verb} {spell(seat)}")
        try:
            await getattr(controller, verb)(seat, *((0,) if verb == "wake" else ()))
        except HotseatError as error:
            world.note(f"{verb} {spell(seat)} failed: {error}")
            world.count(f"commands: {verb} failed")
        else:
            world.note(f"{verb} {spell(seat)} is done")
            world.count(f"commands: {verb}")
            if verb == "hibernate":
                world.states.said_to_be_saved(seat, written)

    if ready := [replica for replica in world.controllers if replica.ready]:
        replica = world.dice.choice(ready)
        replica.process.start(run(replica.controller))
