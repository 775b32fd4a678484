"""A pod's other container, of which its agent sees only a folder and a network."""

import abc
import asyncio
import contextlib
import ipaddress
import logging
import os
import select
from pathlib import Path
from typing import NoReturn

from hotseat.agent.listeners import listeners
from hotseat.agent.start_script import start_script
from hotseat.model.errors import StartFailed
from hotseat.model.pools import Runtime
from hotseat.wire import assigning
from hotseat.wire.control import Answer, Assignment, InstanceFolder
from hotseat.wire.pods import START_SCRIPT, UNRUNNABLE_MARK, WAKE_PIPE

log = logging.getLogger(__name__)

# A container that starts or ends announces nothing to its neighbours.
_POLL_SECONDS = 0.02
_SLOW_POLL_SECONDS = 1


class App(abc.ABC):
    def __init__(
        self, folder: InstanceFolder, host: str, port: int, readiness_path: str | None
    ) -> None:
        self._folder = folder
        self._host = host
        self._port = port
        self._readiness_path = readiness_path

    @abc.abstractmethod
    async def until_warm(self) -> None: ...

    @abc.abstractmethod
    async def runs(self) -> bool:
        """Whether the very app that turned warm is still there."""

    async def until_ended(self) -> None:
        while await self.runs():
            await asyncio.sleep(_POLL_SECONDS)

    async def ask(self, folder: InstanceFolder, assignment: Assignment) -> Answer | None:
        return await assigning.ask(folder, assignment)

    async def watch_start(self) -> None:
        """Runs beside an assignment, and raises StartFailed if that would wait in vain."""
        return

    def _hides_on_loopback(self) -> bool:
        found = [listener.on_loopback for listener in listeners(self._port)]
        return bool(found) and all(found) and not ipaddress.ip_address(self._host).is_loopback


class _PipeHolder(App):
    """Has the folder's pipe open for reading for as long as it lives."""

    _pipe: int | None = None

    async def until_warm(self) -> None:
        path = os.path.join(self._folder.root, WAKE_PIPE)
        while self._pipe is None:
            try:
                self._pipe = os.open(path, os.O_WRONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
            except OSError:
                await asyncio.sleep(_POLL_SECONDS)

    async def runs(self) -> bool:
        if self._pipe is None:
            return False
        poll = select.poll()
        poll.register(self._pipe, select.POLLERR)
        return not poll.poll(0)


class _Python(_PipeHolder):
    async def until_warm(self) -> None:
        await super().until_warm()
        while True:
            with contextlib.suppress(OSError):
                if await assigning.ask(self._folder, None):
                    return
            await asyncio.sleep(_POLL_SECONDS)


class _Exec(_PipeHolder):
    async def ask(self, folder: InstanceFolder, assignment: Assignment) -> None:
        assert self._pipe is not None
        with Path(folder.root, START_SCRIPT).open("xb") as script:
            os.fchmod(script.fileno(), 0o644)
            script.write(start_script(assignment))
        os.write(self._pipe, b"\n")

    async def watch_start(self) -> NoReturn:
        hidden = False
        try:
            while True:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_SLOW_POLL_SECONDS):
                        await self.until_ended()
                    break
                # Twice, because a server may open its addresses one by one.
                was_hidden, hidden = hidden, self._hides_on_loopback()
                if was_hidden and hidden:
                    raise StartFailed("its server listens only on loopback", _LISTEN_EVERYWHERE)
        finally:
            with contextlib.suppress(OSError):
                Path(self._folder.root, START_SCRIPT).unlink()
        if os.path.lexists(Path(self._folder.root, UNRUNNABLE_MARK)):
            raise StartFailed("its command cannot be run")
        raise StartFailed("its process ended before it was ready")


class _Http(App):
    """Any program in any image, so it is known only by the sockets that it listens on."""

    _warm = False
    _inodes: frozenset[int] = frozenset()

    async def until_warm(self) -> None:
        warned = False
        ready = asyncio.create_task(
            assigning.until_ready(self._host, self._port, self._readiness_path)
        )
        while not (await asyncio.wait([ready], timeout=_SLOW_POLL_SECONDS))[0]:
            if not warned and (warned := self._hides_on_loopback()):
                log.warning("the server listens only on loopback; %s", _LISTEN_EVERYWHERE)
        self._warm, self._inodes = True, self._listening()

    async def runs(self) -> bool:
        if not self._warm:
            return False
        if not self._inodes:  # Some sandboxes list no sockets.
            return await assigning.is_ready(self._host, self._port, None)
        inodes = self._listening()
        if inodes.isdisjoint(self._inodes):
            return False
        self._inodes = inodes  # A server's workers may each have one, and take turns.
        return True

    def _listening(self) -> frozenset[int]:
        return frozenset(listener.inode for listener in listeners(self._port))


_LISTEN_EVERYWHERE = "in a pod it is called from outside, so make it listen on 0.0.0.0"

APPS: dict[Runtime, type[App]] = {
    Runtime.PYTHON: _Python,
    Runtime.EXEC: _Exec,
    Runtime.HTTP: _Http,
    Runtime.SANDBOX: _Python,
    Runtime.SKIPPER: _Http,
    Runtime.FISSION: _Http,
}
