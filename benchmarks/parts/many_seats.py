"""One machine with 100 live seats and 1,000 functions, beside one with ten times both.

Half of the seats are one function's tenants and the others have a function each, so that work which
grows with either shows.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import median

from benchmarks import proxies, tenfold
from benchmarks.calling import addressed, get
from benchmarks.figures import Figure, Run
from benchmarks.processes import pin, split_cores
from benchmarks.tenfold import MAX_COST, MAX_MEMORY, Sizes, in_turn, rss_mib
from benchmarks.up import Up, hotseat_up, resource

_FUNCTIONS_PER_SEAT = 10
_APPLIED_AT_ONCE = 500


@dataclass(frozen=True)
class _Side:
    up: Up
    targets: list[str]  # for wrk, of both kinds in turn
    controller_mib: float
    router_mib: float


def measure(run: Run) -> list[Figure]:
    sizes = Sizes(6 if run.quick else 100, "seats")
    with contextlib.ExitStack() as stack:
        sides = [stack.enter_context(_populated(run, seats)) for seats in sizes.both]
        idle = tenfold.idle_cpu_ms(run, [[side.up.controller, side.up.router] for side in sides])
        claims = in_turn(sides, 5 if run.quick else 40, _claim)
        for side in sides:
            router = side.up.router
            for process in side.up.controller.children(recursive=True):
                pin(process, split_cores()[0 if process == router else 1])
        few, every = _warm_us(run, sides, sizes.small), _warm_us(run, sides, None)
        control = _nginx_us(run, sides)
    return [
        sizes.figure(f"CPU per request, {sizes.small} of them busy", "µs", few, MAX_COST),
        sizes.figure("CPU per request, all of them busy", "µs", every, MAX_COST),
        sizes.figure("the same through nginx", "µs", control),
        *tenfold.start_figures(sizes, "a claim", claims),
        sizes.figure("idle CPU each second", "ms", idle),
        sizes.figure("controller's growth", "MiB", (s.controller_mib for s in sides), MAX_MEMORY),
        sizes.figure("router's growth", "MiB", (side.router_mib for side in sides), MAX_MEMORY),
    ]


@contextlib.contextmanager
def _populated(run: Run, seats: int) -> Iterator[_Side]:
    (folder := run.folder / str(seats)).mkdir()
    with hotseat_up(folder, proxies.backend_pool(run, folder) | {"maxInstances": 2000}, {}) as up:
        up.await_warm(1)
        empty = rss_mib(up.controller), rss_mib(up.router)
        names = [f"function-{number}" for number in range(seats * _FUNCTIONS_PER_SEAT)]
        spec = {"pool": "pool", "idleTimeout": "never", "scale": {"max": 1}}
        for first in range(0, len(names), _APPLIED_AT_ONCE):
            up.apply([resource("Function", n, spec) for n in names[first:][:_APPLIED_AT_ONCE]])
        targets = []
        for number, name in enumerate(names[: seats // 2]):
            get(up.port, "/", addressed(proxies.tenant(number)))
            get(up.port, "/", {"X-Hotseat-Function": name})
            targets += [proxies.tenant(number), f"fn:{name}"]
        yield _Side(up, targets, rss_mib(up.controller) - empty[0], rss_mib(up.router) - empty[1])


def _claim(side: _Side, number: int) -> tenfold.Start | None:
    return tenfold.start(side.up.port, addressed(f"newcomer-{number}"), side.up.controller)


def _warm_us(run: Run, sides: list[_Side], busy: int | None) -> list[float]:
    def sample(side: _Side, _: int) -> float:
        charged = side.up.controller, side.up.router
        return tenfold.request_cpu_us(run, side.up.port, side.targets[:busy], charged)

    return [median(its) for its in in_turn(sides, 1 if run.quick else 7, sample)]


def _nginx_us(run: Run, sides: list[_Side]) -> list[float]:
    """What spreading the same load over more instances costs any proxy."""

    def sample(pair: tuple[proxies.Proxy, list[str]], _: int) -> float:
        return tenfold.request_cpu_us(run, pair[0].port, pair[1], [pair[0].worker])

    with contextlib.ExitStack() as stack:
        pairs = []
        for side in sides:
            instances = side.up.instances("Serving")[: len(side.targets)]
            addresses = {proxies.tenant(n): each["address"] for n, each in enumerate(instances)}
            nginx = proxies.nginx(replace(run, folder=side.up.folder), addresses, "4k")
            pairs.append((stack.enter_context(nginx), list(addresses)))
        return [median(its) for its in in_turn(pairs, 1 if run.quick else 7, sample)]
