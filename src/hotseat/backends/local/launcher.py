"""The controller's side of a fork parent; `runtime/fork_parent.py` describes the channel."""

import asyncio
import contextlib
import os
import signal
import socket
import subprocess
import sys
from collections import deque
from pathlib import Path
from typing import Any

from hotseat.backends.local.interpreters import interpreter_of
from hotseat.backends.local.logs import tail
from hotseat.backends.local.processes import describe_exit
from hotseat.model.errors import StartFailed
from hotseat.model.pools import PoolSpec
from hotseat.wire import control
from hotseat.wire.control import Launch

_EXIT_SECONDS = 2

# None if the parent ended first.
ExitStatus = asyncio.Future[int | None]
_Answer = asyncio.Future[tuple[int, ExitStatus]]


class Launcher:
    """One fork parent, exec'd with a clean environment because a fork can read its parent's.

    It forks a pool's instances or, given a module of Hotseat's in place of a spec, what that does.
    """

    def __init__(self, spec: PoolSpec | str, log: Path) -> None:
        self._log = log
        self._answers: deque[_Answer] = deque()
        self._statuses: dict[int, ExitStatus] = {}
        self._ready = asyncio.Event()
        self._failure: StartFailed | None = None
        self._task = asyncio.get_running_loop().create_task(self._run(spec))

    @property
    def alive(self) -> bool:
        return self._failure is None and not (self._ready.is_set() and self._writer.is_closing())

    async def launch(self, launch: Launch) -> tuple[int, ExitStatus]:
        """The new process's pid, and its exit status to come. Call `recorded` next."""
        await self._ready.wait()
        if not self.alive:
            await asyncio.wait([self._task])
        if self._failure:
            raise self._failure
        answer: _Answer = asyncio.get_running_loop().create_future()
        self._answers.append(answer)
        self._writer.write(control.encode({"launch": launch}))
        try:
            return await asyncio.shield(answer)
        except asyncio.CancelledError:
            answer.add_done_callback(_kill_unwanted)
            # Until it answers, the parent may create files that the caller is about to remove.
            await asyncio.wait([answer], timeout=_EXIT_SECONDS)
            raise

    def recorded(self, pid: int) -> None:
        if self.alive:
            self._writer.write(control.encode({"recorded": pid}))

    async def close(self) -> None:
        """End the parent. Its recorded instances live on."""
        self._task.cancel()
        await asyncio.wait([self._task])

    async def _run(self, spec: PoolSpec | str) -> None:
        failure = StartFailed("its fork parent was stopped")
        try:
            await self._serve(spec)
        except StartFailed as error:
            failure = error
        except OSError as error:
            failure = StartFailed("its interpreter cannot be run", str(error))
        finally:
            self._failure = failure
            self._ready.set()
            for answer in self._answers:
                answer.set_exception(failure)
            for status in self._statuses.values():
                status.set_result(None)
            self._log.unlink(missing_ok=True)

    async def _serve(self, spec: PoolSpec | str) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            reader, self._writer = await asyncio.open_unix_connection(sock=ours)
            try:
                with self._log.open("ab") as log:
                    process = _spawn(spec, theirs.fileno(), log.fileno())
            except BaseException:
                self._writer.close()
                raise
        try:
            with contextlib.closing(self._writer), contextlib.suppress(ConnectionError):
                async for line in reader:
                    self._hear(control.decode(line))
        finally:
            status = await _reap(process)
        preloading = isinstance(spec, PoolSpec) and spec.preload and not self._ready.is_set()
        doing = "while importing preload" if preloading else ""
        raise StartFailed(
            f"its interpreter {describe_exit(status)} {doing}".strip(), tail(self._log)
        )

    def _hear(self, message: dict[str, Any]) -> None:
        if "ready" in message:
            self._ready.set()
        elif "exited" in message:
            if status := self._statuses.pop(message["exited"], None):
                status.set_result(message["status"])
        elif "error" in message:
            failure = StartFailed("its process cannot be started", message["error"])
            self._answers.popleft().set_exception(failure)
        else:
            answer = self._answers.popleft()
            status = self._statuses[message["pid"]] = answer.get_loop().create_future()
            answer.set_result((message["pid"], status))


def _kill_unwanted(answer: _Answer) -> None:
    if not answer.exception():
        for kill in (os.kill, os.killpg):
            with contextlib.suppress(ProcessLookupError):
                kill(answer.result()[0], signal.SIGKILL)


def _spawn(spec: PoolSpec | str, channel: int, log: int) -> subprocess.Popen[bytes]:
    if isinstance(spec, str):
        command, env = _own_parent(spec, channel)
    else:
        python = interpreter_of(spec)
        command, env = python.command(str(channel)), python.env
    return subprocess.Popen(
        command,
        env=env,
        cwd="/",
        stdin=subprocess.DEVNULL,
        stdout=log,
        stderr=log,
        pass_fds=[channel],
        start_new_session=True,
    )


def _own_parent(module: str, channel: int) -> tuple[list[str], dict[str, str]]:
    # What this interpreter may need to find Hotseat again.
    env = {k: v for k, v in os.environ.items() if k.startswith(("PYTHON", "LD_")) or k == "HOME"}
    return [sys.executable, "-P", "-m", module, str(channel)], env


async def _reap(process: subprocess.Popen[bytes]) -> int:
    """Wait for a parent whose channel has closed. One stuck in an import does not notice that."""
    with contextlib.suppress(subprocess.TimeoutExpired):
        return await asyncio.to_thread(process.wait, _EXIT_SECONDS)
    os.killpg(process.pid, signal.SIGKILL)
    return await asyncio.to_thread(process.wait)
