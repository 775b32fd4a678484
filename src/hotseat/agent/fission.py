"""Assigning one of Fission's environment servers. The code's folder is its `/userfunc`."""

import asyncio
import contextlib
import json
import os
import shutil
from collections.abc import Awaitable, Callable
from pathlib import Path

from hotseat.model.errors import HotseatError, InstanceGone, StartFailed
from hotseat.model.functions import Code, Program
from hotseat.model.instances import Instance
from hotseat.model.mounts import files_among
from hotseat.wire.control import InstanceFolder

_MAX_ANSWER_BYTES = 2000
_ANSWER_SECONDS = 1


async def place(
    program: Program,
    env: dict[str, str],
    folder: InstanceFolder,
    fill: Callable[[Code, str], Awaitable[None]],
) -> None:
    """Put the package, secrets and config maps where the server looks. Raises StartFailed."""
    try:
        if program.code is not None:
            unpacked = Path(folder.code, ".unpacked")
            unpacked.mkdir()
            await fill(program.code, str(unpacked))
            await asyncio.to_thread(_shape, unpacked, program)
        for path, data in files_among(env).items():
            file = Path(folder.root + path)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(data)
    except (HotseatError, OSError) as error:
        raise StartFailed("its code and files cannot be put in place", str(error)) from None


async def specialize(instance: Instance, program: Program, userfunc: str) -> None:
    """`userfunc` is the code's folder as the server sees it. Raises StartFailed."""
    assert instance.claim is not None
    path, kind, body = "/specialize", "text/plain", b""
    if program.fission.version > 1:
        function = instance.claim.seat.function
        path, kind = "/v2/specialize", "application/json"
        order = {
            "filepath": f"{userfunc}/{_package_name(program)}",
            "functionName": program.handler or "",
            "url": "",
            "FunctionMetadata": {"name": function.name, "namespace": function.namespace},
            "envVersion": program.fission.version,
        }
        body = json.dumps(order).encode()
    try:
        reader, writer = await asyncio.open_connection(instance.host, instance.port)
    except OSError:
        raise InstanceGone("its instance had gone") from None
    with contextlib.closing(writer):
        writer.write(
            f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1:{instance.port}\r\nConnection: close\r\n"
            f"Content-Type: {kind}\r\nContent-Length: {len(body)}\r\n\r\n".encode()
            + body
        )
        try:
            status = (await reader.readuntil(b"\r\n\r\n"))[9:12]
        except (OSError, asyncio.IncompleteReadError, asyncio.LimitOverrunError):
            raise StartFailed("its server hung up while loading the code") from None
        if not status.startswith(b"2"):
            summary = f"its server answered {path} with {status.decode('ascii', 'replace')}"
            raise StartFailed(summary, await _explanation(reader))


async def _explanation(reader: asyncio.StreamReader) -> str:
    text = b""
    with contextlib.suppress(OSError):
        async with asyncio.timeout(_ANSWER_SECONDS):
            while more := await reader.read(_MAX_ANSWER_BYTES - len(text)):
                text += more
    return text.decode(errors="replace").strip()


def _package_name(program: Program) -> str:
    return "user" if program.fission.version == 1 else "deployarchive"


def _shape(unpacked: Path, program: Program) -> None:
    """A package of one file is that file. Any other is a folder, or else a zip."""
    package = unpacked.with_name(_package_name(program))
    entries = list(unpacked.iterdir())
    if len(entries) == 1 and entries[0].is_file() and not entries[0].is_symlink():
        entries[0].rename(package)
        unpacked.rmdir()
    elif program.fission.keep_archive:
        _zip(unpacked, package)
        shutil.rmtree(unpacked)
    else:
        os.chmod(unpacked, os.stat(unpacked.parent).st_mode)
        unpacked.rename(package)


def _zip(folder: Path, target: Path) -> None:
    import zipfile

    with zipfile.ZipFile(target, "x", strict_timestamps=False) as archive:
        # A reader that streams a jar looks for its manifest at the start.
        for path in sorted(folder.rglob("*"), key=lambda p: ("META-INF" not in p.parts, p)):
            if not path.is_symlink():
                archive.write(path, path.relative_to(folder))
