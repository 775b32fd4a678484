"""The memory of an idle Python instance, and the time that `up` takes to serve."""

import time
from pathlib import Path
from statistics import median

import psutil

from benchmarks.apps import BARE, POLL_SECONDS, App
from benchmarks.calling import addressed, get, get_if_ok
from benchmarks.errors import CannotMeasure
from benchmarks.figures import MIB, Figure, Run

_APP = App("bare ASGI", BARE)
_INSTANCES = 20
_WARM = 2


def measure(run: Run) -> list[Figure]:
    pss = _idle_pss_mib(run.folder / "idle")
    ours, theirs = [], []
    for number in range(3 if run.quick else 7):
        ours.append(_up_start_ms(run.folder / str(number)))
        theirs.append(_APP.uvicorn_start_ms(run.folder))
    return [
        Figure("PSS per idle Python instance", "MiB", pss, max_value=10),
        Figure("up to first 200", "ms", median(ours), "uvicorn", median(theirs), max_value=1500),
    ]


def _idle_pss_mib(folder: Path) -> float:
    # No warm instances: they would take a share of the shared pages out of the sum.
    with _APP.under_hotseat(folder, warm=0) as up:
        up.await_warm(0)
        for number in range(_INSTANCES):
            get(up.port, "/", addressed(f"tenant-{number}"))
        up.child.until("no warm instance", lambda: not up.instances("Warm"))
        instances = [psutil.Process(item["pid"]) for item in up.instances("Serving")]
        parents = {instance.ppid() for instance in instances}
        if (len(instances), len(parents)) != (_INSTANCES, 1):
            raise CannotMeasure(f"found {len(instances)} instances of {len(parents)} fork parents")
        family = [*instances, psutil.Process(parents.pop())]
        return float(sum(p.memory_full_info().pss for p in family)) / MIB / _INSTANCES


def _up_start_ms(folder: Path) -> float:
    with _APP.under_hotseat(folder, _WARM) as up:
        headers = addressed("tenant-0")
        up.child.until("its first 200", lambda: get_if_ok(up.port, "/", headers), POLL_SECONDS)
        return (time.perf_counter() - up.spawned_at) * 1000
