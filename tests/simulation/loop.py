"""One event loop on virtual time, shared by processes that can be paused and killed."""

import asyncio
import contextlib
import contextvars
import heapq
import itertools
from collections import deque

BEGINNING = 1000.0
# So that no two steps read the same time.
_STEP_SECONDS = 1e-6

CURRENT = contextvars.ContextVar("process")


class Process:
    """Owns every callback and task that is started from within it."""

    def __init__(self, loop, name, host):
        self.name, self.host, self.alive = name, host, True
        self.context = contextvars.Context()
        self.context.run(CURRENT.set, self)
        self.signals = {}
        self.on_end = []  # called with whether it went silently, as with its machine
        self.held = None  # what is due, while it is paused
        self.fuse = None  # its steps until `on_fuse` is called
        self.on_fuse = None
        self._loop = loop

    def start(self, work):
        return self._loop.create_task(work, context=self.context.copy())

    def run(self, work):
        """The process ends when this does."""

        async def main():
            await work
            self.kill()

        self.start(main()).add_done_callback(lambda task: task.result())

    def signal(self, number):
        if number in self.signals:
            self._loop.call_soon(self.signals[number], context=self.context)
        else:
            self.kill()

    def kill(self, *, silently=False):
        """None of its code runs again, not even a `finally`."""
        if self.alive:
            self.alive = False
            for listener in self.on_end:
                listener(silently)

    def pause(self):
        self.held = self.held or []

    def resume(self):
        held, self.held = self.held or [], None
        self._loop.ready.extend(held)

    def after_steps(self, steps, action):
        self.fuse, self.on_fuse = steps, action


class _Call:
    __slots__ = ("args", "callback", "context")

    def __init__(self, callback, args, context):
        self.callback, self.args, self.context = callback, args, context

    def cancel(self):
        self.callback = self.args = None

    def cancelled(self):
        return self.callback is None

    def __str__(self):
        owner = getattr(self.callback, "__self__", None)
        work = owner.get_coro() if isinstance(owner, asyncio.Task) else self.callback
        return f"{getattr(work, '__qualname__', 'a callback')} in {self.context[CURRENT].name}"


class _Task(asyncio.Task):
    """Hashed by its number, since sets of tasks are iterated."""

    def __init__(self, work, loop, context, number):
        self.number = number
        super().__init__(work, loop=loop, context=context)

    def __hash__(self):
        return self.number


class Loop(asyncio.AbstractEventLoop):
    """`on_error` hears of each exception that nobody caught, and `after_step` follows each step."""

    def __init__(self, on_error):
        self.now, self.steps, self.stopped = BEGINNING, 0, False
        self.ready = deque()
        self.tasks = {}  # Those of killed processes too, or collecting them would run their code.
        self.network = None
        self.after_step = lambda call: None
        self.outside = Process(self, "-", "outside")
        self._on_error = on_error
        self._timers = []
        self._numbers = itertools.count()

    def run(self, main):
        """Until `stop`, which follows `main`."""

        def finished(task):
            self.stop()
            task.result()

        asyncio._set_running_loop(self)
        try:
            self.outside.start(main).add_done_callback(finished, context=self.outside.context)
            while not self.stopped:
                self._turn()
        finally:
            self._on_error = lambda *_: None
            self.outside.context.run(self._discard_tasks)
            asyncio._set_running_loop(None)

    def _turn(self):
        ready, timers = self.ready, self._timers
        if not ready:
            self.now = max(self.now, timers[0][0])
        while timers and timers[0][0] <= self.now:
            ready.append(heapq.heappop(timers)[2])
        for _ in range(len(ready)):
            call = ready.popleft()
            process = call.context[CURRENT]
            if call.callback is None or not process.alive or self.stopped:
                continue
            if process.held is not None:
                process.held.append(call)
                continue
            self.steps += 1
            self.now += _STEP_SECONDS
            try:
                call.context.run(call.callback, *call.args)
            except Exception as error:
                call.context.run(self._on_error, "a callback failed", error)
            if process.fuse is not None:
                self._burn(process)
            self.after_step(call)

    def _burn(self, process):
        process.fuse -= 1
        if process.fuse < 0:
            process.fuse = None
            self.outside.context.run(process.on_fuse)

    def _discard_tasks(self):
        for task in list(self.tasks):
            task._log_destroy_pending = False
            while getattr(task.get_coro(), "cr_frame", None):
                with contextlib.suppress(Exception, asyncio.CancelledError):
                    task.get_coro().close()

    def stop(self):
        self.stopped = True

    def time(self):
        return self.now

    def call_soon(self, callback, *args, context=None):
        call = _Call(callback, args, contextvars.copy_context() if context is None else context)
        self.ready.append(call)
        return call

    def call_at(self, when, callback, *args, context=None):
        call = _Call(callback, args, contextvars.copy_context() if context is None else context)
        heapq.heappush(self._timers, (when, next(self._numbers), call))
        return call

    def call_later(self, delay, callback, *args, context=None):
        return self.call_at(self.now + delay, callback, *args, context=context)

    def create_future(self):
        return asyncio.Future(loop=self)

    def create_task(self, coro, *, name=None, context=None):
        task = _Task(coro, self, context, next(self._numbers))
        self.tasks[task] = CURRENT.get() if context is None else context[CURRENT]
        task.add_done_callback(self.tasks.pop, context=self.outside.context)
        return task

    def run_in_executor(self, executor, func, *args):
        async def run():
            return func(*args)

        return self.create_task(run())

    def add_signal_handler(self, sig, callback):
        CURRENT.get().signals[sig] = callback

    async def create_connection(self, protocol_factory, host, port):
        return await self.network.connect(protocol_factory, host, port)

    async def create_server(self, protocol_factory, host=None, port=None, *, sock=None, **_):
        return self.network.listen(protocol_factory, sock.port if sock else port)

    def call_exception_handler(self, context):
        self._on_error(context["message"], context.get("exception"))

    def get_debug(self):
        return False

    def is_closed(self):
        return False

    def is_running(self):
        return True
