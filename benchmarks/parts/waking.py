"""Waking a seat of 1 MB from the state folder, beside a plain claim of the same app."""

import time
from statistics import median

from benchmarks.calling import addressed, get
from benchmarks.errors import CannotMeasure
from benchmarks.figures import Figure, Run, p90
from benchmarks.up import Up, hotseat_up

_WARM = 2
_MAX_RATIO = 3
_APP = """\
import os

async def app(scope, receive, send):
    if scope["type"] == "http":
        if scope["path"] == "/fill":
            with open("data", "wb") as data:
                data.write(os.urandom(1_000_000))
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body"})
"""


def measure(run: Run) -> list[Figure]:
    pool, function = {"warm": {"min": _WARM}}, {"code": {"inline": _APP}}
    (plain_folder := run.folder / "plain").mkdir()
    claims, wakes = [], []
    with (
        hotseat_up(plain_folder, pool, function) as plain,
        hotseat_up(run.folder, pool, {**function, "state": "workspace"}) as stateful,
    ):
        for number in range(5 if run.quick else 30):
            tenant = f"tenant-{number}"
            stateful.await_warm(_WARM)
            get(stateful.port, "/fill", addressed(tenant))
            stateful.ask("POST", "seats/hibernate", tenant)
            wakes.append(_first_ms(stateful, tenant, "woken"))
            stateful.await_warm(_WARM)
            claims.append(_first_ms(plain, tenant, "claimed"))
            plain.await_warm(_WARM)
    return [
        Figure("1 MB: median", "ms", median(wakes), "a claim", median(claims), _MAX_RATIO),
        Figure("1 MB: p90", "ms", p90(wakes), "a claim", p90(claims)),
    ]


def _first_ms(up: Up, tenant: str, start: str) -> float:
    up.await_warm(_WARM)
    began = time.perf_counter()
    answer = get(up.port, "/", addressed(tenant))
    elapsed = time.perf_counter() - began
    if (said := answer.headers["X-Hotseat-Start"]) != start:
        raise CannotMeasure(f'X-Hotseat-Start was "{said}", not "{start}"')
    return elapsed * 1000
