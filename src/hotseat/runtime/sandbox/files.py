"""The calls on files. A path is any that a command could use, relative to the workspace."""

import asyncio
import contextlib
import errno
import os
import shutil
import stat
from collections.abc import Iterator

from hotseat.runtime.sandbox.calls import Call, Json, Refusal

_PIECE_BYTES = 256 * 1024
_BATCH_ENTRIES = 256
_KINDS = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}


async def read(call: Call) -> None:
    path = _path(call)
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)

    async def send() -> None:
        while piece := os.read(descriptor, _PIECE_BYTES):
            await call.write(piece)
            await asyncio.sleep(0)
        await call.write(b"", last=True)

    try:
        _require_file(path, os.fstat(descriptor))
        await call.begin(b"application/octet-stream")
        await call.while_wanted(send())
    finally:
        os.close(descriptor)


async def write(call: Call) -> None:
    """The file changes only once the whole body has arrived."""
    named = _path(call)
    if named.endswith("/"):
        raise IsADirectoryError(errno.EISDIR, "names a folder; add the file's name", named)
    path = os.path.realpath(named)
    mode = int(call.query["mode"], 8) & 0o777 if "mode" in call.query else None
    with contextlib.suppress(FileNotFoundError):
        _require_file(named, status := os.stat(path))
        mode = stat.S_IMODE(status.st_mode) if mode is None else mode
    draft = os.path.join(os.path.dirname(path), f".hotseat-{os.urandom(6).hex()}.partial")
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(draft, "xb") as file:
            if mode is not None:
                os.fchmod(file.fileno(), mode)
            while piece := await call.piece():
                file.write(piece)
        os.replace(draft, path)
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.unlink(draft)
        if isinstance(error, OSError):
            error.filename = named
        raise
    await call.answer(_entry(named, os.stat(path)))


async def remove(call: Call) -> None:
    path = _path(call)
    if not stat.S_ISDIR(os.lstat(path).st_mode):
        os.unlink(path)
    elif os.path.commonpath([real := os.path.realpath(path), os.getcwd()]) == real:
        raise Refusal("bad-request", f"{path} holds the workspace; delete the sandbox instead")
    elif call.flag("recursive"):
        await asyncio.to_thread(shutil.rmtree, path)
    else:
        os.rmdir(path)
    await call.answer({})


async def describe(call: Call) -> None:
    await call.answer(_entry(path := _path(call), os.stat(path)))


async def make_folder(call: Call) -> None:
    os.makedirs(_path(call), exist_ok=True)
    await call.answer({})


async def list_folder(call: Call) -> None:
    path = call.query.get("path", ".")
    os.scandir(path).close()

    async def send() -> None:
        batch = []
        try:
            for entry in _walk(path, recursive=call.flag("recursive")):
                batch.append(entry)
                if len(batch) == _BATCH_ENTRIES:
                    await call.tell(*batch)
                    await asyncio.sleep(0)
                    batch.clear()
        except OSError as error:
            refusal = Refusal.of(error)
            batch.append({"code": refusal.code, "detail": str(refusal)})
        await call.tell(*batch, last=True)

    await call.begin()
    await call.while_wanted(send())


def _walk(top: str, *, recursive: bool) -> Iterator[Json]:
    """A folder comes before what it holds, and links are not followed."""
    folders = [""]
    while folders:
        folder = folders.pop()
        with contextlib.suppress(FileNotFoundError), os.scandir(os.path.join(top, folder)) as found:
            for each in found:
                with contextlib.suppress(FileNotFoundError):
                    entry = _entry(os.path.join(folder, each.name), os.lstat(each))
                    if recursive and entry["kind"] == "folder":
                        folders.append(entry["path"])
                    yield entry


def _entry(path: str, status: os.stat_result) -> Json:
    return {
        "path": path,
        "kind": _KINDS.get(stat.S_IFMT(status.st_mode), "other"),
        "size": status.st_size,
        "mode": stat.S_IMODE(status.st_mode),
        "modified": status.st_mtime,
    }


def _path(call: Call) -> str:
    if not (path := call.query.get("path")):
        raise Refusal("bad-request", 'name a file with the parameter "path"')
    return path


def _require_file(path: str, status: os.stat_result) -> None:
    if not stat.S_ISREG(status.st_mode):
        what = "a folder" if stat.S_ISDIR(status.st_mode) else "not a regular file"
        raise Refusal("bad-request", f"{path} is {what}")
