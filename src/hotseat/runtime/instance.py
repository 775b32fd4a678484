"""From the start of a fork parent to the end of one of its instances."""

import gc
import importlib
import io
import os
import signal
import socket
import sys
from typing import NoReturn

from hotseat.runtime.fork_parent import ForkParent, set_env
from hotseat.wire import control
from hotseat.wire.commands import expand
from hotseat.wire.control import Answer, Assignment, Setup


def run(channel: int, setup: Setup) -> None:
    """Returns in the parent once its controller has gone, and in an instance once it stops."""
    unbuffer_output()
    os.set_inheritable(channel, False)
    host = None
    if setup["hosts_python"]:
        from hotseat.runtime.host import Host

        host = Host()
        preload(setup["preload"])
    gc.freeze()

    child = ForkParent(socket.socket(fileno=channel), listens=host is not None).serve()
    if child is None:
        return
    gc.enable()
    if host is not None:
        assert child.listener is not None
        _reseed()
        host.run(child.control, child.listener)
    elif child.launch["command"]:
        become(child.launch["command"], None)
    else:
        await_command(child.control)


def unbuffer_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(line_buffering=True, errors="backslashreplace")


def preload(modules: list[str]) -> None:
    from hotseat.runtime.loading import print_import_failure

    try:
        for module in modules:
            importlib.import_module(module)
    except Exception as error:
        print_import_failure(error)
        sys.exit(1)


def _reseed() -> None:
    # The standard `random` does this by itself after a fork.
    numpy_random = sys.modules.get("numpy.random")
    if numpy_random is not None:
        numpy_random.seed()


def await_command(control_socket: socket.socket) -> NoReturn:
    while True:
        connection, _ = control_socket.accept()
        with connection, connection.makefile("rb") as lines:
            line = lines.readline()
            if not line.endswith(b"\n"):
                continue
            assignment: Assignment | None = control.decode(line)
            if assignment is not None:
                set_env(assignment["env"])
                become(assignment["command"], connection)
            connection.sendall(control.encode(Answer(error=None)))


def become(command: list[str], waiter: socket.socket | None) -> NoReturn:
    """Replace this process with a program. Success closes `waiter`, as exec does every socket."""
    # Python ignores these, and an ignored signal stays ignored across exec.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    arguments = expand(command, os.environ)
    try:
        os.execvp(arguments[0], arguments)
    except OSError as error:
        print(f'cannot run "{command[0]}": {error.strerror}', file=sys.stderr)
        if waiter is not None:
            waiter.sendall(control.encode(Answer(error="its command cannot be run")))
        os._exit(127)
