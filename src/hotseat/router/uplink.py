"""A router's link to its controller. Requests for known seats go on without it."""

import asyncio
import contextlib
import logging
import random

from msgspec.structs import replace

from hotseat.router.dispatch import Dispatcher
from hotseat.wire.link import Link, LinkError
from hotseat.wire.messages import Update

_REPORT_SECONDS = 1.0
_FIRST_REDIAL_SECONDS = 0.05
_LAST_REDIAL_SECONDS = 1.0
_DIAL_SECONDS = 2.0

log = logging.getLogger(__name__)


class Uplink:
    def __init__(
        self,
        dispatcher: Dispatcher,
        name: str,
        host: str,
        port: int,
        key: bytes,
        patience: float | None,
    ) -> None:
        self._patience = patience
        self._link: Link | None = None
        self._leaving = False
        self.has_view = asyncio.Event()
        self._dispatcher = dispatcher
        self._name = name
        self._address = host, port
        self._key = key
        self._redial_seconds = _FIRST_REDIAL_SECONDS

    def say_goodbye(self) -> None:
        """The controller then closes the link, and `run` returns."""
        self._leaving = True
        if self._link is not None:
            self._link.send(replace(self._dispatcher.report(everything=True), goodbye=True))

    async def run(self) -> None:
        complaint = ""
        while not self._leaving:
            try:
                await self._converse()
            except (LinkError, OSError) as error:
                if self._leaving:
                    return
                cause = str(error) or "it does not answer"
                if cause != complaint:
                    log.warning("no link to a controller: %s", complaint := cause)
            await asyncio.sleep(self._redial_seconds * random.uniform(0.5, 1))
            self._redial_seconds = min(self._redial_seconds * 2, _LAST_REDIAL_SECONDS)

    async def _converse(self) -> None:
        async with asyncio.timeout(_DIAL_SECONDS):
            link = Link(*await asyncio.open_connection(*self._address))
        with contextlib.closing(link):
            await link.greet(self._name, self._key, dialled=True)
            self._redial_seconds = _FIRST_REDIAL_SECONDS
            report = self._dispatcher.apply(await self._next_update(link))
            self.has_view.set()
            link.send(report)
            self._link = link
            reporting = asyncio.create_task(self._report(link))
            try:
                while True:
                    link.send(self._dispatcher.apply(await self._next_update(link)))
            finally:
                reporting.cancel()

    async def _next_update(self, link: Link) -> Update:
        try:
            async with asyncio.timeout(self._patience):
                return await link.receive(Update)
        except TimeoutError:
            raise LinkError("it has fallen silent") from None

    async def _report(self, link: Link) -> None:
        loop = asyncio.get_running_loop()
        due = loop.time() + _REPORT_SECONDS
        while True:
            periodic = loop.time() >= due
            if not periodic:
                try:
                    async with asyncio.timeout_at(due):
                        await self._dispatcher.ledger.has_urgent.wait()
                except TimeoutError:
                    periodic = True
            if periodic:
                due = loop.time() + _REPORT_SECONDS
            report = self._dispatcher.report(everything=periodic)
            if periodic or report.loads:
                link.send(report)
                await link.drain()
