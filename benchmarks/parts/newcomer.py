"""A tenant's first request while another floods a full pool, beside one request and one start."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from benchmarks.calling import addressed, get
from benchmarks.figures import Figure, Run
from benchmarks.up import Up, hotseat_up

_PLACES = 4
_FLOODERS = 32
_WORK_SECONDS = 0.5
_APP = f"""\
import asyncio

async def app(scope, receive, send):
    if scope["type"] == "http":
        await asyncio.sleep({_WORK_SECONDS} if scope["path"] == "/work" else 0)
        await send({{"type": "http.response.start", "status": 200}})
        await send({{"type": "http.response.body"}})
"""


def measure(run: Run) -> list[Figure]:
    rounds = 3 if run.quick else 15
    pool = {"warm": {"min": 0}, "maxInstances": _PLACES}
    function = {"code": {"inline": _APP}, "concurrency": 1, "scale": {"max": 10}}
    with hotseat_up(run.folder, pool, function) as up:
        up.await_warm(0)
        get(up.port, "/", addressed("first"))
        starts = []
        for number in range(rounds):
            _vacate(up)
            starts.append(_milliseconds(up, "/", f"alone-{number}"))
        request = _milliseconds(up, "/work", f"alone-{rounds - 1}")
        _vacate(up)
        waits = _beside_a_flood(up, rounds)
    allowed = request + median(starts)
    return [
        Figure(f"{name} wait", "ms", value, "a request and a start", allowed, max_ratio=1)
        for name, value in (("median", median(waits)), ("longest", max(waits)))
    ]


def _beside_a_flood(up: Up, rounds: int) -> list[float]:
    done, waits = threading.Event(), []

    def flood() -> None:
        while not done.is_set():
            get(up.port, "/work", addressed("flood"))

    def holds_all() -> bool:
        return [i["tenant"] for i in up.instances("Serving")] == ["flood"] * _PLACES

    with ThreadPoolExecutor(_FLOODERS) as threads:
        floods = [threads.submit(flood) for _ in range(_FLOODERS)]
        try:
            for number in range(rounds):
                up.child.until("the flood filling the pool", holds_all)
                time.sleep(_WORK_SECONDS * (1 + number / rounds))  # At every point of a request.
                waits.append(_milliseconds(up, "/", f"newcomer-{number}"))
                up.ask("DELETE", "seats", f"newcomer-{number}")
        finally:
            done.set()
        for each in floods:
            each.result()
    return waits


def _vacate(up: Up) -> None:
    for instance in up.instances("Serving"):
        up.ask("DELETE", "seats", instance["tenant"])
    up.child.until(
        "an empty pool", lambda: not (up.instances("Serving") or up.instances("Draining"))
    )


def _milliseconds(up: Up, path: str, tenant: str) -> float:
    began = time.perf_counter()
    get(up.port, path, addressed(tenant))
    return (time.perf_counter() - began) * 1000
