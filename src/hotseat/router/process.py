"""The life of a router process."""

import asyncio
import gc
import signal
import socket
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from hotseat.proxy.server import Proxy
from hotseat.proxy.tls import Certificate
from hotseat.router.dialects import Dialect
from hotseat.router.dispatch import WITHHELD_FROM_REQUESTS, WITHHELD_FROM_RESPONSES, Dispatcher
from hotseat.router.forwarding import Network
from hotseat.router.observing import ObservedDispatcher
from hotseat.router.uplink import Uplink
from hotseat.wire import tracing

_GOODBYE_SECONDS = 1


@dataclass(frozen=True)
class RouterSettings:
    name: str
    controller: tuple[str, int]
    link_key: bytes
    trusted_proxies: Sequence[Network]
    shutdown_timeout: float
    linger: float = 0  # seconds in which a load balancer learns that this router is going
    patience: float | None = None  # seconds of silence after which a controller counts as lost
    dialects: Sequence[Dialect] = ()
    access_log: bool = False
    tls: Certificate | None = None
    warns_of_exposure: bool = False


async def run_router(listen: Callable[[], socket.socket], settings: RouterSettings) -> None:
    """Serve from the first complete view until SIGTERM or SIGINT, then drain."""
    arguments = settings.trusted_proxies, settings.name, settings.dialects
    dispatcher = (
        ObservedDispatcher(*arguments, access_log=settings.access_log)
        if settings.access_log or tracing.is_on()
        else Dispatcher(*arguments)
    )
    theirs = [prefix for dialect in settings.dialects for prefix in dialect.withheld]
    proxy = Proxy(
        dispatcher,
        withheld_from_requests=(*WITHHELD_FROM_REQUESTS, *theirs),
        withheld_from_responses=WITHHELD_FROM_RESPONSES,
    )
    uplink = Uplink(
        dispatcher, settings.name, *settings.controller, settings.link_key, settings.patience
    )
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    linked = asyncio.create_task(uplink.run())
    has_view, stopped = (asyncio.create_task(e.wait()) for e in (uplink.has_view, stopping))
    try:
        await asyncio.wait([linked, has_view, stopped], return_when=asyncio.FIRST_COMPLETED)
        if has_view.done():
            gc.freeze()
            listener = listen()
            if settings.warns_of_exposure:
                dispatcher.exposure.listen_on(listener.getsockname()[0])
            await proxy.start(listener, settings.tls)
            await asyncio.wait([linked, stopped], return_when=asyncio.FIRST_COMPLETED)
            await asyncio.sleep(settings.linger)
            await proxy.drain(settings.shutdown_timeout)
            uplink.say_goodbye()
            await asyncio.wait([linked], timeout=_GOODBYE_SECONDS)
        if linked.done():
            linked.result()
    finally:
        for task in (linked, has_view, stopped):
            task.cancel()
