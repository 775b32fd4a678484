"""The process that stands for a jail: outside its walls, but inside its network.

To a controller and a router it is an instance like any other. It has the port and the control
socket, writes the log, passes SIGTERM on, and ends as the server did. It outlives `up`.
"""

import asyncio
import contextlib
import os
import resource
import signal
import socket
import subprocess
import sys
from typing import NoReturn

from hotseat.backends.local.jail import network
from hotseat.backends.local.jail.cell import Cell
from hotseat.backends.local.jail.cgroups import Cgroups
from hotseat.backends.local.jail.plan import Plan
from hotseat.backends.local.jail.relay import Relay
from hotseat.backends.local.jail.weighing import held_bytes
from hotseat.wire import control, jail
from hotseat.wire.control import Answer, Assignment, InstanceFolder, Launch

_MAX_ASSIGNMENT_BYTES = 16 * 1024 * 1024
_MAX_ERROR_CHARACTERS = 500
_LAST_ANSWER_SECONDS = 1
_WEIGH_SECONDS = 1


def keep(plan: Plan, launch: Launch, control_socket: socket.socket) -> NoReturn:
    try:
        port = socket.socket()
        port.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        port.bind((launch["host"], launch["port"]))
        cell = Cell(plan, launch["command"], launch["folder"])
        if not cell.await_walls():
            _exit_with(cell.wait())
        cgroups = Cgroups(plan["limits"], InstanceFolder(launch["folder"]))
        cgroups.confine(cell.pid)
        way_out = network.join(cell.pid, plan["slirp"])
        cell.let_start()
    except OSError as error:
        _say(f"the jail cannot be built: {error}")
        _exit_with(1)
    # A connection takes two.
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)

    async def watch() -> int:
        warden = _Warden(cell, launch, Relay(port))
        if way_out:
            warden.depend_on(way_out)
        if (limit := plan["limits"]["memory_bytes"]) and not cgroups.limit_memory:
            warden.weigh(limit)
        return await warden.serve(control_socket)

    status = asyncio.run(watch())
    if cgroups.ran_out_of_memory():
        _say("a process was killed for using more than resources.memory")
    _exit_with(status)


class _Warden:
    def __init__(self, cell: Cell, launch: Launch, relay: Relay) -> None:
        self._cell = cell
        self._launch = launch
        self._relay = relay
        self._loop = asyncio.get_running_loop()
        self._conversations: set[asyncio.Task[None]] = set()
        self._assigned = False

    async def serve(self, control_socket: socket.socket) -> int:
        ended = asyncio.Event()
        self._loop.add_reader(bwrap := os.pidfd_open(self._cell.bwrap.pid), ended.set)
        self._loop.add_reader(self._cell.output, self._copy_output)
        self._loop.add_signal_handler(signal.SIGTERM, self._cell.signal, signal.SIGTERM)
        if self._launch["command"]:
            control_socket.close()
            self._relay.open_with_server()
        else:
            self._control = await asyncio.start_unix_server(
                self._accept, sock=control_socket, limit=_MAX_ASSIGNMENT_BYTES
            )
        await ended.wait()
        self._loop.remove_reader(bwrap)
        status = self._cell.wait()
        await self._relay.drain()
        if self._conversations:
            await asyncio.wait(self._conversations, timeout=_LAST_ANSWER_SECONDS)
        return status

    def depend_on(self, way_out: subprocess.Popen[bytes]) -> None:
        def lost() -> None:
            self._loop.remove_reader(descriptor)
            _say("slirp4netns has ended, and with it the instance's network")
            self._cell.signal(signal.SIGKILL)

        self._loop.add_reader(descriptor := os.pidfd_open(way_out.pid), lost)

    def weigh(self, limit_bytes: int) -> None:
        if (held := held_bytes(self._cell.pid)) > limit_bytes:
            _say(f"killed for using {held >> 20} MiB, which is more than resources.memory")
            self._cell.signal(signal.SIGKILL)
        else:
            self._loop.call_later(_WEIGH_SECONDS, self.weigh, limit_bytes)

    def _copy_output(self) -> None:
        if not self._cell.copy_output():
            self._loop.remove_reader(self._cell.output)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(self._converse(reader, writer))
        self._conversations.add(task)
        task.add_done_callback(self._conversations.discard)

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, ValueError):
            assignment: Assignment | None = control.decode(await reader.readline())
            if self._assigned:
                return
            if assignment is not None:
                # From now on, whatever listens in there may be the tenant's.
                self._assigned = True
                self._control.close()
                assignment = _from_inside(assignment, self._launch["folder"])
            answer = await _ask(assignment)
            self._copy_output()  # The controller reads a failure's traceback next.
            if assignment is not None and assignment["command"]:
                self._relay.open_with_server()
            elif assignment is not None and answer and not answer["error"]:
                self._relay.open()
            if answer:
                writer.write(control.encode(answer))


def _from_inside(assignment: Assignment, folder: str) -> Assignment:
    paths = [os.path.relpath(path, folder) for path in assignment["python_path"]]
    return {
        **assignment,
        "env": assignment["env"] | jail.ENV,
        "python_path": [os.path.join(jail.INSIDE.root, path) for path in paths],
    }


async def _ask(assignment: Assignment | None) -> Answer | None:
    """The tenant's code has run by the time of the answer, so that is made anew."""
    reader, writer = await asyncio.open_unix_connection(jail.CONTROL_ADDRESS)
    with contextlib.closing(writer):
        writer.write(control.encode(assignment))
        try:
            error = control.decode(await reader.readline())["error"]
        except (OSError, ValueError, LookupError, TypeError, RecursionError):
            return None
    if error is None:
        return Answer(error=None)
    text = str(error)[:_MAX_ERROR_CHARACTERS]
    return Answer(error="".join(letter if letter.isprintable() else " " for letter in text))


def _say(text: str) -> None:
    with contextlib.suppress(OSError):
        print(f"hotseat: {text}", file=sys.stderr, flush=True)


def _exit_with(status: int) -> NoReturn:
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with contextlib.suppress(OSError, ValueError):
            signal.signal(-status, signal.SIG_DFL)
        with contextlib.suppress(OSError):
            os.kill(os.getpid(), -status)
    os._exit(status & 0xFF)
