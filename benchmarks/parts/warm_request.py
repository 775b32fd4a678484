"""CPU per request to an instance that is already serving."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import median
from typing import NamedTuple

from benchmarks import proxies
from benchmarks.errors import CannotMeasure
from benchmarks.figures import Figure, Run
from benchmarks.proxies import Proxy
from benchmarks.wrk import send_load

_TENANTS = 100
_MAX_RATIOS = {"nginx": 2.0, "Traefik": 0.5}


class _Round(NamedTuple):
    cpu_us: float
    per_second: float
    p99_ms: float


def measure(run: Run) -> list[Figure]:
    with (
        proxies.hotseat(run, _TENANTS) as (hotseat, addresses),
        proxies.nginx(run, addresses, buffer_size="4k") as nginx,
        proxies.traefik(run, addresses) as traefik,
    ):
        contenders = hotseat, nginx, traefik
        return [
            *_compare(run, contenders, "1 tenant", [proxies.tenant(0)]),
            *_compare(run, contenders, f"{_TENANTS} tenants", list(addresses)),
        ]


def _compare(
    run: Run, contenders: Sequence[Proxy], label: str, tenants: Sequence[str]
) -> Iterator[Figure]:
    wrk = run.peers.wrk()
    count, seconds = (3, 1) if run.quick else (5, 2)
    for proxy in contenders:
        _round(wrk, proxy, tenants, 1)  # Fills its pools of connections.
    rounds = defaultdict(list)
    for proxy in proxies.in_turn(contenders, count):
        rounds[proxy.name].append(_round(wrk, proxy, tenants, seconds))
    medians = {name: _Round(*map(median, zip(*its, strict=True))) for name, its in rounds.items()}
    ours = medians.pop("Hotseat")
    for peer, its in medians.items():
        name = f"CPU per request, {label}"
        yield Figure(name, "µs", ours.cpu_us, peer, its.cpu_us, max_ratio=_MAX_RATIOS[peer])
    for peer, its in medians.items():
        yield Figure(f"throughput, {label}", "/s", ours.per_second, peer, its.per_second)
    for peer, its in medians.items():
        yield Figure(f"p99 latency, {label}", "ms", ours.p99_ms, peer, its.p99_ms)


def _round(wrk: Sequence[str], proxy: Proxy, tenants: Sequence[str], seconds: int) -> _Round:
    before = proxy.cpu_seconds()
    try:
        load = send_load(wrk, proxy.port, tenants, seconds)
    except CannotMeasure as error:
        raise CannotMeasure(f"through {proxy.name}: {error}") from None
    return _Round(
        cpu_us=(proxy.cpu_seconds() - before) * 1e6 / load.responses,
        per_second=load.responses * 1e6 / load.duration_us,
        p99_ms=load.p99_us / 1000,
    )
