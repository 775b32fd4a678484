"""Hibernating and waking a seat through a registry, beside `tar | zstd` and a plain transfer."""

import asyncio
import hashlib
import http.client
import os
import random
import shutil
import subprocess
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from pathlib import Path
from statistics import median
from urllib.parse import quote, urlsplit

import uvloop

from benchmarks.calling import addressed, get
from benchmarks.errors import CannotMeasure
from benchmarks.figures import MIB, Figure, Run
from benchmarks.up import Up, hotseat_up
from hotseat.snapshots.stores.protocol import Blobs, Layer
from hotseat.snapshots.stores.registry import RegistryStore
from hotseat.snapshots.workspace import Saved, save

_MAX_BYTES = 1024 * MIB
_LARGE_FILES = 4
_LARGE_FILE_BYTES = 25_000_000
_SMALL_FILES = 20_000
_EDIT_BYTES = 3000
_PEER = "tar, zstd"
_APP = """\
import shutil, urllib.parse

def app(environ, start_response):
    if source := urllib.parse.unquote(environ["QUERY_STRING"]):
        shutil.copytree(source, "data")
    start_response("200 OK", [])
    return []
"""


def measure(run: Run) -> list[Figure]:
    from harness.registry import Registry

    if not (shutil.which("tar") and shutil.which("zstd")):
        raise CannotMeasure("tar and zstd must be on PATH")
    function = {"code": {"inline": _APP}, "state": "workspace"}
    with Registry(run.folder) as registry:
        (config := run.folder / "config.json").write_text("{}")
        more = ["--registry", registry.url, "--registry-config", str(config)]
        with hotseat_up(run.folder, {}, function, more=more) as up:
            return uvloop.run(_measure(run, up, registry.url))


async def _measure(run: Run, up: Up, url: str) -> list[Figure]:
    store = RegistryStore.at(url)
    figures: list[Figure] = []
    try:
        store.expect(await store.create_marker())
        for name, fill, max_ratio in (("100 MB", _large, 1.25), ("20,000 files", _small, 2)):
            (source := run.folder / name).mkdir()
            fill(source)
            times_ms = defaultdict(list)
            for turn in range(2 if run.quick else 5):
                label = f"bench-{len(figures)}-{turn}"
                seat = _Seat(up, source, label)
                plain = _Plain(source, run.folder / f"plain-{label}", url)
                sides: list[_Seat | _Plain] = [plain, seat] if turn % 2 else [seat, plain]
                for side in sides:
                    for step, work in (("hibernate", side.save), ("wake", side.restore)):
                        _await_rest(up)
                        times_ms[step, side is seat].append(await _time_ms(work))
            for step in ("hibernate", "wake"):
                value, peer = median(times_ms[step, True]), median(times_ms[step, False])
                figures.append(Figure(f"{name}: {step}", "ms", value, _PEER, peer, max_ratio))
            ours = _Saves(source, run.folder / label, store.repository(label))
            await ours.save()
            figures.append(Figure(f"{name}: save, unchanged", "ms", await _time_ms(ours.save)))
            for edit, replaced in (("overwrite", _EDIT_BYTES), ("insertion", 0)):
                if fill is _large:
                    share = await _share_sent(ours, source / "0", replaced)
                    figures.append(
                        Figure(f"{name}: sent after a 3 KB {edit}", "%", share, max_value=3)
                    )
    finally:
        await store.close()
    return figures


def _await_rest(up: Up) -> None:
    """A saved workspace is removed afterwards, which would slow whatever is timed next."""
    up.await_warm(2)
    up.child.until("a clean folder", lambda: not any(up.folder.glob(".hotseat/workspaces/*")))
    os.sync()


async def _time_ms(step: Callable[[], Awaitable[object]]) -> float:
    start = time.perf_counter()
    await step()
    return (time.perf_counter() - start) * 1000


async def _share_sent(ours: "_Saves", file: Path, replaced_bytes: int) -> float:
    data = file.read_bytes()
    at = random.randrange(len(data) - _EDIT_BYTES)
    file.write_bytes(data[:at] + random.randbytes(_EDIT_BYTES) + data[at + replaced_bytes :])
    saved = await ours.save()
    return 100 * saved.sent_bytes / sum(layer.size for layer in saved.layers)


