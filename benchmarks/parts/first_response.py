"""A new tenant's first response from a warm pool, against starting the same app under uvicorn."""

import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.apps import BARE, FASTAPI, App
from benchmarks.calling import addressed, get
from benchmarks.errors import CannotMeasure
from benchmarks.figures import Figure, Run, p90
from benchmarks.up import Up

_WARM = 2
_CLAIMS_PER_ROUND = 3
_MAX_RATIOS = {
    App("bare ASGI", BARE): 0.2,
    App("FastAPI, preload", FASTAPI, preload=("fastapi",)): 0.2,
    App("FastAPI, no preload", FASTAPI): None,
}


def measure(run: Run) -> list[Figure]:
    return [
        figure
        for number, app in enumerate(_MAX_RATIOS)
        for figure in _compare(app, run.folder / str(number), 2 if run.quick else 10)
    ]


def _compare(app: App, folder: Path, rounds: int) -> Iterator[Figure]:
    ours: list[float] = []
    theirs: list[float] = []
    with app.under_hotseat(folder, _WARM) as up:
        up.await_warm(_WARM)
        for _ in range(rounds):
            theirs.append(app.uvicorn_start_ms(folder))
            for _ in range(_CLAIMS_PER_ROUND):
                ours.append(_claim_ms(up, f"tenant-{len(ours)}"))
                up.await_warm(_WARM)
    limit = _MAX_RATIOS[app]
    yield Figure(f"{app.name}: median", "ms", median(ours), "uvicorn", median(theirs), limit)
    yield Figure(f"{app.name}: p90", "ms", p90(ours), "uvicorn", p90(theirs))


def _claim_ms(up: Up, tenant: str) -> float:
    began = time.perf_counter()
    answer = get(up.port, "/", addressed(tenant))
    elapsed = time.perf_counter() - began
    if (start := answer.headers["X-Hotseat-Start"]) != "claimed":
        raise CannotMeasure(f'a new tenant\'s X-Hotseat-Start was "{start}", not "claimed"')
    return elapsed * 1000
