"""The server's side of the persistent interpreter; `cells` describes the channel."""

import asyncio
import contextlib
import json
import os
import signal
import socket
import sys
import warnings

from hotseat.runtime.sandbox import children
from hotseat.runtime.sandbox.calls import Call, Json, Refusal, amount, field
from hotseat.runtime.sandbox.cells import become_interpreter
from hotseat.runtime.sandbox.output import Output

# For a cell to heed its interrupt, after which the interpreter is killed.
_GRACE_SECONDS = 3
_MAX_OUTCOME_BYTES = 16 * 1024 * 1024
_MAX_WAITING = 64


class _Fork(asyncio.Protocol):
    def __init__(self) -> None:
        self.channel, theirs = socket.socketpair()
        (out, their_out), (err, their_err) = os.pipe(), os.pipe()
        self.output = Output({out: "stdout", err: "stderr"})
        sys.stdout.flush()
        try:
            with theirs, children.badged() as self._badge, warnings.catch_warnings():
                warnings.simplefilter("ignore", DeprecationWarning)  # The other threads are idle.
                self._pid = os.fork()
                if self._pid == 0:
                    warnings.filters.pop(0)  # type: ignore[attr-defined]
                    become_interpreter(theirs, their_out, their_err)
        finally:
            os.close(their_out)
            os.close(their_err)
        self.alive = True
        self._env = dict(os.environ)
        self.cell: asyncio.Future[Json] | None = None
        self._unread = bytearray()
        self._timers: list[asyncio.TimerHandle] = []
        self._begun = self._interrupted = False
        self._transport: asyncio.WriteTransport | None = None
        children.on_exit(self._pid, self._exited)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = transport  # type: ignore[assignment]

    def say(self, message: Json) -> None:
        if self._transport and not self._transport.is_closing():
            self._transport.write(json.dumps(message).encode() + b"\n")

    def renew_env(self, claimed: dict[str, str]) -> None:
        """What an earlier claim set, such as a secret, goes. What a cell set stays."""
        before, self._env = self._env, dict(os.environ)
        changed = {k: v for k, v in self._env.items() if k in claimed or before.get(k) != v}
        self.say({"env": changed, "unset": list(before.keys() - self._env.keys())})

    def begin(self, code: str, timeout: float | None) -> "asyncio.Future[Json]":
        loop = asyncio.get_running_loop()
        self.cell = loop.create_future()
        self._begun = self._interrupted = False
        self._timers = [loop.call_later(timeout, self.interrupt)] if timeout else []
        self.say({"code": code})
        return self.cell

    def interrupt(self) -> None:
        if self.cell and not self._interrupted:
            self._interrupted = True
            self._timers.append(asyncio.get_running_loop().call_later(_GRACE_SECONDS, self.kill))
            self._signal_if_due()

    def kill(self) -> None:
        if self.alive:
            self.alive = False
            os.kill(self._pid, signal.SIGKILL)
            children.kill_tree(self._pid, self._badge)

    def data_received(self, data: bytes) -> None:
        self._unread += data
        if len(self._unread) > _MAX_OUTCOME_BYTES:
            self._unread.clear()
            self.kill()
        elif b"\n" in data:
            *lines, self._unread = self._unread.split(b"\n")
            for line in lines:
                if self._begun:
                    self._finish(json.loads(line))
                else:
                    self._begun = True
                    self._signal_if_due()

    def _signal_if_due(self) -> None:
        if self._begun and self._interrupted:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._pid, signal.SIGINT)

    def _exited(self, status: int) -> None:
        self.alive = False
        if self._transport:
            self._transport.abort()
        message = f"the interpreter ended with status {status}, and its variables are gone"
        self._finish({"error": {"type": "InterpreterLost", "message": message, "traceback": ""}})

    def _finish(self, outcome: Json) -> None:
        for timer in self._timers:
            timer.cancel()
        if self.cell:
            self.output.drain()
            nothing = {"text": None, "value": None, "error": None}
            self.cell.set_result(nothing | outcome | {"timedOut": self._interrupted})
            self.cell = None


class Interpreter:
    """Forked at its first cell, so it has all that the pool preloaded."""

    def __init__(self) -> None:
        self._fork: _Fork | None = None
        self._turn = asyncio.Lock()
        self._waiting = 0

    async def run(self, call: Call) -> None:
        request = await call.json()
        if not isinstance(request.get("code"), str):
            raise Refusal("bad-request", '"code" must be a string')
        code = field(request, "code", str, "")
        timeout, limit = amount(request, "timeout"), amount(request, "maxOutput")
        if self._waiting >= _MAX_WAITING:
            raise Refusal("no-capacity", f"{_MAX_WAITING} cells already wait for the interpreter")
        self._waiting += 1
        try:
            await call.begin()
            await call.while_wanted(self._run(call, code, timeout, limit))
        finally:
            self._waiting -= 1

    async def reset(self, call: Call) -> None:
        if self._fork:
            self._fork.kill()
        await call.answer({})

    def resume(self, env: dict[str, str]) -> None:
        if self._fork:
            self._fork.renew_env(env)

    async def _run(self, call: Call, code: str, timeout: float | None, limit: float | None) -> None:
        async with self._turn:
            fork = await self._idle_fork()
            fork.output.drain()
            with fork.output.follow(limit, past=False) as follower:
                try:
                    await fork.output.relay(call, follower, fork.begin(code, timeout))
                finally:
                    fork.interrupt()

    async def _idle_fork(self) -> _Fork:
        if self._fork and self._fork.cell:  # Its caller has left.
            await asyncio.wait([self._fork.cell])
        if self._fork and self._fork.alive:
            return self._fork
        fork = _Fork()
        try:
            await asyncio.get_running_loop().create_unix_connection(lambda: fork, sock=fork.channel)
        except BaseException:
            fork.kill()
            raise
        self._fork = fork
        return fork
