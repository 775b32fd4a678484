"""What a router tells its controller, which the test stands in for."""

import asyncio
import contextlib
import socket

import pytest
from msgspec.structs import replace

from harness.backends import eventually
from harness.diary import head
from hotseat.agent.gate import serve_gate
from hotseat.model.functions import Queue, Tenants
from hotseat.model.instances import Start
from hotseat.model.keys import Key, SeatKey
from hotseat.model.values import Duration, now
from hotseat.proxy.server import Proxy
from hotseat.router.dispatch import WITHHELD_FROM_REQUESTS, WITHHELD_FROM_RESPONSES, Dispatcher
from hotseat.wire.messages import Endpoint, Policy, SeatView, Update

pytestmark = pytest.mark.anyio

SEAT = SeatKey(Key("default", "app"), "acme")
POLICY = Policy(
    key=SEAT.function,
    created_at=now(),
    routes=(),
    direct=True,
    tenants=Tenants(),
    timeout=Duration("1h"),
    queue=Queue(),
    scales=True,
)


@pytest.fixture
def anyio_backend():
    return "asyncio", {"use_uvloop": True}


class Rig:
    """A router, a gate, and a server that answers only when the test does."""

    async def start(self, stack):
        self._stack = stack
        self.arrivals = asyncio.Queue()
        self.dispatcher = Dispatcher()
        server = await asyncio.start_server(self._arrive, "127.0.0.1", 0)
        stack.callback(server.close)
        address = server.sockets[0].getsockname()
        gate, front = (socket.create_server(("127.0.0.1", 0)) for _ in "ab")
        self.port = front.getsockname()[1]
        self.bare = Endpoint(
            name="one", host=address[0], port=address[1], secret=None, start=Start.CLAIMED
        )
        self.gated = replace(
            self.bare, port=gate.getsockname()[1], secret="s", limit=1, patience_seconds=3600
        )
        closing = asyncio.get_running_loop().create_future()
        gating = asyncio.create_task(serve_gate(gate, "s", address, closing))
        stack.push_async_callback(asyncio.wait, [gating])
        stack.callback(closing.set_result, None)
        proxy = Proxy(
            self.dispatcher,
            withheld_from_requests=WITHHELD_FROM_REQUESTS,
            withheld_from_responses=WITHHELD_FROM_RESPONSES,
        )
        await proxy.start(front)
        stack.push_async_callback(proxy.drain, 0)
        stack.callback(self.publish)

    async def _arrive(self, reader, writer):
        self._stack.callback(writer.close)
        await reader.readuntil(b"\r\n\r\n")
        self.arrivals.put_nowait(writer)

    def publish(self, *endpoints):
        view = SeatView(key=SEAT, endpoints=endpoints)
        [load] = self.dispatcher.apply(Update(version=1, functions=(POLICY,), seats=(view,))).loads
        return load

    async def call(self):
        """Returns once the router has the request."""
        before = self.dispatcher.ledger.requests_total
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        self._stack.callback(writer.close)
        writer.write(head("app", "acme"))
        await eventually(lambda: self.dispatcher.ledger.requests_total > before)
        return reader, writer

    async def answer(self, caller):
        """Answer the oldest request, which must be this caller's, and give the head it gets."""
        (await self.arrivals.get()).write(b"HTTP/1.1 204 None\r\nConnection: close\r\n\r\n")
        return await caller[0].readuntil(b"\r\n\r\n")

    def urgent(self):
        return [(sum(s.running.values()), s.queued) for s in self.dispatcher.report().loads]

    def periodic(self):
        return self.dispatcher.report(everything=True).loads


@pytest.fixture
async def rig():
    async with contextlib.AsyncExitStack() as stack:
        await (rig := Rig()).start(stack)
        yield rig


async def test_a_saturated_seat_is_reported_at_each_peak_and_when_its_queue_empties(rig):
    rig.publish(rig.gated)
    callers = []
    for queued in range(3):
        callers.append(await rig.call())
        assert rig.urgent() == [(1, queued)]

    for _ in range(5):
        await rig.answer(callers.pop(0))
        callers.append(await rig.call())
        assert rig.urgent() == []

    for caller in callers:
        await rig.answer(caller)
    assert rig.urgent() == [(0, 0)]


async def test_a_peak_counts_only_until_the_next_periodic_report(rig):
    rig.publish(rig.bare)
    for expected in ([(0, 0)], []):
        await rig.answer(await rig.call())
        assert rig.urgent() == expected

    rig.periodic()
    await rig.call()

    assert rig.urgent() == [(1, 0)]


async def test_an_open_request_is_in_every_periodic_report_with_whether_it_streams(rig):
    rig.publish(rig.bare)
    reader, _ = await rig.call()
    server = await rig.arrivals.get()
    assert [rig.periodic()[0].streaming for _ in "ab"] == [(), ()]

    server.write(b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\n")
    await reader.readuntil(b"\r\n\r\n")
    assert rig.periodic()[0].streaming == ("one",)

    server.write(b".")
    await reader.readexactly(1)
    assert [(load.running, load.streaming) for load in rig.periodic()] == [({}, ())]
    assert rig.periodic() == ()


async def test_stuck_work_is_reported_at_once(rig):
    rig.publish(replace(rig.gated, patience_seconds=0.01))
    _, leaver = await rig.call()
    await rig.arrivals.get()
    leaver.close()
    await rig.call()

    await eventually(lambda: any(s.stuck == ("one",) for s in rig.dispatcher.report().loads))


async def test_a_request_from_before_a_limit_still_counts_and_keeps_its_slot(rig):
    rig.publish(rig.bare)
    before = await rig.call()
    await eventually(rig.arrivals.qsize)
    rig.publish()
    after = await rig.call()

    load = rig.publish(rig.gated)

    assert (load.running, load.queued) == ({"one": 1}, 1)
    await rig.answer(before)
    assert b"X-Hotseat-Start: reused" in await rig.answer(after)


async def test_only_those_who_waited_for_an_instance_are_told_how_it_started(rig):
    rig.publish()
    callers = [await rig.call(), await rig.call()]
    rig.publish(rig.gated)
    callers.append(await rig.call())

    assert [b"Start: claimed" in await rig.answer(c) for c in callers] == [True, True, False]


async def test_a_gate_that_takes_no_turns_is_reported_as_unreachable(rig):
    rig.publish(replace(rig.gated, secret="another claim's"))
    await rig.call()
    await rig.call()

    await eventually(lambda: any(s.unreachable for s in rig.dispatcher.report().loads))
    assert rig.arrivals.empty()
