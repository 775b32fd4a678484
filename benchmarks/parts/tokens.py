"""CPU per warm request under `auth: token`, beside the same requests without it."""

import contextlib
import json
from collections.abc import Iterator
from statistics import median

import psutil

from benchmarks import proxies
from benchmarks.calling import FUNCTION, get
from benchmarks.figures import Figure, Run
from benchmarks.processes import pin, split_cores
from benchmarks.proxies import Proxy
from benchmarks.up import hotseat_up
from benchmarks.wrk import send_load

_TENANTS = 20
_MAX_RATIO = 1.1


def measure(run: Run) -> list[Figure]:
    wrk = run.peers.wrk()
    costs: dict[str, list[float]] = {"none": [], "token": []}
    with _serving(run, "none") as plain, _serving(run, "token") as guarded:
        callers = dict((plain, guarded))
        for proxy in proxies.in_turn(list(callers), 5 if run.quick else 21):
            before = proxy.cpu_seconds()
            load = send_load(wrk, proxy.port, callers[proxy], 1)
            costs[proxy.name].append((proxy.cpu_seconds() - before) * 1e6 / load.responses)
    name = f"CPU per request, {_TENANTS} tenants"
    return [
        Figure(name, "µs", median(costs["token"]), "no auth", median(costs["none"]), _MAX_RATIO)
    ]


@contextlib.contextmanager
def _serving(run: Run, auth: str) -> Iterator[tuple[Proxy, list[str]]]:
    """Also gives what names each tenant."""
    (folder := run.folder / auth).mkdir()
    with hotseat_up(folder, proxies.backend_pool(run, folder), {"auth": auth}) as up:
        up.await_warm(1)
        names, header = list(map(proxies.tenant, range(_TENANTS))), "X-Hotseat-Tenant"
        if auth == "token":
            names = [json.loads(up.ask("POST", "tokens", name))["token"] for name in names]
            header = "X-Hotseat-Token"
        for name in names:
            get(up.port, "/", {"X-Hotseat-Function": FUNCTION, header: name})
        for instance in up.instances("Serving"):
            pin(psutil.Process(instance["pid"]), split_cores()[1])
        pin(up.router, split_cores()[0])
        yield Proxy(auth, up.port, up.router, (up.controller,)), names
