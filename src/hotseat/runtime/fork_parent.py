"""Forks instances at a controller's request.

The channel carries lines of JSON. The parent says `{"ready": true}`, answers each
`{"launch": Launch}` with `{"pid": N}` or `{"error": TEXT}`, and says `{"exited": N, "status": N}`.
The controller says `{"recorded": N}` once it has stored a pid. Until then nobody could find the
instance again, so it waits, and it exits if the parent or the controller goes away first.
"""

import contextlib
import os
import selectors
import signal
import socket
import sys
from typing import NamedTuple

from hotseat.wire import control
from hotseat.wire.control import InstanceFolder, Launch

_BACKLOG = 2048


class Child(NamedTuple):
    """What a new instance starts with. Its sockets listen before the controller hears of it."""

    launch: Launch
    control: socket.socket
    listener: socket.socket | None


def set_env(env: dict[str, str]) -> None:
    for name, value in env.items():
        try:
            os.environ[name] = value
        except UnicodeEncodeError:  # The locale is not UTF-8, and a tenant may be any text.
            os.environb[name.encode()] = value.encode(errors="surrogateescape")


class ForkParent:
    def __init__(self, channel: socket.socket, *, listens: bool) -> None:
        self._channel = channel
        self._listens = listens
        self._unrecorded: dict[int, int] = {}  # pid -> the pipe that it waits on

    def serve(self) -> Child | None:
        """Returns in each new instance, and with None in the parent once the channel closes."""
        wake_reader, wake_writer = socket.socketpair()
        wake_writer.setblocking(False)
        signal.set_wakeup_fd(wake_writer.fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        # Not epoll, whose registrations a child would share.
        with self._channel, wake_reader, wake_writer, selectors.PollSelector() as selector:
            selector.register(self._channel, selectors.EVENT_READ)
            selector.register(wake_reader, selectors.EVENT_READ)
            try:
                with contextlib.suppress(ConnectionError):
                    if child := self._converse(selector, wake_reader):
                        return child
            finally:
                signal.set_wakeup_fd(-1)
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for pid in list(self._unrecorded):
            self._let_go(pid, recorded=False)
        return None

    def _converse(self, selector: selectors.BaseSelector, wake: socket.socket) -> Child | None:
        self._say({"ready": True})
        unread = b""
        while True:
            for key, _ in selector.select():
                if key.fileobj is wake:
                    wake.recv(4096)
                    self._reap()
                    continue
                data = self._channel.recv(65536)
                if not data:
                    return None
                *lines, unread = (unread + data).split(b"\n")
                for message in map(control.decode, lines):
                    if "recorded" in message:
                        self._let_go(message["recorded"], recorded=True)
                    elif child := self._launch(message["launch"]):
                        return child

    def _launch(self, launch: Launch) -> Child | None:
        with contextlib.ExitStack() as opened:
            try:
                child = self._open_sockets(launch, opened)
                log = opened.enter_context(open(launch["log"], "ab"))
                waiting, waking = os.pipe()
                opened.callback(os.close, waiting)
                opened.callback(os.close, waking)
                os.chdir(launch["cwd"])
                sys.stdout.flush()
                sys.stderr.flush()
                pid = os.fork()
            except OSError as error:
                self._say({"error": str(error)})
                return None
            if pid == 0:
                opened.pop_all()
                os.setsid()
                with log:
                    os.dup2(log.fileno(), 1)
                    os.dup2(log.fileno(), 2)
                set_env(launch["env"])
                for descriptor in (waking, *self._unrecorded.values()):
                    os.close(descriptor)
                if not os.read(waiting, 1):
                    os._exit(1)
                os.close(waiting)
                return child
            log.close()  # So that there is a descriptor to spare.
            self._unrecorded[pid] = os.dup(waking)
        os.chdir("/")
        self._say({"pid": pid})
        return None

    def _let_go(self, pid: int, *, recorded: bool) -> None:
        if (pipe := self._unrecorded.pop(pid, None)) is not None:
            with contextlib.suppress(BrokenPipeError):
                os.write(pipe, b"." if recorded else b"")
            os.close(pipe)

    def _open_sockets(self, launch: Launch, opened: contextlib.ExitStack) -> Child:
        control_socket = opened.enter_context(socket.socket(socket.AF_UNIX))
        with InstanceFolder(launch["folder"]).control_socket() as path:
            control_socket.bind(path)
        control_socket.listen()
        listener = None
        if self._listens:
            address = launch["host"], launch["port"]
            listener = opened.enter_context(socket.create_server(address, backlog=_BACKLOG))
        return Child(launch, control_socket, listener)

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                self._let_go(ended[0], recorded=False)
                self._say({"exited": ended[0], "status": os.waitstatus_to_exitcode(ended[1])})

    def _say(self, message: dict[str, object]) -> None:
        self._channel.sendall(control.encode(message))
