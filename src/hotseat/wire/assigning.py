"""The asking side of an instance's control socket, and of its port."""

import asyncio
import contextlib

from hotseat.wire import control
from hotseat.wire.control import Answer, Assignment, InstanceFolder

_FIRST_PROBE_SECONDS = 0.002
_LAST_PROBE_SECONDS = 0.1
_PROBE_TIMEOUT_SECONDS = 5


async def ask(folder: InstanceFolder, assignment: Assignment | None) -> Answer | None:
    """The instance's answer; None if it closed without one. Raises OSError if it is not there."""
    with folder.control_socket() as path:
        reader, writer = await asyncio.open_unix_connection(path)
    with contextlib.closing(writer):
        writer.write(control.encode(assignment))
        line = await reader.readline()
    answer: Answer | None = control.decode(line) if line else None
    return answer


async def until_ready(host: str, port: int, path: str | None) -> None:
    """Return once a server accepts connections or, given a path, answers it below 400.

    A foreign server announces nothing, so this is the one place that has to poll.
    """
    pause = _FIRST_PROBE_SECONDS
    while not await is_ready(host, port, path):
        await asyncio.sleep(pause)
        pause = min(pause * 1.15, _LAST_PROBE_SECONDS)


async def is_ready(host: str, port: int, path: str | None) -> bool:
    try:
        async with asyncio.timeout(_PROBE_TIMEOUT_SECONDS):
            reader, writer = await asyncio.open_connection(host, port)
            with contextlib.closing(writer):
                if path is None:
                    return True
                request = f"GET {path} HTTP/1.1\r\nHost: {host}:{port}\r\nConnection: close\r\n\r\n"
                writer.write(request.encode())
                status_line = await reader.readexactly(len("HTTP/1.1 200"))
    except (OSError, asyncio.IncompleteReadError):
        return False
    return status_line.startswith(b"HTTP/1.") and status_line[9:10] in (b"2", b"3")
