"""The router processes of `hotseat up`."""

import asyncio
import contextlib
import logging
import os
import secrets
import socket
import subprocess
import sys
from collections.abc import Sequence
from time import monotonic

from hotseat.backends.local import processes
from hotseat.cli.router import LINK_KEY_VARIABLE, router_name
from hotseat.decisions.backoff import Backoff
from hotseat.model.values import Duration
from hotseat.router.forwarding import Network

_EXIT_SECONDS = 2
_SHORT_LIFE_SECONDS = 2

log = logging.getLogger(__name__)


class Workers:
    """They share one listening socket, which this process keeps too: callers wait in its backlog
    while a router is replaced, and are not refused."""

    def __init__(
        self,
        count: int,
        listener: socket.socket,
        link_port: int,
        trusted_proxies: Sequence[Network],
        shutdown_timeout: Duration,
    ) -> None:
        self.count = count
        self.link_key = secrets.token_hex(32)
        self.variables: dict[str, str] = {}
        self._listener = listener
        self._shutdown_timeout = shutdown_timeout
        self._command = [
            *(sys.executable, "-P", "-m", "hotseat", "router"),
            *("--controller", f"127.0.0.1:{link_port}", "--worker-of", str(listener.fileno())),
            *("--shutdown-timeout", shutdown_timeout),
            *("--trusted-proxies", ",".join(map(str, trusted_proxies))),
        ]
        self._children: dict[str, subprocess.Popen[bytes]] = {}
        self._keepers: list[asyncio.Task[None]] = []
        self._stopping = False

    def start(self) -> None:
        for _ in range(self.count):
            self._spawn()

    def _spawn(self) -> subprocess.Popen[bytes]:
        env = {k: v for k, v in os.environ.items() if not k.startswith(("HOTSEAT_", "NOTIFY_"))}
        child = subprocess.Popen(
            self._command,
            env=env | self.variables | {LINK_KEY_VARIABLE: self.link_key},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            pass_fds=[self._listener.fileno()],
            start_new_session=True,  # Ctrl-C is for `up`, which stops things in order.
        )
        self._children[router_name(child.pid)] = child
        return child

    def supervise(self) -> None:
        """From now on, replace each router that ends."""
        self._keepers = [asyncio.create_task(self._keep(c)) for c in self._children.values()]

    def kill(self, name: str) -> None:
        if name in self._children:
            self._children[name].kill()

    async def stop(self, hurry: asyncio.Event) -> None:
        """Let the routers drain, for as long as is allowed and nobody hurries."""
        self._stopping = True
        self._listener.close()
        for child in self._children.values():
            child.terminate()
        drained = asyncio.create_task(asyncio.wait(self._keepers))
        hurried = asyncio.create_task(hurry.wait())
        await asyncio.wait(
            [drained, hurried],
            timeout=self._shutdown_timeout.seconds + _EXIT_SECONDS,
            return_when=asyncio.FIRST_COMPLETED,
        )
        hurried.cancel()
        self.kill_all()
        await drained

    def kill_all(self) -> None:
        for child in self._children.values():
            child.kill()

    async def _keep(self, child: subprocess.Popen[bytes]) -> None:
        backoff = Backoff()
        while True:
            began = monotonic()
            if mark := processes.started(child.pid):
                await processes.Process(child.pid, mark).wait()
            with child:
                del self._children[router_name(child.pid)]
            if self._stopping:
                return
            log.warning("a router %s; starting another", processes.describe_exit(child.returncode))
            if monotonic() - began < _SHORT_LIFE_SECONDS:
                backoff = backoff.after_failure(monotonic())
            while (replacement := await self._respawn(backoff)) is None:
                if self._stopping:
                    return
                backoff = backoff.after_failure(monotonic())
            child = replacement

    async def _respawn(self, backoff: Backoff) -> subprocess.Popen[bytes] | None:
        while monotonic() < backoff.until and not self._stopping:
            await asyncio.sleep(0.05)
        with contextlib.suppress(OSError):
            return None if self._stopping else self._spawn()
        return None
