"""The life of a router process."""

import asyncio
import gc
import signal
import socket
from collections.abc import Sequence
from dataclasses import dataclass

from hotseat.proxy.server import Proxy
from hotseat.router.dispatch import WITHHELD_FROM_REQUESTS, WITHHELD_FROM_RESPONSES, Dispatcher
from hotseat.router.forwarding import Network
from hotseat.router.uplink import Uplink


@dataclass(frozen=True)
class RouterSettings:
    name: str
    controller: tuple[str, int]
    link_key: bytes
    trusted_proxies: Sequence[Network]
    shutdown_timeout: float


async def run_router(listener: socket.socket, settings: RouterSettings) -> None:
    """Serve from the first complete view until SIGTERM or SIGINT, then drain."""
    dispatcher = Dispatcher(settings.trusted_proxies)
    proxy = Proxy(
        dispatcher,
        withheld_from_requests=WITHHELD_FROM_REQUESTS,
        withheld_from_responses=WITHHELD_FROM_RESPONSES,
    )
    uplink = Uplink(dispatcher, settings.name, *settings.controller, settings.link_key)
    async with asyncio.TaskGroup() as group:
        linked = group.create_task(uplink.run())
        await uplink.has_view.wait()
        stopping = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
        gc.freeze()
        await proxy.start(listener)
        await stopping.wait()
        await proxy.drain(settings.shutdown_timeout)
        linked.cancel()
