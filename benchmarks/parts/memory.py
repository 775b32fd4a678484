"""Waking a seat with its memory, beside decompressing the same app's images and `criu restore`."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from unittest.mock import patch

from benchmarks.calling import addressed, get
from benchmarks.errors import CannotMeasure
from benchmarks.figures import Figure, Run
from benchmarks.up import Up, hotseat_up
from harness.jails import jail_env

_PROJECT = Path(__file__).parents[2]
_MAX_RATIO = 1.5
_BARE_SECONDS = 300
# Half of each page is random, so that it compresses to about half.
_APP = """\
import os

heap = []

async def app(scope, receive, send):
    if scope["type"] == "http":
        for _ in range(int(scope["path"][1:] or 0)):
            heap.append(b"".join(os.urandom(2000) + bytes(2000) for _ in range(250)))
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": b"%d" % len(heap)})
"""


def measure(run: Run) -> list[Figure]:
    built = subprocess.run([_PROJECT / "lab/criu.sh"], capture_output=True, text=True)
    if built.returncode:
        raise CannotMeasure(f"CRIU cannot be built: {built.stderr[-1000:]}")
    criu = built.stdout.strip()
    path = os.pathsep.join((os.path.dirname(criu), jail_env()["PATH"]))
    pool = {"isolation": "bubblewrap", "memorySnapshots": True, "warm": {"min": 1}}
    function = {"code": {"inline": _APP}, "state": "memory"}
    rounds, figures = 2 if run.quick else 9, []
    with patch.dict(os.environ, PATH=path), hotseat_up(run.folder, pool, function) as up:
        for megabytes in (50,) if run.quick else (50, 500):
            wakes = _wakes_ms(up, megabytes, rounds)
            bare = _bare_ms(run.folder / f"bare-{megabytes}", criu, megabytes, rounds)
            name, peer = f"{megabytes} MB: median", "zstd and criu restore"
            figures.append(Figure(name, "ms", median(wakes), peer, median(bare), _MAX_RATIO))
    return figures


def _wakes_ms(up: Up, megabytes: int, rounds: int) -> list[float]:
    tenant, wakes = f"tenant-{megabytes}", []
    up.await_warm(1)
    get(up.port, f"/{megabytes}", addressed(tenant))
    for _ in range(rounds):
        up.ask("POST", "seats/hibernate", tenant)
        up.await_warm(1)
        began = time.perf_counter()
        answer = get(up.port, "/", addressed(tenant))
        wakes.append((time.perf_counter() - began) * 1000)
        if int(answer.body) != megabytes:
            raise CannotMeasure("the seat woke without its memory")
    up.ask("DELETE", "seats", tenant)
    up.await_warm(1)
    return wakes


def _bare_ms(folder: Path, criu: str, megabytes: int, rounds: int) -> list[float]:
    folder.mkdir()
    (folder / "main.py").write_text(_APP)
    command = ["bwrap", "--unshare-all", "--die-with-parent", "--uid", "0", "--gid", "0"]
    command += ["--cap-drop", "ALL"]
    for capability in ("CHECKPOINT_RESTORE", "SETPCAP", "SYS_PTRACE"):
        command += ["--cap-add", f"CAP_{capability}"]
    command += ["--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev"]
    command += ["--bind", str(folder), str(folder), "--chdir", str(folder)]
    command += [sys.executable, "-m", "benchmarks.bare_criu", criu, f"/{megabytes}", str(rounds)]
    env = {"PATH": os.environ["PATH"], "PYTHONPATH": str(_PROJECT)}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=_BARE_SECONDS)
    shutil.rmtree(folder)
    if done.returncode:
        raise CannotMeasure(f"bare CRIU failed: {done.stderr[-1000:]}")
    return [float(line) for line in done.stdout.split()]
