"""The group reconciler: what its workers gain, and what Hibernations cost it."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator
from pathlib import Path
from statistics import median

import uvloop
from msgspec.structs import replace

from benchmarks.errors import CannotMeasure
from benchmarks.figures import Figure, Run
from harness import function, group, hibernation, pool
from harness.groups import controller_in_process, declare, eventually
from harness.registry import Registry
from hotseat.controller.controller import Controller
from hotseat.model.groups import Group, GroupPhase, SnapshotPolicy
from hotseat.model.keys import Key
from hotseat.model.resources import ready_condition
from hotseat.snapshots.vault import RegistrySite

_GROUPS = 24
_GAINS = {4: 3.5, 8: 6.0}
_MAX_COST = 1.2
# A look-up reads the marker of the store and the tags of the seat at once, then the newest tag.
_ONE = "5 ms on one call"
_DELAYED = {_ONE: (b"/tags/list", 0.005, 1), "25 ms on each call": (b"GET /", 0.025, 3)}
_APP = function(code={"inline": "def app(environ, start_response): pass"}, state="workspace")


def measure(run: Run) -> list[Figure]:
    logging.disable(logging.WARNING)
    with Registry(run.folder) as registry:
        return uvloop.run(_measure(run, registry.port))


async def _measure(run: Run, port: int) -> list[Figure]:
    figures = []
    for label, rates in (await _groups_a_second(run, port)).items():
        for workers, gain in _GAINS.items():
            name, least = f"{label}: {workers} workers", gain if label == _ONE else None
            figures.append(
                Figure(name, "/s", rates[workers], "1 worker", rates[1], min_ratio=least)
            )
    few, many = await _steady_us(run)
    name = "steady reconcile, 10,000 Hibernations"
    return [*figures, Figure(name, "µs", many, "with 10", few, _MAX_COST)]


class _Delay:
    """Passes bytes on to the registry, those of a request with `mark` in it a little later."""

    def __init__(self, port: int) -> None:
        self.mark = b"/none"
        self.seconds = 0.0
        self.requests = 0
        self._port = port

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        theirs, upstream = await asyncio.open_connection("127.0.0.1", self._port)
        with contextlib.closing(writer), contextlib.closing(upstream):
            back = asyncio.create_task(self._pass_back(theirs, writer))
            while data := await reader.read(65536):
                if self.mark in data:
                    self.requests += 1
                    await asyncio.sleep(self.seconds)
                upstream.write(data)
            back.cancel()

    async def _pass_back(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while data := await reader.read(65536):
            writer.write(data)


async def _groups_a_second(run: Run, port: int) -> dict[str, dict[int, float]]:
    """Each round edits every suspended group, so that its member's state is looked up again."""
    delay = _Delay(port)
    rates = {}
    async with contextlib.AsyncExitStack() as stack:
        server = await asyncio.start_server(delay.serve, "127.0.0.1", 0)
        stack.callback(server.close)
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        controllers = {}
        for workers in (1, *_GAINS):
            site = RegistrySite(f"{url}/workers-{workers}", None, None)
            controllers[workers] = await stack.enter_async_context(
                _suspended(run.folder / f"workers-{workers}", site, workers)
            )
        for label, (delay.mark, delay.seconds, calls) in _DELAYED.items():
            times: dict[int, list[float]] = {workers: [] for workers in controllers}
            for _ in range(5 if run.quick else 15):
                for workers, controller in controllers.items():
                    delay.requests = 0
                    times[workers].append(await _round_ms(controller))
                    if delay.requests != calls * _GROUPS:
                        raise CannotMeasure(f"{_GROUPS} reconciles made {delay.requests} calls")
            rates[label] = {n: _GROUPS * 1000 / median(each) for n, each in times.items()}
    return rates


@contextlib.asynccontextmanager
async def _suspended(folder: Path, site: RegistrySite, workers: int) -> AsyncIterator[Controller]:
    async with controller_in_process(folder, site, workers) as controller:
        groups = controller.world.groups
        names = [f"team-{number}" for number in range(_GROUPS)]
        await declare(controller, pool(warm={"min": 0}), _APP, *map(group, names))
        await eventually(lambda: all(each.status.ready for each in groups.values()))
        await declare(controller, *(group(name, suspend=True) for name in names))
        await eventually(lambda: all(map(_is_suspended, groups.values())))
        yield controller


def _is_suspended(found: Group) -> bool:
    status = found.status
    seen = status.observed_generation == found.metadata.generation
    return seen and status.phase is GroupPhase.SUSPENDED


async def _round_ms(controller: Controller) -> float:
    groups, left, done = controller.world.groups, set[Key](), asyncio.Event()

    def note(old: Group | None, new: Group | None) -> None:
        if new and new.key in left and _is_suspended(new):
            left.remove(new.key)
            if not left:
                done.set()

    groups.listen(note)
    left.update(groups)
    edited = [replace(g, spec=replace(g.spec, snapshot_policy=_other(g))) for g in groups.values()]
    await controller.world.store.write(edited)
    began = time.perf_counter()
    await asyncio.wait_for(done.wait(), 60)
    return (time.perf_counter() - began) * 1000


def _other(found: Group) -> SnapshotPolicy:
    return next(policy for policy in SnapshotPolicy if policy is not found.spec.snapshot_policy)


async def _steady_us(run: Run) -> tuple[float, float]:
    samples: dict[int, list[float]] = {10: [], 10_000: []}
    team = Key("default", "team")
    async with contextlib.AsyncExitStack() as stack:
        controllers = {}
        for count in samples:
            running = controller_in_process(run.folder / f"holds-{count}")
            controller = controllers[count] = await stack.enter_async_context(running)
            holds = [hibernation(f"hold-{n}", tenant=f"team/other-{n}") for n in range(count)]
            await declare(controller, pool(), _APP, group(replicas=2), *holds)
            await _until_steady(controller, team)
        for _ in range(20 if run.quick else 100):
            for count, controller in controllers.items():
                began = time.perf_counter()
                for _ in range(50):
                    await controller.groups.reconcile(team)
                samples[count].append((time.perf_counter() - began) / 50 * 1e6)
    return median(samples[10]), median(samples[10_000])


async def _until_steady(controller: Controller, team: Key) -> None:
    world = controller.world
    await eventually(lambda: world.groups[team].status.ready == 3, 300)
    await eventually(lambda: all(map(ready_condition, world.hibernations.values())), 300)
