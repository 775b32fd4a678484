"""A pod's gate, which costs nothing but a socket until someone calls it."""

import asyncio
import contextlib
import socket
import threading
from concurrent.futures import Future

_BACKLOG = 2048


class PodGate:
    """Runs in a thread with a loop of its own, so that the agent's work delays no request."""

    def __init__(self, host: str, port: int, app_port: int) -> None:
        self._address = host, port
        self._app = host, app_port
        self._thread: threading.Thread | None = None
        self._closing: Future[None] = Future()

    def open(self, secret: str) -> None:
        """Raises OSError."""
        family = socket.AF_INET6 if ":" in self._address[0] else socket.AF_INET
        listener = socket.create_server(self._address, family=family, backlog=_BACKLOG)
        loop = asyncio.get_running_loop()

        def start() -> None:
            loop.remove_reader(listener)
            self._thread = threading.Thread(target=self._run, args=(listener, secret), daemon=True)
            self._thread.start()

        loop.add_reader(listener, start)

    async def close(self) -> None:
        self._closing.set_result(None)
        if self._thread is not None:
            await asyncio.to_thread(self._thread.join)

    def _run(self, listener: socket.socket, secret: str) -> None:
        # If this fails, the closed port is what tells the controller.
        with contextlib.closing(listener):
            import uvloop

            from hotseat.agent.gate import serve_gate

            async def serve() -> None:
                await serve_gate(listener, secret, self._app, asyncio.wrap_future(self._closing))

            uvloop.run(serve())
