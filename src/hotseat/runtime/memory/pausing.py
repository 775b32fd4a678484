"""A runtime's side of being saved."""

import asyncio
import contextlib
import inspect
import os
import random
import select
import socket
import sys
import time
from collections.abc import Callable
from typing import Any

from hotseat.runtime.fork_parent import set_env
from hotseat.runtime.memory import door
from hotseat.runtime.resuming import ON_RESUME
from hotseat.wire.memory import Reassignment

_LINE_SECONDS = 5

Call = tuple[Any, socket.socket | None, socket.socket]


class Pauser:
    def __init__(self, its_door: socket.socket) -> None:
        self._door = its_door
        self._env = dict(os.environ)

    def listen(self, loop: asyncio.AbstractEventLoop, pause: Callable[[], None]) -> None:
        """Call `pause` when the supervisor knocks."""

        def knocked() -> None:
            loop.remove_reader(self._door.fileno())
            pause()

        loop.add_reader(self._door.fileno(), knocked)

    def is_wanted(self) -> bool:
        poll = select.poll()
        poll.register(self._door, select.POLLIN)
        return bool(poll.poll(0))

    def next_call(self) -> Call:
        """A message, its listener, and the connection that awaits the answer. It blocks the loop,
        so that no task of a restored runtime runs as the old tenant."""
        self._door.setblocking(True)
        while True:
            connection, _ = self._door.accept()
            connection.settimeout(_LINE_SECONDS)
            with contextlib.suppress(OSError, ValueError):
                return *door.hear(connection), connection
            connection.close()

    def become(self, old: Reassignment, new: Reassignment) -> None:
        for name in old["env"].keys() - new["env"].keys():
            if name in self._env:
                os.environ[name] = self._env[name]
            else:
                os.environ.pop(name, None)
        set_env(new["env"])
        time.tzset()
        random.seed()
        if numpy_random := sys.modules.get("numpy.random"):
            numpy_random.seed()


async def call_back(env: dict[str, str]) -> None:
    for callback in ON_RESUME:
        if inspect.isawaitable(result := callback(env)):
            await result
