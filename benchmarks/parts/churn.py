"""Tenants that come once and never return: nothing may keep growing.

Recent events and logs are kept up to a bound, so the end is held against the half-way point.
Each reading is taken once all tenants have left.
"""

import itertools
import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import click

from benchmarks.apps import BARE
from benchmarks.calling import addressed, get
from benchmarks.figures import MIB, Figure, Run
from benchmarks.tenfold import rss_mib
from benchmarks.up import Up, hotseat_up, resource

_MINUTES = 30
_READINGS = 10
_CALLERS = 4
_PER_SECOND = 30
_WARM = 8
_STATEFUL_ONE_IN = 20
_MAX_GROWTH = 1.05
_APP = BARE + '        open("data", "a").close()\n        print("served", flush=True)\n'


class _Reading(NamedTuple):
    controller_mib: float
    routers_mib: float
    controller_descriptors: int
    routers_descriptors: int
    files: int
    files_mib: float


_NAMES = (
    ("controller's memory", "MiB"),
    ("routers' memory", "MiB"),
    ("controller's descriptors", "open"),
    ("routers' descriptors", "open"),
    ("state folder without the snapshots", "files"),
    ("state folder without the snapshots", "MiB"),
)


def measure(run: Run) -> list[Figure]:
    minutes = run.minutes or (0.25 if run.quick else _MINUTES)
    count = 2 if run.quick else _READINGS
    pool = {"warm": {"min": _WARM}, "maxInstances": 1000}
    stateful = {"code": {"inline": _APP}, "state": "workspace"}
    with hotseat_up(run.folder, pool, stateful, workers=2) as up:
        up.await_warm(_WARM)
        plain = {"pool": "pool", "code": {"inline": _APP}, "idleTimeout": "1s"}
        up.apply([resource("Function", "plain", plain)])
        numbers, readings = itertools.count(), []
        for _ in range(count):
            _churn(up, numbers, minutes * 60 / count)
            readings.append(_read(up))
            click.echo(f"  {', '.join(f'{value:.1f}' for value in readings[-1])}", err=True)
        tenants = next(numbers)
        tombstones, _ = _files(up.folder / ".hotseat/snapshots/seats")
    ends = zip(_NAMES, readings[-1], readings[count // 2 - 1], strict=True)
    return [
        Figure(f"in {minutes:g} minutes", "tenants", tenants),
        *(Figure(*name, last, "half-way", half, _MAX_GROWTH) for name, last, half in ends),
        Figure("controller's memory after the first stretch", "MiB", readings[0].controller_mib),
        Figure("left of each deleted stateful seat", "files", tombstones / _stateful(tenants)),
    ]


def _stateful(tenants: int) -> int:
    return len(range(0, tenants, _STATEFUL_ONE_IN))


def _churn(up: Up, numbers: Iterator[int], seconds: float) -> None:
    def call(end: float) -> None:
        while (began := time.monotonic()) < end:
            _visit(up, next(numbers))
            time.sleep(max(0, began + _CALLERS / _PER_SECOND - time.monotonic()))

    with ThreadPoolExecutor(_CALLERS) as threads:
        list(threads.map(call, [time.monotonic() + seconds] * _CALLERS))


def _visit(up: Up, number: int) -> None:
    tenant = f"tenant-{number}"
    if number % _STATEFUL_ONE_IN:
        get(up.port, "/", addressed(tenant, "plain"))
        return
    get(up.port, "/", addressed(tenant))
    up.ask("POST", "seats/hibernate", tenant)
    get(up.port, "/", addressed(tenant))
    up.ask("DELETE", "seats", tenant)


def _read(up: Up) -> _Reading:
    def at_rest() -> bool:
        overview = up.read("overview")
        return (overview["seats"], overview["warm"]) == (0, _WARM)

    up.child.until("all tenants having left", at_rest, pause=0.2)
    time.sleep(1)  # The routers forget a seat at their next report.
    controller, routers = up.controller, up.routers
    files, size = _files(up.folder / ".hotseat", without="snapshots")
    return _Reading(
        rss_mib(controller),
        rss_mib(*routers),
        controller.num_fds(),
        sum(router.num_fds() for router in routers),
        files,
        size / MIB,
    )


def _files(root: Path, without: str = "") -> tuple[int, int]:
    """How many there are, folders included, and their bytes."""
    count = size = 0
    for path, folders, names in os.walk(root):
        folders[:] = (name for name in folders if name != without)
        count += len(folders) + len(names)
        size += sum(os.lstat(os.path.join(path, name)).st_size for name in names)
    return count, size
