"""Throughput under `concurrency: 1`, beside what the slots allow."""

import contextlib
import http.client
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from benchmarks.calling import addressed, connect, get
from benchmarks.errors import CannotMeasure
from benchmarks.figures import Figure, Run
from benchmarks.up import Up, hotseat_up

_WORK_SECONDS = 0.02
_CALLERS_PER_ROUTER = 3
_MIN_RATIO = 0.9
_SHAPES = ((3, 3), (4, 1), (4, 2))  # routers and instances

# Each answer says how long its work took, since a sleep runs over.
_APP = f"""\
import asyncio, os, time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

async def app(scope, receive, send):
    if scope["type"] == "http":
        began = time.perf_counter()
        await asyncio.sleep({_WORK_SECONDS})
        body = b"%.6f" % (time.perf_counter() - began)
        headers = [(b"content-length", b"%d" % len(body))]
        await send({{"type": "http.response.start", "status": 200, "headers": headers}})
        await send({{"type": "http.response.body", "body": body}})

class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        began = time.perf_counter()
        time.sleep({_WORK_SECONDS})
        body = b"%.6f" % (time.perf_counter() - began)
        head = b"HTTP/1.1 200 OK\\r\\nContent-Length: %d\\r\\n\\r\\n" % len(body)
        self.wfile.write(head + body)

if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""


def measure(run: Run) -> list[Figure]:
    return [
        _measure(run, runtime, routers, instances)
        for runtime in ("python", "exec")
        for routers, instances in _SHAPES
    ]


def _measure(run: Run, runtime: str, routers: int, instances: int) -> Figure:
    folder = run.folder / f"{runtime}-{routers}-{instances}"
    seconds = 2 if run.quick else 6
    with _serving(folder, runtime, routers, instances) as up, contextlib.ExitStack() as stack:
        callers = list(_connect_evenly(up, stack))
        end = time.perf_counter() + seconds
        with ThreadPoolExecutor(len(callers)) as threads:
            work = [
                w for its in threads.map(_call_until, callers, [end] * len(callers)) for w in its
            ]
    if not work:
        raise CannotMeasure("no request was answered in time")
    name = f"{runtime}, routers: {routers}, instances: {instances}"
    allowed = instances * len(work) / sum(work)
    return Figure(name, "/s", len(work) / seconds, "the slots", allowed, min_ratio=_MIN_RATIO)


@contextlib.contextmanager
def _serving(folder: Path, runtime: str, routers: int, instances: int) -> Iterator[Up]:
    folder.mkdir()
    function = {
        "code": {"inline": _APP},
        "concurrency": 1,
        "scale": {"min": instances, "max": instances},
        **({"command": [sys.executable, "main.py"]} if runtime == "exec" else {}),
    }
    pool = {"runtime": runtime, "warm": {"min": instances}}
    with hotseat_up(folder, pool, function, workers=routers) as up:
        up.await_warm(instances)
        get(up.port, "/", addressed("acme"))
        up.child.until(f"{instances} instances", lambda: len(up.instances("Serving")) >= instances)
        yield up


def _connect_evenly(up: Up, stack: contextlib.ExitStack) -> Iterator[http.client.HTTPConnection]:
    """Routers share a socket, and whichever is awake accepts."""
    routers = up.routers
    for router in routers:
        with contextlib.ExitStack() as resuming:
            for other in routers:
                if other != router:
                    _suspend(up, other, resuming)
            for _ in range(_CALLERS_PER_ROUTER):
                connection = stack.enter_context(connect(up.port))
                connection.request("GET", "/healthz")
                connection.getresponse().read()
                yield connection


def _suspend(up: Up, router: psutil.Process, resuming: contextlib.ExitStack) -> None:
    router.suspend()
    resuming.callback(router.resume)
    up.child.until("a router's pause", lambda: router.status() == psutil.STATUS_STOPPED)


def _call_until(connection: http.client.HTTPConnection, end: float) -> list[float]:
    """The seconds of work in each answer that came in time."""
    work: list[float] = []
    while True:
        connection.request("GET", "/", headers=addressed("acme"))
        response = connection.getresponse()
        body = response.read()
        if response.status != 200:
            raise CannotMeasure(f"a request was answered {response.status}: {body[:500]!r}")
        if time.perf_counter() > end:
            return work
        work.append(float(body))
