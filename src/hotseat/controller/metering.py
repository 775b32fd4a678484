"""Keeps readings of CPU and memory, for the seats that scale on them and no others."""

import asyncio
from collections.abc import Callable, Mapping

from hotseat.backends.protocols import Meter
from hotseat.controller.world import World
from hotseat.model.instances import Instance, Usage
from hotseat.model.keys import Key, SeatKey
from hotseat.model.values import now
from hotseat.reconcile.tasks import Tasks

# Until this many periods have passed, a rate of CPU may still include the app's start.
_SETTLING_PERIODS = 2


class Metering:
    """`on_reading` is called for each seat that was read, which must then ask to be read again."""

    def __init__(self, world: World, tasks: Tasks, on_reading: Callable[[SeatKey], None]) -> None:
        self._world = world
        self._tasks = tasks
        self._on_reading = on_reading
        self._asking: set[SeatKey] = set()
        self._told: dict[SeatKey, str] = {}
        self._readings: Mapping[Key, Usage] = {}
        self._reading: asyncio.Task[None] | None = None

    def keep_reading(self, seat: SeatKey) -> None:
        self._asking.add(seat)
        if self._world.meter and (self._reading is None or self._reading.done()):
            self._reading = self._tasks.start(self._read(self._world.meter))

    def usage(self, instance: Instance) -> Usage:
        meter, usage = self._world.meter, self._readings.get(instance.key)
        if meter is None or usage is None:
            return Usage()
        settled = (now() - instance.since).total_seconds() / meter.period_seconds
        return usage if settled >= _SETTLING_PERIODS else usage._replace(cpu_cores=None)

    async def _read(self, meter: Meter) -> None:
        try:
            while self._asking:
                seats, self._asking = self._asking, set()
                serving = {seat: self._world.serving(seat) for seat in seats}
                self._readings = await meter.read([i for each in serving.values() for i in each])
                self._tell_of(meter.problem(), serving)
                for seat in seats:
                    self._on_reading(seat)
                await asyncio.sleep(meter.period_seconds)
        finally:
            self._readings, self._told = {}, {}

    def _tell_of(self, problem: str, serving: Mapping[SeatKey, list[Instance]]) -> None:
        before, self._told = self._told, {}
        for seat, instances in serving.items():
            if problem and any(i.key not in self._readings for i in instances):
                self._told[seat] = problem
                if seat not in before:
                    message = f"scaling lacks readings of CPU and memory: {problem}"
                    self._world.record(seat, "NoReadings", message, warning=True)
