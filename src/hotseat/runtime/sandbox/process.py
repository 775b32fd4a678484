"""One command: its input, its output, its terminal and its end."""

import asyncio
import contextlib
import fcntl
import os
import struct
import subprocess
import termios

from hotseat.runtime.sandbox import children
from hotseat.runtime.sandbox.calls import Json, Refusal, amount, field
from hotseat.runtime.sandbox.output import Output

_END_OF_INPUT = b"\x04"


class Process:
    def __init__(self, request: Json) -> None:
        """Starts it. Raises Refusal, OSError or ValueError."""
        self.id = os.urandom(6).hex()
        self._command = request.get("command")
        self._terminal = request.get("terminal") is not None
        timeout, loop = amount(request, "timeout"), asyncio.get_running_loop()
        self._popen, self._badge, descriptors = _spawn(request)
        self._input: int | None = descriptors[0]
        os.set_blocking(descriptors[0], False)
        self.output = Output(dict(zip(descriptors[1:], ("stdout", "stderr"), strict=False)))
        self.end: asyncio.Future[Json] = loop.create_future()
        self._writing = asyncio.Lock()
        self._writable = asyncio.Event()
        self._timed_out = False
        self._timer = loop.call_later(timeout, self._time_out) if timeout else None
        children.on_exit(self._popen.pid, self._exited)

    def describe(self) -> Json:
        status = self._popen.returncode
        return {"id": self.id, "pid": self._popen.pid, "command": self._command, "exitCode": status}

    async def write(self, data: bytes, *, close: bool) -> bool:
        """Returns once the process has room for it; False if it takes no more input."""
        async with self._writing:
            rest = memoryview(data + _END_OF_INPUT if close and self._terminal else data)
            while rest and self._input is not None:
                try:
                    rest = rest[os.write(self._input, rest) :]
                except BlockingIOError:
                    await self._until_writable(self._input)
                except OSError:
                    break
            if close and not self._terminal:
                self._close_input()
            return not rest

    def resize(self, size: Json) -> None:
        if not self._terminal or self._input is None:
            raise Refusal("conflict", "the process has no terminal, or has ended")
        _set_size(self._input, size)

    def signal(self, number: int) -> None:
        if not self.end.done():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._popen.pid, number)

    def kill(self) -> None:
        children.kill_tree(self._popen.pid, self._badge)

    async def _until_writable(self, descriptor: int) -> None:
        loop = asyncio.get_running_loop()
        self._writable.clear()
        loop.add_writer(descriptor, self._writable.set)
        try:
            await self._writable.wait()
        finally:
            if self._input is not None:
                loop.remove_writer(descriptor)

    def _close_input(self) -> None:
        if self._input is not None:
            asyncio.get_running_loop().remove_writer(self._input)
            os.close(self._input)
            self._input = None
            self._writable.set()

    def _time_out(self) -> None:
        self._timed_out = True
        self.kill()

    def _exited(self, status: int) -> None:
        self._popen.returncode = status
        if self._timer:
            self._timer.cancel()
        self.output.drain()
        self._close_input()
        self.end.set_result({"exitCode": status, "timedOut": self._timed_out})


def _spawn(request: Json) -> tuple["subprocess.Popen[bytes]", int, list[int]]:
    """Also gives its badge, and our ends of its input and output."""
    arguments, env = _arguments(request.get("command")), field(request, "env", dict, {})
    if not all(isinstance(value, str) for value in env.values()):
        raise Refusal("bad-request", 'the values of "env" must be strings')
    terminal = request.get("terminal") is not None
    ours: list[int] = []
    theirs: list[int] = []
    try:
        if terminal:
            env = {"TERM": "xterm-256color", **env}
            master, slave = os.openpty()
            ours.append(master)
            theirs.append(slave)
            ours.append(os.dup(master))
            _set_size(master, field(request, "terminal", dict, {}))
        else:
            for reading, writing in ((theirs, ours), (ours, theirs), (ours, theirs)):
                for ends, end in zip((reading, writing), os.pipe(), strict=True):
                    ends.append(end)
        stdin, stdout, stderr = theirs * 3 if terminal else theirs
        with children.badged() as badge:
            popen = subprocess.Popen(
                arguments,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                cwd=field(request, "cwd", str, "") or None,
                env={**os.environ, **env} if env else None,
                # CRIU cannot restore what outlives its session's leader, as `server &` would.
                start_new_session=terminal,
                process_group=None if terminal else 0,
                preexec_fn=_take_terminal if terminal else None,
            )
    except BaseException:
        theirs += ours
        raise
    finally:
        for descriptor in theirs:
            os.close(descriptor)
    return popen, badge, ours


def _arguments(command: object) -> list[str]:
    if isinstance(command, str):
        return ["/bin/sh", "-c", command]
    if isinstance(command, list) and command and all(isinstance(word, str) for word in command):
        return command
    raise Refusal("bad-request", '"command" must be a line for the shell, or a list of strings')


def _take_terminal() -> None:
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)


def _set_size(descriptor: int, size: Json) -> None:
    rows, columns = field(size, "rows", int, 24), field(size, "columns", int, 80)
    if not (0 < rows < 65536 and 0 < columns < 65536):
        raise Refusal("bad-request", '"rows" and "columns" must be from 1 to 65535')
    fcntl.ioctl(descriptor, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