def _text(size: int) -> bytes:
    """Compresses to about half."""
    return random.randbytes(size // 2).hex().encode()


def _large(folder: Path) -> None:
    for number in range(_LARGE_FILES):
        make = _text if number % 2 else random.randbytes
        (folder / str(number)).write_bytes(make(_LARGE_FILE_BYTES))


def _small(folder: Path) -> None:
    for number in range(_SMALL_FILES):
        (parent := folder / f"package-{number // 100}").mkdir(exist_ok=True)
        (parent / f"module-{number}.py").write_bytes(_text(random.randrange(200, 8000)))


class _Seat:
    """From the command to its confirmation, and from the next request to its response."""

    def __init__(self, up: Up, source: Path, tenant: str) -> None:
        self._up, self._tenant = up, tenant
        up.await_warm(2)
        get(up.port, f"/?{quote(str(source))}", addressed(tenant))

    async def save(self) -> None:
        self._up.ask("POST", "seats/hibernate", self._tenant)

    async def restore(self) -> None:
        start = get(self._up.port, "/", addressed(self._tenant)).headers["X-Hotseat-Start"]
        if start != "woken":
            raise CannotMeasure(f'X-Hotseat-Start was "{start}", not "woken"')


class _Saves:
    """One folder, saved again and again."""

    def __init__(self, source: Path, folder: Path, blobs: Blobs) -> None:
        self._source, self._folder, self._blobs = source, folder, blobs
        self._layers: tuple[Layer, ...] = ()
        folder.mkdir()

    async def save(self) -> Saved:
        saved = await save(
            self._source,
            self._blobs,
            previous=self._layers,
            scratch=self._folder / "saving",
            max_bytes=_MAX_BYTES,
        )
        self._layers = saved.layers
        return saved


class _Plain:
    """One blob: packed, hashed and pushed; then pulled, checked and unpacked."""

    def __init__(self, source: Path, folder: Path, url: str) -> None:
        self._source, self._folder = source, folder
        self._blobs = f"/v2/{folder.name}/blobs"
        self._connection = http.client.HTTPConnection(urlsplit(url).netloc, blocksize=MIB)
        self._digest = ""
        (folder / "restored").mkdir(parents=True)

    async def save(self) -> None:
        await asyncio.to_thread(self._save)

    async def restore(self) -> None:
        await asyncio.to_thread(self._restore)

    def _save(self) -> None:
        self._shell('tar -cC "$0" . | zstd -q1 -o pushed')
        with (self._folder / "pushed").open("rb") as file:
            self._digest = hashlib.file_digest(file, "sha256").hexdigest()
            file.seek(0)
            self._connection.request("POST", f"{self._blobs}/uploads/")
            with self._answer(202) as response:
                place = f"{response.headers['Location']}&digest=sha256:{self._digest}"
            length = {"Content-Length": str(os.fstat(file.fileno()).st_size)}
            self._connection.request("PUT", place, file, length)
            self._answer(201).close()

    def _restore(self) -> None:
        self._connection.request("GET", f"{self._blobs}/sha256:{self._digest}")
        digest = hashlib.sha256()
        with self._answer(200) as response, (self._folder / "pulled").open("wb") as file:
            while data := response.read(MIB):
                digest.update(data)
                file.write(data)
        self._connection.close()
        if digest.hexdigest() != self._digest:
            raise CannotMeasure("the registry sent another blob")
        self._shell("zstd -qdc pulled | tar -x --no-same-owner -C restored")

    def _answer(self, status: int) -> http.client.HTTPResponse:
        response = self._connection.getresponse()
        if response.status != status:
            raise CannotMeasure(f"the registry answered {response.status}: {response.read(500)!r}")
        return response

    def _shell(self, script: str) -> None:
        command = ["sh", "-ec", script, str(self._source)]
        if subprocess.run(command, cwd=self._folder, timeout=300).returncode:
            raise CannotMeasure(f"{script} failed")
