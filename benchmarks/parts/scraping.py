"""What a scrape each second adds to warm requests, with 1,000 functions that each have an instance.

With one of them busy, a scrape finds little changed. With all of them busy it writes everything.
"""

import contextlib
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import psutil

from benchmarks import proxies
from benchmarks.calling import get, get_if_ok
from benchmarks.figures import MIB, Figure, Run
from benchmarks.processes import cpu_seconds, pin, pinned, split_cores
from benchmarks.up import Up, hotseat_up
from benchmarks.wrk import send_load

_FUNCTIONS = 1000
_MAX_ADDED_MS = 2
_SCRAPES = 100


def measure(run: Run) -> list[Figure]:
    names = [f"function-{number}" for number in range(100 if run.quick else _FUNCTIONS)]
    pool = proxies.backend_pool(run, run.folder) | {"maxInstances": len(names) + 20}
    with hotseat_up(run.folder, pool, {}) as up:
        _populate(up, names)
        return [
            *_compare(run, up, f"1 of {len(names):,} functions busy", names[:1]),
            *_compare(run, up, f"all {len(names):,} functions busy", names),
            Figure("controller's CPU per scrape, nothing changed", "ms", _idle_scrape_ms(up)),
            Figure("size of a scrape", "MiB", len(_scrape(up)) / MIB),
        ]


def _populate(up: Up, names: Sequence[str]) -> None:
    up.await_warm(1)
    head = {"apiVersion": "hotseat.dev/v1", "kind": "Function"}
    spec = {"pool": "pool", "idleTimeout": "never", "scale": {"max": 1}}
    up.apply([{**head, "metadata": {"name": name}, "spec": spec} for name in names])
    last = {"X-Hotseat-Function": names[-1]}
    up.child.until("the functions being served", lambda: get_if_ok(up.port, "/", last))
    for name in names:
        get(up.port, "/", {"X-Hotseat-Function": name})
    up.child.until(
        "a histogram for each function",
        lambda: _scrape(up).count(b"\nhotseat_function_duration_seconds_count") == len(names),
    )
    router = up.router
    for process in up.controller.children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            pin(process, split_cores()[0 if process == router else 1])


def _compare(run: Run, up: Up, label: str, busy: Sequence[str]) -> Iterator[Figure]:
    wrk, targets = run.peers.wrk(), [f"fn:{name}" for name in busy]
    count, seconds = (2, 1) if run.quick else (7, 3)
    send_load(wrk, up.port, targets, seconds)  # Fills the pools of connections.
    p99_ms: dict[bool, list[float]] = {False: [], True: []}
    cpu_ms: dict[bool, list[float]] = {False: [], True: []}
    for number in range(count):
        for scraped in (False, True) if number % 2 else (True, False):
            before = cpu_seconds([up.controller])
            with _scraping(up) if scraped else contextlib.nullcontext():
                p99_ms[scraped].append(send_load(wrk, up.port, targets, seconds).p99_us / 1000)
            cpu_ms[scraped].append((cpu_seconds([up.controller]) - before) * 1000 / seconds)
    with_it, without = median(p99_ms[True]), median(p99_ms[False])
    yield Figure(f"p99 latency, {label}", "ms", with_it, "unscraped", without)
    yield Figure(f"added to p99, {label}", "ms", with_it - without, max_value=_MAX_ADDED_MS)
    name = f"controller's CPU each second, {label}"
    yield Figure(name, "ms", median(cpu_ms[True]), "unscraped", median(cpu_ms[False]))


@contextlib.contextmanager
def _scraping(up: Up) -> Iterator[None]:
    done = threading.Event()

    def scrape_each_second() -> None:
        due = time.monotonic() + 0.5
        with pinned(split_cores()[1]):
            while not done.wait(due - time.monotonic()):
                _scrape(up)
                due += 1

    with ThreadPoolExecutor(1) as thread:
        scraping = thread.submit(scrape_each_second)
        try:
            yield
        finally:
            done.set()
        scraping.result()


def _idle_scrape_ms(up: Up) -> float:
    _scrape(up)
    before = cpu_seconds([up.controller])
    for _ in range(_SCRAPES):
        _scrape(up)
    return (cpu_seconds([up.controller]) - before) * 1000 / _SCRAPES


def _scrape(up: Up) -> bytes:
    return get(up.api_port, "/metrics", {}).body
