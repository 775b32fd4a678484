"""The persistent interpreter's own process: a fork of the server that runs one cell at a time.

Its channel carries lines of JSON. `{"code": TEXT}` gets `{}` as it begins and then its outcome;
`{"env": {...}, "unset": [...]}`, which follows a restore from memory, gets nothing.
"""

import ast
import asyncio
import contextlib
import gc
import importlib
import inspect
import json
import linecache
import os
import random
import signal
import socket
import stat
import sys
import traceback
from types import ModuleType
from typing import Any, NoReturn

from hotseat.runtime.fork_parent import set_env
from hotseat.runtime.sandbox import packages
from hotseat.runtime.sandbox.calls import Json

MAX_TEXT_CHARACTERS = 256 * 1024
_REMEMBERED_CELLS = 1000


def become_interpreter(channel: socket.socket, stdout: int, stderr: int) -> NoReturn:
    try:
        _leave_server(channel.fileno(), stdout, stderr)
        _Cells(channel).serve()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _leave_server(channel: int, stdout: int, stderr: int) -> None:
    os.setpgid(0, 0)
    gc.freeze()
    signal.set_wakeup_fd(-1)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    null = os.open(os.devnull, os.O_RDWR)
    for number_of, descriptor in enumerate((null, stdout, stderr)):
        os.dup2(descriptor, number_of)
    # Not closed: the server's objects still know these numbers. Files may be a preload's.
    for descriptor in map(int, os.listdir("/dev/fd")):
        with contextlib.suppress(OSError):
            kept = descriptor in (0, 1, 2, null, channel)
            if not kept and not stat.S_ISREG(os.fstat(descriptor).st_mode):
                os.dup2(null, descriptor, inheritable=False)
    asyncio._set_running_loop(None)
    asyncio.set_event_loop(None)
    sys.set_asyncgen_hooks(None, None)
    sys.argv[:] = [""]
    packages.enter()
    _reseed()


def _reseed() -> None:
    random.seed()
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()


class _Cells:
    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        self._main = sys.modules["__main__"] = ModuleType("__main__")
        self._loop: asyncio.AbstractEventLoop | None = None
        self._count = 0
        self._running = False
        signal.signal(signal.SIGINT, self._interrupt)

    def serve(self) -> None:
        pid = os.getpid()
        for message in map(json.loads, self._channel.makefile("rb")):
            if "env" in message:
                for name in message["unset"]:
                    os.environ.pop(name, None)
                set_env(message["env"])
                _reseed()
                continue
            outcome = self._outcome(message["code"])
            for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
                with contextlib.suppress(Exception):
                    stream.flush()  # type: ignore[union-attr]
            if os.getpid() != pid:  # The cell forked.
                os._exit(0)
            self._channel.sendall(json.dumps(outcome).encode() + b"\n")

    def _interrupt(self, *_: object) -> None:
        if self._running:
            self._running = False
            raise KeyboardInterrupt

    def _outcome(self, code: str) -> Json:
        try:
            try:
                self._running = True
                self._channel.sendall(b"{}\n")
                value = self._evaluate(code)
                return {} if value is None else {"text": _cut(repr(value)), "value": _plain(value)}
            finally:
                self._running = False
        except BaseException as error:
            return {"error": _describe(error)}

    def _evaluate(self, code: str) -> Any:
        """The value of its last statement, if that is an expression."""
        self._count += 1
        name = f"<cell {self._count}>"
        linecache.cache[name] = (len(code), None, code.splitlines(keepends=True), name)
        linecache.cache.pop(f"<cell {self._count - _REMEMBERED_CELLS}>", None)
        importlib.invalidate_caches()
        flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        tree: Any = compile(code, name, "exec", flags | ast.PyCF_ONLY_AST)
        last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
        parts = [compile(tree, name, "exec", flags)]
        if last:
            parts.append(compile(ast.Expression(last.value), name, "eval", flags))
        for part in parts:
            value = eval(part, vars(self._main))
            if part.co_flags & inspect.CO_COROUTINE:
                value = self._await(value)
        return value

    def _await(self, coroutine: Any) -> Any:
        self._loop = self._loop or asyncio.new_event_loop()
        task = self._loop.create_task(coroutine)
        try:
            return self._loop.run_until_complete(task)
        finally:
            task.cancel()


def _plain(value: object) -> object:
    """As JSON has it, or None if it has no such form or a long one."""
    size, pieces = 0, []
    try:
        for piece in json.JSONEncoder(allow_nan=False).iterencode(value):
            if (size := size + len(piece)) > MAX_TEXT_CHARACTERS:
                return None
            pieces.append(piece)
        return json.loads("".join(pieces))
    except (TypeError, ValueError, RecursionError):
        return None


def _describe(error: BaseException) -> Json:
    report = traceback.TracebackException.from_exception(error)
    frames = [frame for frame in report.stack if frame.filename != __file__]
    report.stack = traceback.StackSummary.from_list(frames)
    text = "".join(report.format())[-MAX_TEXT_CHARACTERS:]
    return {"type": type(error).__name__, "message": _cut(str(report)), "traceback": text}


def _cut(text: str) -> str:
    return text if len(text) <= MAX_TEXT_CHARACTERS else text[:MAX_TEXT_CHARACTERS] + "..."
