"""`hotseat.AsyncClient`: the calls of `Client`, each made on a thread of a pool of their own.

Cancelling one cuts its connection, which ends a command and interrupts a cell.
"""

import asyncio
import contextlib
import contextvars
import functools
import os
from collections.abc import AsyncIterator, Callable, Coroutine, Generator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from hotseat.client.connections import LINE, Line
from hotseat.client.files import Files
from hotseat.client.processes import Process, Stream
from hotseat.client.results import Chunk, Entry
from hotseat.client.sandbox import Sandbox
from hotseat.client.sdk import Client

P = ParamSpec("P")
S = TypeVar("S")
R = TypeVar("R")
W = TypeVar("W")

MAX_CALLS_AT_ONCE = 1024

_threads = ThreadPoolExecutor(MAX_CALLS_AT_ONCE, "hotseat")


async def _on_thread(work: Callable[[], R], line: Line) -> R:
    context = contextvars.copy_context()
    context.run(LINE.set, line)
    try:
        return await asyncio.get_running_loop().run_in_executor(_threads, context.run, work)
    except asyncio.CancelledError:
        line.cut()
        raise


class _Twin(Generic[S]):
    def __init__(self, blocking: S) -> None:
        self._blocking = blocking


def _converted(
    method: Callable[Concatenate[S, P], R], convert: Callable[[R, Line], W]
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, W]]:
    @functools.wraps(method)
    async def call(self: _Twin[S], /, *args: P.args, **kwargs: P.kwargs) -> W:
        line = Line()
        return convert(
            await _on_thread(lambda: method(self._blocking, *args, **kwargs), line), line
        )

    return call


def _awaited(
    method: Callable[Concatenate[S, P], R],
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, R]]:
    return _converted(method, lambda result, _: result)


class _Items(Generic[R]):
    """Close it, or use `async with`, if you leave before its end."""

    def __init__(self, items: Generator[R, None, None] | Any, line: Line) -> None:
        self._items, self._line = items, line

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> R:
        item: R | None = await _on_thread(lambda: next(self._items, None), self._line)
        if item is None:
            raise StopAsyncIteration
        return item

    async def aclose(self) -> None:
        # A thread that is still reading closes it, once it finds the line cut.
        was_cut = self._line.is_cut
        self._line.cut()
        if not was_cut:
            with contextlib.suppress(ValueError):
                self._items.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()


class AsyncStream(_Items[Chunk]):
    _items: Stream

    @property
    def process(self) -> "AsyncProcess":
        return AsyncProcess(self._items.process)

    @property
    def exit_code(self) -> int | None:
        return self._items.exit_code

    @property
    def timed_out(self) -> bool:
        return self._items.timed_out


class AsyncProcess(_Twin[Process]):
    def __init__(self, blocking: Process) -> None:
        super().__init__(blocking)
        self.id, self.pid, self.command = blocking.id, blocking.pid, blocking.command

    poll = _awaited(Process.poll)
    output = _awaited(Process.output)
    stream = _converted(Process.stream, AsyncStream)
    wait = _awaited(Process.wait)
    write = _awaited(Process.write)
    resize = _awaited(Process.resize)
    signal = _awaited(Process.signal)
    kill = _awaited(Process.kill)


class AsyncFiles(_Twin[Files]):
    def stream(self, path: str) -> AsyncIterator[bytes]:
        return _Items(self._blocking.stream(path), Line())

    def walk(self, path: str = ".", *, recursive: bool = True) -> AsyncIterator[Entry]:
        return _Items(self._blocking.walk(path, recursive=recursive), Line())

    write = _awaited(Files.write)
    read = _awaited(Files.read)
    read_bytes = _awaited(Files.read_bytes)
    stat = _awaited(Files.stat)
    exists = _awaited(Files.exists)
    list = _awaited(Files.list)
    mkdir = _awaited(Files.mkdir)
    remove = _awaited(Files.remove)
    upload = _awaited(Files.upload)
    download = _awaited(Files.download)


class AsyncSandbox(_Twin[Sandbox]):
    def __init__(self, blocking: Sandbox) -> None:
        super().__init__(blocking)
        self.tenant = blocking.tenant
        self.files = AsyncFiles(blocking.files)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        self._blocking.__exit__(*error)

    @property
    def last_start(self) -> str | None:
        return self._blocking.last_start

    @property
    def memory(self) -> str | None:
        return self._blocking.memory

    async def fork(self, tenant: str) -> "AsyncSandbox":
        return AsyncSandbox(await _on_thread(lambda: self._blocking.fork(tenant), Line()))

    run = _awaited(Sandbox.run)
    stream = _converted(Sandbox.stream, AsyncStream)
    start = _converted(Sandbox.start, lambda process, _: AsyncProcess(process))
    process = _converted(Sandbox.process, lambda process, _: AsyncProcess(process))
    processes = _converted(Sandbox.processes, lambda found, _: [AsyncProcess(p) for p in found])
    python = _awaited(Sandbox.python)
    reset_python = _awaited(Sandbox.reset_python)
    url = _awaited(Sandbox.url)
    token = _awaited(Sandbox.token)
    hibernate = _awaited(Sandbox.hibernate)
    wake = _awaited(Sandbox.wake)
    keep_awake = _awaited(Sandbox.keep_awake)
    delete = _awaited(Sandbox.delete)


class AsyncClient(_Twin[Client]):
    """Takes what `Client` takes, or a `Client`, such as the one that `local` gives."""

    def __init__(
        self,
        api: str | Client | None = None,
        token: str | None = None,
        *,
        router: str | None = None,
        state_dir: str | os.PathLike[str] | None = None,
        namespace: str | None = None,
        timeout: float = 3600,
        ca: str | os.PathLike[str] | None = None,
    ) -> None:
        if not isinstance(api, Client):
            api = Client(
                api,
                token,
                router=router,
                state_dir=state_dir,
                namespace=namespace,
                timeout=timeout,
                ca=ca,
            )
        super().__init__(api)
        self.namespace = api.namespace

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()

    def sandbox(
        self, tenant: str, function: str = "sandbox", *, token: str | None = None
    ) -> AsyncSandbox:
        return AsyncSandbox(self._blocking.sandbox(tenant, function, token=token))

    close = _awaited(Client.close)
    apply = _awaited(Client.apply)
    get = _awaited(Client.get)
    list = _awaited(Client.list)
    delete = _awaited(Client.delete)
    call = _awaited(Client.call)
    token = _awaited(Client.token)
    seat = _awaited(Client.seat)
    snapshots = _awaited(Client.snapshots)
    hibernate = _awaited(Client.hibernate)
    wake = _awaited(Client.wake)
    fork = _awaited(Client.fork)
    delete_seat = _awaited(Client.delete_seat)
