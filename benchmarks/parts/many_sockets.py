"""Two routers that hold 1,000 quiet WebSockets, beside two that hold ten times as many."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass
from statistics import median

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import WebSocketException

from benchmarks import proxies, tenfold
from benchmarks.calling import addressed, get
from benchmarks.errors import CannotMeasure
from benchmarks.figures import Figure, Run
from benchmarks.processes import HOST
from benchmarks.tenfold import MAX_COST, Sizes, in_turn, rss_mib
from benchmarks.up import Up, hotseat_up, resource

_TENANTS = 20
_ECHO_SECONDS = 60
_ECHO = """\
async def app(scope, receive, send):
    if scope["type"] == "websocket":
        await receive()
        await send({"type": "websocket.accept"})
        while (message := await receive())["type"] == "websocket.receive":
            await send({"type": "websocket.send", "text": message["text"]})
"""


@dataclass(frozen=True)
class _Side:
    sockets: list[ClientConnection]
    kib_each: float


def measure(run: Run) -> list[Figure]:
    sizes = Sizes(100 if run.quick else 1000, "WebSockets")
    with contextlib.ExitStack() as stack:
        ups = []
        for count in sizes.both:
            (folder := run.folder / str(count)).mkdir()
            pool = proxies.backend_pool(run, folder)
            ups.append(up := stack.enter_context(hotseat_up(folder, pool, {}, workers=2)))
            up.await_warm(1)
            echo = {"pool": "python", "code": {"inline": _ECHO}, "scale": {"max": 1}}
            up.apply([resource("Pool", "python", {}), resource("Function", "echo", echo)])
            get(up.port, "/", addressed("caller"))
        try:
            return asyncio.run(_compare(run, sizes, ups))
        except WebSocketException as error:
            raise CannotMeasure(f"a WebSocket failed: {error}") from None


async def _compare(run: Run, sizes: Sizes, ups: list[Up]) -> list[Figure]:
    """What blocks runs in a thread, because the instances' pings must be answered."""

    def warm_us(up: Up, _: int) -> float:
        return tenfold.request_cpu_us(run, up.port, ["caller"], [up.controller, *up.routers])

    async with contextlib.AsyncExitStack() as stack:
        sides = [
            await stack.enter_async_context(_holding(up, count))
            for up, count in zip(ups, sizes.both, strict=True)
        ]
        idle = await asyncio.to_thread(tenfold.idle_cpu_ms, run, [up.routers for up in ups])
        warm = await asyncio.to_thread(in_turn, ups, 1 if run.quick else 7, warm_us)
        for side in sides:
            for number, connection in enumerate(side.sockets):
                await _echo(connection, f"still {number}")
    return [
        sizes.figure("CPU per request", "µs", map(median, warm), MAX_COST),
        sizes.figure("routers' idle CPU each second", "ms", idle),
        sizes.figure("routers' memory for each", "KiB", (side.kib_each for side in sides), 1.1),
    ]


@contextlib.asynccontextmanager
async def _holding(up: Up, count: int) -> AsyncIterator[_Side]:
    before, sockets = rss_mib(*up.routers), []
    try:
        for number in range(count):
            opening = connect(
                f"ws://{HOST}:{up.port}/",
                additional_headers=addressed(proxies.tenant(number % _TENANTS), "echo"),
                proxy=None,
                compression=None,
                open_timeout=_ECHO_SECONDS,
                ping_interval=None,
            )
            sockets.append(await opening)
            await _echo(sockets[-1], "first")
        yield _Side(sockets, (rss_mib(*up.routers) - before) * 1024 / count)
    finally:
        for connection in sockets:
            connection.transport.abort()


async def _echo(connection: ClientConnection, text: str) -> None:
    async with asyncio.timeout(_ECHO_SECONDS):
        await connection.send(text)
        if (got := await connection.recv()) != text:
            raise CannotMeasure(f"a WebSocket echoed {got!r}, not {text!r}")
