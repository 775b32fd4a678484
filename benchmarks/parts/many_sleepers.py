"""10,000 sleeping seats in the state folder's store, beside ten times as many."""

import contextlib
import json
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks import tenfold
from benchmarks.calling import FUNCTION, addressed, get, get_if_ok
from benchmarks.errors import CannotMeasure
from benchmarks.figures import Figure, Run
from benchmarks.tenfold import MAX_COST, Sizes, in_turn, rss_mib
from benchmarks.up import Up, hotseat_up
from hotseat.model.keys import DEFAULT_NAMESPACE, Key, SeatKey

_WARM = 2
_PAGE = 100
_APP = """\
import os

async def app(scope, receive, send):
    if scope["type"] == "http":
        if scope["path"] == "/fill":
            with open("data", "w") as data:
                data.write("kept")
        os.stat("data")
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body"})
"""


def measure(run: Run) -> list[Figure]:
    sizes = Sizes(200 if run.quick else 10_000, "sleepers")
    folders = [_filled(run.folder / str(count), count) for count in sizes.both]
    start_ups = in_turn(folders, 1 if run.quick else 5, _start_up_ms)
    with _up(folders[0]) as small, _up(folders[1]) as large:
        sides = small, large
        for up in sides:
            up.await_warm(_WARM)
        wakes = in_turn(sides, 5 if run.quick else 30, _wake)
        pages = in_turn([_pages_ms(up) for up in sides], 5 if run.quick else 30, _next)
        memory = [rss_mib(up.controller, up.router) for up in sides]
    return [
        *tenfold.start_figures(sizes, "a wake", wakes),
        sizes.figure(f"a page of {_PAGE}", "ms", map(median, pages), MAX_COST),
        sizes.figure("up to being ready", "ms", map(median, start_ups), MAX_COST),
        sizes.figure("memory of controller and router", "MiB", memory, MAX_COST),
    ]


def _up(folder: Path) -> contextlib.AbstractContextManager[Up]:
    function = {"code": {"inline": _APP}, "state": "workspace"}
    return hotseat_up(folder, {"warm": {"min": _WARM}}, function)


def _filled(folder: Path, count: int) -> Path:
    from harness.crowd import add_sleepers

    folder.mkdir()
    with _up(folder) as up:
        up.await_warm(_WARM)
        get(up.port, "/fill", addressed("model"))
        tag = json.loads(up.ask("POST", "seats/hibernate", "model"))["tag"]
    model = SeatKey(Key(DEFAULT_NAMESPACE, FUNCTION), "model")
    tenants = (f"tenant-{number}" for number in range(count))
    add_sleepers(folder / ".hotseat/snapshots", model, tag, tenants, whole=True)
    return folder


def _start_up_ms(folder: Path, _: int) -> float:
    with _up(folder) as up:
        up.child.until("being ready", lambda: get_if_ok(up.api_port, "/readyz", {}))
        return (time.perf_counter() - up.spawned_at) * 1000


def _wake(up: Up, number: int) -> tenfold.Start | None:
    return tenfold.start(up.port, addressed(f"tenant-{number}"), up.controller, "woken")


def _pages_ms(up: Up) -> Iterator[float]:
    """Follows the cursor, and begins again after the last page."""
    cursor = None
    while True:
        began = time.perf_counter()
        page = up.read(f"seats?limit={_PAGE}" + (f"&cursor={cursor}" if cursor else ""))
        elapsed = time.perf_counter() - began
        if "partial" in page:
            raise CannotMeasure(page["partial"])
        if cursor := page.get("cursor"):
            if len(page["items"]) != _PAGE:
                raise CannotMeasure(f"a page of {_PAGE} had {len(page['items'])} seats")
            yield elapsed * 1000


def _next(pages: Iterator[float], _: int) -> float:
    return next(pages)
