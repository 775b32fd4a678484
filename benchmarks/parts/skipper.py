"""CPU per warm request by Skipper's header, beside the same requests by Hotseat's own."""

import json
from statistics import median

import psutil

from benchmarks import proxies
from benchmarks.calling import get
from benchmarks.figures import Figure, Run
from benchmarks.processes import pin, split_cores
from benchmarks.proxies import Proxy
from benchmarks.up import hotseat_up
from benchmarks.wrk import send_load

_TENANTS = 20
_MAX_RATIO = 1.1


def measure(run: Run) -> list[Figure]:
    wrk = run.peers.wrk()
    names = list(map(proxies.tenant, range(_TENANTS)))
    callers = {"Skipper's": list(map(_header, names)), "own": names}
    costs: dict[str, list[float]] = {name: [] for name in callers}
    pool = proxies.backend_pool(run, run.folder)
    # The header reaches only a function that is named as its pool is.
    with hotseat_up(run.folder, pool | {"runtime": "skipper"}, {}, pool_name="app") as up:
        up.await_warm(1)
        for name in names:
            get(up.port, "/", {"X-Skipper-Function": _header(name)})
        for instance in up.instances("Serving"):
            pin(psutil.Process(instance["pid"]), split_cores()[1])
        pin(up.router, split_cores()[0])
        ways = [Proxy(name, up.port, up.router, (up.controller,)) for name in callers]
        for way in proxies.in_turn(ways, 5 if run.quick else 21):
            before = way.cpu_seconds()
            load = send_load(wrk, way.port, callers[way.name], 1)
            costs[way.name].append((way.cpu_seconds() - before) * 1e6 / load.responses)
    theirs, own = map(median, costs.values())
    name = f"CPU per request, {_TENANTS} tenants"
    return [Figure(name, "µs", theirs, "X-Hotseat-Function", own, _MAX_RATIO)]


def _header(tenant: str) -> str:
    scale = {"min_instances": 0, "max_instances": 1}
    fields = {"namespace": "default", "deployment": "app", "tenant": tenant, "scale": scale}
    return json.dumps(fields | {"metadata": "m" * 64})
