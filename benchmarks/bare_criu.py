"""Decompresses and restores an app under plain uvicorn, and prints each time in milliseconds.

It runs inside bubblewrap, in the app's folder. Arguments: CRIU, the path that fills the app's
memory, and the number of rounds.
"""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import zstandard

from benchmarks.calling import get, get_if_ok
from hotseat.runtime.memory import criu, tree

_PORT = 8080
_START_SECONDS = 60
_IMAGES, _PACKED = Path("images"), Path("packed")


def main(program: str, fill: str, rounds: str) -> None:
    def run(action: str, *options: str) -> None:
        command = [program, action, *criu.OPTIONS, f"--images-dir={_IMAGES}", *options]
        subprocess.run(command, env={"XDG_RUNTIME_DIR": "/dev/shm"}, check=True, stdout=2)

    tree.adopt_orphans()
    pid = _start()
    get(_PORT, fill, {})
    _IMAGES.mkdir()
    _PACKED.mkdir()
    run("dump", f"--tree={pid}")
    for image in _IMAGES.iterdir():
        with image.open("rb") as plain, (_PACKED / image.name).open("wb") as packed:
            zstandard.ZstdCompressor(level=1).copy_stream(plain, packed)
    for _ in range(int(rounds)):
        tree.end_descendants()
        shutil.rmtree(_IMAGES)
        _IMAGES.mkdir()
        began = time.perf_counter()
        for image in _PACKED.iterdir():
            with image.open("rb") as source, (_IMAGES / image.name).open("wb") as target:
                zstandard.ZstdDecompressor().copy_stream(source, target)
        run("restore", "--restore-detached")
        print((time.perf_counter() - began) * 1000)
        get(_PORT, "/", {})


def _start() -> int:
    if not (pid := tree.fork_apart(())):
        tree.renounce()
        tree.let_go((1, 2))
        options = ["--port", str(_PORT), "--loop", "asyncio", "--lifespan", "off"]
        os.execv(sys.executable, [sys.executable, "-m", "uvicorn", "main:app", *options])
    deadline = time.monotonic() + _START_SECONDS
    while not get_if_ok(_PORT, "/", {}):
        if time.monotonic() > deadline:
            sys.exit("uvicorn did not start")
        time.sleep(0.05)
    return pid


if __name__ == "__main__":
    main(*sys.argv[1:])
