"""Hosts a Python application: warm first, then assigned, then serving until SIGTERM."""

import asyncio
import contextlib
import copy
import os
import secrets
import signal
import socket
import sys
import time
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import uvicorn
from uvicorn.lifespan.on import LifespanOn

from hotseat.runtime import flask_folder
from hotseat.runtime.asgi import App, Receive, Scope, Send
from hotseat.runtime.fork_parent import set_env
from hotseat.runtime.gate import Gate
from hotseat.runtime.loading import (
    NotAnApplication,
    load_app,
    print_import_failure,
    write_no_bytecode_into,
)
from hotseat.wire import control
from hotseat.wire.control import CLAIM_HEADER, Answer, Assignment
from hotseat.wire.memory import Reassignment

if TYPE_CHECKING:
    from hotseat.runtime.memory.pausing import Pauser

_Serving = asyncio.Task[None]

# Longer than a router keeps a connection, so that it is never closed under a request.
_KEEP_ALIVE_SECONDS = 600
# The router's limit, and room for what it adds.
_MAX_HEAD_BYTES = 256 * 1024
_MAX_ASSIGNMENT_BYTES = 16 * 1024 * 1024
# The controller stops an instance once it has drained: what is left by then has no caller.
_ABANDONED_WORK_SECONDS = 3


class _Server(uvicorn.Server):
    """Sleeps while idle. uvicorn's own wakes ten times a second, in every instance."""

    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self.listening = asyncio.Event()
        self.stopping = asyncio.Event()

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

    async def main_loop(self) -> None:
        self.listening.set()
        await self.stopping.wait()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """uvicorn's own first sleeps for 100 ms, while a full pool waits for this place."""
        for server in self.servers:
            server.close()
        for connection in list(self.server_state.connections):
            connection.shutdown()
        await asyncio.sleep(0.001)
        if self.server_state.connections or self.server_state.tasks:
            await super().shutdown(sockets)

    def transports(self) -> list[asyncio.Transport]:
        return [connection.transport for connection in [*self.server_state.connections]]

    async def disconnect(self) -> None:
        """After `shutdown`, which leaves those whose callers do not read."""
        for transport in self.transports():
            transport.abort()
        await asyncio.sleep(0.001)


