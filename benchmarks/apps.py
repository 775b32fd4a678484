"""Python applications, each served in two ways: from a pool, and by uvicorn alone."""

import contextlib
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks.calling import get_if_ok
from benchmarks.processes import HOST, free_port, running
from benchmarks.up import Up, hotseat_up

POLL_SECONDS = 0.002

BARE = """\
async def app(scope, receive, send):
    if scope["type"] == "http":
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": b"hello"})
"""
FASTAPI = """\
from fastapi import FastAPI

app = FastAPI()

@app.get("/")
async def hello(name: str = "world") -> dict[str, str]:
    return {"hello": name}
"""


@dataclass(frozen=True)
class App:
    name: str
    source: str
    preload: tuple[str, ...] = ()

    def under_hotseat(self, folder: Path, warm: int) -> contextlib.AbstractContextManager[Up]:
        pool = {"runtime": "python", "preload": self.preload, "warm": {"min": warm}}
        return hotseat_up(folder, pool, {"code": {"path": str(self._write(folder / "app"))}})

    def uvicorn_start_ms(self, folder: Path) -> float:
        """From spawning it to the end of its first 200."""
        code, port = self._write(folder / "alone"), free_port()
        command = [sys.executable, "-m", "uvicorn", "main:app", "--host", HOST, "--port", str(port)]
        spawned_at = time.perf_counter()
        with running("uvicorn", [*command, "--log-level", "warning"], code) as child:
            child.until("its first 200", lambda: get_if_ok(port, "/", {}), POLL_SECONDS)
            return (time.perf_counter() - spawned_at) * 1000

    def _write(self, code: Path) -> Path:
        if not code.exists():
            code.mkdir(parents=True)
            (code / "main.py").write_text(self.source)
        return code
