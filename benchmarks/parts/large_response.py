"""CPU per 10 MB response, and the proxy's memory while its readers stall."""

import contextlib
import http.client
import random
import time
from collections import defaultdict
from statistics import median

from benchmarks import proxies
from benchmarks.calling import addressed, connect
from benchmarks.errors import CannotMeasure
from benchmarks.figures import MIB, Figure, Run
from benchmarks.processes import pinned, split_cores
from benchmarks.proxies import Proxy

_LARGE_BYTES = 10_000_000
# Far more than the kernel's socket buffers can hide.
_STALLED_BYTES = 100_000_000
_STALLED_READERS = 20
_NGINX_BUFFER = "256k"


def measure(run: Run) -> list[Figure]:
    files = run.folder / "files"
    files.mkdir()
    (files / str(_LARGE_BYTES)).write_bytes(random.randbytes(_LARGE_BYTES))
    with (files / str(_STALLED_BYTES)).open("wb") as sparse:
        sparse.truncate(_STALLED_BYTES)
    rounds, responses, stall_seconds = (3, 100, 1) if run.quick else (7, 200, 3)
    cpu_ms = defaultdict(list)
    with (
        proxies.hotseat(run, 1) as (hotseat, addresses),
        proxies.nginx(run, addresses, _NGINX_BUFFER) as nginx,
        pinned(split_cores()[1]),
    ):
        # First, while neither has freed memory that it could grow into unseen.
        growth = [_stalled_growth_mib(proxy, stall_seconds) for proxy in (hotseat, nginx)]
        for proxy in proxies.in_turn((hotseat, nginx), rounds):
            cpu_ms[proxy.name].append(_cpu_ms(proxy, responses))
    ours, theirs = median(cpu_ms[hotseat.name]), median(cpu_ms[nginx.name])
    stalled = "RSS growth per reader stalled on 100 MB"
    return [
        Figure("CPU per 10 MB response", "ms", ours, "nginx", theirs, max_ratio=1.25),
        Figure(stalled, "MiB", growth[0], "nginx", growth[1], max_value=1),
    ]


def _cpu_ms(proxy: Proxy, responses: int) -> float:
    buffer = bytearray(MIB)
    with connect(proxy.port) as connection:
        before = proxy.cpu_seconds()
        for _ in range(responses):
            _finish(proxy, _begin(proxy, connection, _LARGE_BYTES), _LARGE_BYTES, buffer)
        return (proxy.cpu_seconds() - before) * 1000 / responses


def _stalled_growth_mib(proxy: Proxy, seconds: float) -> float:
    before = peak = proxy.worker.memory_info().rss
    with contextlib.ExitStack() as stack:
        responses = [
            _begin(proxy, stack.enter_context(connect(proxy.port)), _STALLED_BYTES)
            for _ in range(_STALLED_READERS)
        ]
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            time.sleep(0.05)
            peak = max(peak, proxy.worker.memory_info().rss)
        # A proxy that dropped its readers would look flat too.
        for response in responses:
            _finish(proxy, response, _STALLED_BYTES, bytearray(MIB))
    return (peak - before) / MIB / _STALLED_READERS


def _begin(
    proxy: Proxy, connection: http.client.HTTPConnection, size: int
) -> http.client.HTTPResponse:
    connection.request("GET", f"/files/{size}", headers=addressed(proxies.tenant(0)))
    response = connection.getresponse()
    if response.status != 200:
        raise CannotMeasure(f"{proxy.name} answered {response.status}: {response.read(500)!r}")
    return response


def _finish(proxy: Proxy, response: http.client.HTTPResponse, size: int, buffer: bytearray) -> None:
    received = 0
    while count := response.readinto(buffer):
        received += count
    if received != size:
        raise CannotMeasure(f"{proxy.name} delivered {received} bytes of {size}")
