"""What one run's users declare and do."""

import asyncio

from hotseat.backends.kubernetes.objects import address_of
from hotseat.model.functions import Function
from hotseat.model.hibernations import Hibernation
from hotseat.model.keys import Key
from hotseat.model.pools import Pool
from simulation import callers
from simulation.callers import BYSTANDER, STEADY, seat_of
from simulation.world import SLOW_TENANT

_KINDS = {
    "stateless": {"scale": {"max": 3, "targetInFlight": 2}},
    "limited": {"scale": {"max": 2}},
    "oneshot": {"oneshot": True, "scale": {"max": 2}},
    "counter": {"state": "workspace"},
}
_PLENTY = 12
_TIMES = {"timeout": "40s", "drainTimeout": "90s", "queue": {"timeout": "10s", "size": 6}}


class Workload:
    """Its functions share one pool. The steady seat and the bystanders have another."""

    def __init__(self, world, **chosen):
        self._world = world
        self._dice = dice = world.dice
        kinds = dice.sample([*_KINDS], dice.randint(1, 2))
        if "counter" not in kinds and dice.random() < 0.4:
            kinds[0] = "counter"
        self._kinds = chosen.get("kinds", kinds)
        self._hosted = chosen.get("hosted", dice.random() < 0.6)
        self._tenants = chosen.get("tenants", ["a", "b", "c", SLOW_TENANT][: dice.randint(1, 4)])
        self._warm = chosen.get("warm", dice.randint(0, 2))
        self._most = chosen.get("most", dice.choice((2, 3, *[_PLENTY] * 4)))
        self._idle = chosen.get("idle")

    def declare(self):
        dice, world, scarce = self._dice, self._world, self._most < _PLENTY
        pool = {"warm": {"min": self._warm}, "maxInstances": self._most, "startTimeout": "20s"}
        pool |= {} if self._hosted else {"runtime": "http", "image": "app", "command": ["app"]}
        world.counts.update(["runs: scarce pool"] * scarce + ["runs: no gate"] * (not self._hosted))
        _create(self._world, Pool, "shared", pool)
        _create(self._world, Pool, "own", {"warm": {"min": 0}})
        code = {"code": {"inline": "app = None"}}
        for name, idle in ((STEADY.function.name, "never"), (BYSTANDER, "1s")):
            _create(self._world, Function, name, {"pool": "own", "idleTimeout": idle, **code})
        for kind in self._kinds:
            spec = {"pool": "shared", **_KINDS[kind], **_TIMES, **(code if self._hosted else {})}
            if kind != "oneshot":
                spec["idleTimeout"] = self._idle or dice.choice(("500ms", "2s", "5s"))
            if kind == "limited" or (kind == "counter" and dice.random() < 0.3):
                spec["concurrency"] = dice.randint(1, 2)
            if kind == "counter":
                spec["snapshots"] = {"every": dice.choice(("2s", "5m")), "keep": dice.randint(1, 2)}
            _create(self._world, Function, kind, spec)
            world.count(f"runs: {kind}")

    @property
    def seats(self):
        return [seat_of(kind, tenant) for kind in self._kinds for tenant in self._tenants]

    async def run(self, seconds, *, with_bystanders):
        deeds = [self._burst] * 8 + [self._ask_steady] * 2 + [self._roll_out]
        deeds += [self._command] * 4 + [self._hold] if "counter" in self._kinds else []
        deeds += [self._ask_bystander] * 3 if with_bystanders else []
        async with asyncio.TaskGroup() as group:
            for _ in range(self._dice.randint(6, 14)):
                delay = self._dice.uniform(0, seconds)
                group.create_task(self._later(delay, self._dice.choice(deeds)))

    def tidy_up(self):
        """Lift the hold, and mend a version that is broken."""
        if self._world.api.objects["hibernations"]:
            hold(self._world, False)
        for kind in self._kinds:
            if "BROKEN" in self._world.functions[kind].get("env", {}):
                set_env(self._world, Function, kind, "VERSION")

    async def _later(self, seconds, deed):
        await asyncio.sleep(seconds)
        await deed()

    async def _burst(self):
        dice = self._dice

        async def one(seat):
            await asyncio.sleep(dice.choice((0, 0.02, 1)) * dice.random())
            seconds = dice.choices((0.01, 0.5, 3, 30), (50, 35, 14.5, 0.5))[0] * dice.uniform(
                0.5, 1
            )
            patience = dice.uniform(0, 1) if dice.random() < 0.08 else None
            await callers.send(self._world, seat, seconds, patience=patience)

        seats = dice.choices(self.seats, k=2)
        await asyncio.gather(*(one(dice.choice(seats)) for _ in range(dice.randint(1, 5))))

    async def _ask_steady(self):
        await callers.send(self._world, STEADY)

    async def _ask_bystander(self):
        await callers.send(self._world, seat_of(BYSTANDER, str(next(self._world.numbers))))

    async def _command(self):
        verb = self._dice.choice(("hibernate", "hibernate", "wake", "save"))
        callers.command(self._world, verb, seat_of("counter", self._dice.choice(self._tenants)))

    async def _hold(self):
        hold(self._world, not self._world.api.objects["hibernations"])

    async def _roll_out(self):
        if self._hosted and self._dice.random() < 0.7:
            variable = self._dice.choice(("VERSION", "VERSION", "BROKEN"))
            set_env(self._world, Function, self._dice.choice(self._kinds), variable)
        else:
            set_env(self._world, Pool, "shared", "VERSION")


def hold(world, held):
    if held:
        _create(world, Hibernation, "hold", {"seat": {"function": "counter", "tenant": "a"}})
        world.count("holds")
    else:
        world.note("the Hibernation is deleted")
        _call(world, "delete", Hibernation, "hold")


def set_env(world, kind, name, variable):
    env = {variable: str(next(world.numbers))}
    world.note(f"{kind.__name__} {name} gets {env}")
    world.count("rollouts")
    _call(world, "patch", kind, name, [{"op": "add", "path": "/spec/env", "value": env}])
    if kind is Function:
        world.functions[name]["env"] = env


def _create(world, kind, name, spec):
    if kind is Function:
        world.functions[name] = spec
    world.note(f"{kind.__name__} {name}: {spec}")
    _call(world, "create", kind, name, {"metadata": {"name": name}, "spec": spec})


def _call(world, verb, kind, name, body=None):
    world.api.call(verb, address_of(kind).at(Key("default", name)), body)