class Host:
    """Made in the fork parent, if there is one, so that instances share all that it loads."""

    _server: _Server
    _listener: socket.socket

    def __init__(
        self, *, drain_seconds: int = _ABANDONED_WORK_SECONDS, remote_routers: bool = False
    ) -> None:
        self._gate = Gate()
        # A stateful pod's app has half of the grace period, and its lifespan must end within that.
        self._stateful_drain_seconds = drain_seconds // 3 if remote_routers else drain_seconds
        self._config = uvicorn.Config(
            self._gate,
            interface="asgi3",
            ws="wsproto",
            lifespan="off",
            log_level="warning",
            access_log=False,
            use_colors=False,
            server_header=False,
            date_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=drain_seconds,
            h11_max_incomplete_event_size=_MAX_HEAD_BYTES,
        )
        self._config.load()
        if remote_routers:
            self._config.loaded_app = _as_if_from_loopback(self._config.loaded_app)
        self._new_loop = self._config.get_loop_factory() or asyncio.new_event_loop

    def run(
        self, control_socket: socket.socket, listener: socket.socket, *, resumable: bool = False
    ) -> None:
        """If `resumable`, the control socket is the one that `supervise` gave."""
        # uvloop opens an io_uring, which CRIU cannot save.
        loop, pauser = asyncio.SelectorEventLoop() if resumable else self._new_loop(), None
        if resumable:
            from hotseat.runtime.memory.pausing import Pauser

            pauser = Pauser(control_socket.dup())
            os.register_at_fork(after_in_child=self._let_go_in_fork)
        serving = self._serve(loop, listener)
        loop.run_until_complete(self._rehearse(self._server, listener))
        assignment, controller = loop.run_until_complete(_await_assignment(control_socket))
        if assignment.get("stateful"):
            self._config.timeout_graceful_shutdown = self._stateful_drain_seconds

        # With no loop running, so that an import may call asyncio.run or query through Django.
        with controller:
            asyncio.set_event_loop(loop)
            app = _load(assignment, controller)
            asyncio.set_event_loop(loop)  # asyncio.run unsets it.
            lifespan = loop.run_until_complete(self._start(app, assignment["secret"]))
            if lifespan.should_exit:
                _fail(controller, "its lifespan start-up failed")
            for number in (signal.SIGTERM, signal.SIGINT):
                loop.add_signal_handler(number, self._stop)
            self._gate.announce(assignment.get("memory"))
            _answer(controller, None)

        if pauser:
            self._serve_with_pauses(loop, serving, pauser, assignment)
        else:
            loop.run_until_complete(serving)
        loop.run_until_complete(lifespan.shutdown())

    def _serve(self, loop: asyncio.AbstractEventLoop, listener: socket.socket) -> _Serving:
        self._server, self._listener = _Server(self._config), listener
        return loop.create_task(self._server.serve([listener]))

    def _stop(self) -> None:
        self._server.stopping.set()
        self._gate.hang_up()

    def _serve_with_pauses(
        self,
        loop: asyncio.AbstractEventLoop,
        serving: _Serving,
        pauser: "Pauser",
        assignment: Reassignment,
    ) -> None:
        """Between two turns of this loop, the process has been saved and restored."""
        from hotseat.runtime.memory.pausing import call_back

        while True:
            pauser.listen(loop, self._stop)
            loop.run_until_complete(serving)
            if not pauser.is_wanted():
                return
            loop.run_until_complete(self._server.disconnect())
            self._listener.close()
            with pauser.next_call()[2] as supervisor:
                _answer(supervisor, None)
            new, listener, supervisor = pauser.next_call()
            with supervisor:
                if listener is None:
                    return
                pauser.become(assignment, new)
                assignment, self._listener = new, listener
                try:
                    loop.run_until_complete(call_back(assignment["env"]))
                except Exception as error:
                    traceback.print_exc()
                    _fail(supervisor, f"resuming raised {type(error).__name__}")
                serving = self._serve(loop, listener)
                loop.run_until_complete(self._reopen(assignment))
                _answer(supervisor, None)

    async def _reopen(self, assignment: Reassignment) -> None:
        self._gate.rekey(assignment["secret"])
        self._gate.announce(assignment.get("memory"))

    def _let_go_in_fork(self) -> None:
        """A fork that kept the port or a router's connection could not be saved."""
        from hotseat.runtime.memory.tree import let_go

        sockets = [t.get_extra_info("socket") for t in self._server.transports()]
        let_go([each.fileno() for each in (self._listener, *sockets) if each])

    async def _start(self, app: App, secret: str) -> LifespanOn:
        config = copy.copy(self._config)
        config.loaded_app, config.lifespan = app, "auto"
        lifespan = LifespanOn(config)
        await lifespan.startup()
        if not lifespan.should_exit:
            self._gate.open(app, secret, lifespan.state)
        return lifespan

    async def _rehearse(self, server: _Server, listener: socket.socket) -> None:
        """Load an app and serve it now. A fork copies each page as it first writes to it, and
        that is most of what a first request would cost."""
        await server.listening.wait()
        secret = secrets.token_hex(16)
        compile(Path(__file__).with_name("rehearsal.py").read_bytes(), "<rehearsal>", "exec")
        await self._start(load_app("hotseat.runtime.rehearsal:app"), secret)
        host, port = listener.getsockname()[:2]
        everywhere = host in ("0.0.0.0", "::")
        reader, writer = await asyncio.open_connection("127.0.0.1" if everywhere else host, port)
        writer.write(
            b"GET / HTTP/1.1\r\nHost: rehearsal\r\nX-Forwarded-For: 127.0.0.1\r\n"
            b"Connection: close\r\n%b: %b\r\n\r\n" % (CLAIM_HEADER, secret.encode())
        )
        await reader.read()
        writer.close()
        self._gate.close()


def _as_if_from_loopback(app: App) -> App:
    """uvicorn believes `X-Forwarded-*` only from there. The gate admits nobody but a router."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        scope["client"] = ("127.0.0.1", 0)
        await app(scope, receive, send)

    return serve


async def _await_assignment(listener: socket.socket) -> tuple[Reassignment, socket.socket]:
    loop = asyncio.get_running_loop()
    listener.setblocking(False)
    with listener:
        while True:
            connection, _ = await loop.sock_accept(listener)
            line = b""
            with contextlib.suppress(ConnectionError):
                while len(line) < _MAX_ASSIGNMENT_BYTES and not line.endswith(b"\n"):
                    if not (data := await loop.sock_recv(connection, 65536)):
                        break
                    line += data
            if line.endswith(b"\n"):
                if (assignment := control.decode(line)) is not None:
                    return assignment, connection
                _answer(connection, None)
            connection.close()


def _load(assignment: Assignment, controller: socket.socket) -> App:
    set_env(assignment["env"])
    if "TZ" in assignment["env"]:
        time.tzset()
    sys.path[:0] = assignment["python_path"]
    write_no_bytecode_into(assignment["python_path"][0])
    if assignment.get("stateful"):
        flask_folder.move_to_workspace()
    try:
        return load_app(assignment["handler"])
    except NotAnApplication as error:
        _fail(controller, str(error))
    except BaseException as error:
        print_import_failure(error)
        _fail(controller, f"importing {assignment['handler']} raised {type(error).__name__}")


def _answer(controller: socket.socket, error: str | None) -> None:
    with contextlib.suppress(OSError):
        controller.sendall(control.encode(Answer(error=error)))


def _fail(controller: socket.socket, error: str) -> NoReturn:
    sys.stdout.flush()
    _answer(controller, error)
    os._exit(1)
