"""The calls that run commands, in the foreground and in the background."""

import asyncio
import base64
import signal

from hotseat.runtime.sandbox.calls import Call, Json, Refusal, amount, field
from hotseat.runtime.sandbox.process import Process

MAX_PROCESSES = 128

_processes: dict[str, Process] = {}


async def run(call: Call) -> None:
    """The command lives only as long as this call."""
    request = await call.json()
    limit, keep_open = amount(request, "maxOutput"), field(request, "openInput", bool, False)
    given = base64.b64decode(field(request, "input", str, ""), validate=True)
    process = _start(request)
    feeding = asyncio.create_task(process.write(given, close=not keep_open))
    try:
        with process.output.follow(limit, past=True) as follower:
            await call.begin()
            await call.tell(process.describe())
            await call.while_wanted(process.output.relay(call, follower, process.end))
    finally:
        feeding.cancel()
        _processes.pop(process.id, None)
        if not process.end.done():
            process.kill()


async def start(call: Call) -> None:
    await call.answer(_start(await call.json()).describe())


async def list_all(call: Call) -> None:
    await call.answer({"items": [process.describe() for process in _processes.values()]})


async def describe(call: Call, name: str) -> None:
    await call.answer(_find(name).describe())


async def output(call: Call, name: str) -> None:
    process = _find(name)
    end = process.end
    if not call.flag("follow") and not end.done():
        end = asyncio.get_running_loop().create_future()
        end.set_result({"exitCode": None, "timedOut": False})
    with process.output.follow(None, past=True) as follower:
        await call.begin()
        await call.while_wanted(process.output.relay(call, follower, end))


async def write(call: Call, name: str) -> None:
    process, data = _find(name), await call.body()

    async def feed() -> None:
        await call.tell({"taken": await process.write(data, close=call.flag("close"))}, last=True)

    # Begun first: the process may take longer to read it than a router waits for an answer.
    await call.begin(b"application/json")
    await call.while_wanted(feed())


async def resize(call: Call, name: str) -> None:
    _find(name).resize(await call.json())
    await call.answer({})


async def send_signal(call: Call, name: str) -> None:
    wanted = field(await call.json(), "signal", str, "SIGTERM")
    if wanted not in signal.Signals.__members__:
        raise Refusal("bad-request", '"signal" must be a name such as SIGTERM')
    _find(name).signal(signal.Signals[wanted])
    await call.answer({})


async def kill(call: Call, name: str) -> None:
    process = _find(name)
    process.kill()
    await asyncio.wait([process.end], timeout=10)
    await call.answer(process.describe())


def _start(request: Json) -> Process:
    if len(_processes) >= MAX_PROCESSES:
        ended = next((name for name, each in _processes.items() if each.end.done()), None)
        if ended is None:
            raise Refusal("no-capacity", f"{MAX_PROCESSES} commands are running; end one")
        del _processes[ended]
    process = Process(request)
    _processes[process.id] = process
    return process


def _find(name: str) -> Process:
    if name not in _processes:
        cure = 'one outlives hibernation only with "state: memory"'
        raise Refusal("not-found", f'there is no process "{name[:40]}"; {cure}')
    return _processes[name]
