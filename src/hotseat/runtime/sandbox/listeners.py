"""Connecting to a port only if one of the tenant's processes listens on it."""

import asyncio
import contextlib
import os
import socket
import sys
from collections.abc import Iterator
from typing import NamedTuple

from hotseat.runtime.sandbox import children
from hotseat.runtime.sandbox.calls import Refusal

_TABLES = {"/proc/net/tcp": socket.AF_INET, "/proc/net/tcp6": socket.AF_INET6}
_LISTENING = "0A"
_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_CONNECT_SECONDS = 10


class _Listener(NamedTuple):
    host: str
    descriptor: str
    socket: str


_known: dict[int, _Listener] = {}


async def connect(port: int) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    if host := _host_of(port):
        with contextlib.suppress(OSError):
            async with asyncio.timeout(_CONNECT_SECONDS):
                return await asyncio.open_connection(host, port)
    raise Refusal("port-closed", f"no process of this sandbox listens on port {port}; start one")


def _host_of(port: int) -> str | None:
    if sys.platform != "linux":
        return "localhost"
    known = _known.pop(port, None)
    if known is None or _target(known.descriptor) != known.socket:
        known = _find(port)
    if known:
        _known[port] = known
    return known.host if known else None


def _find(port: int) -> _Listener | None:
    hosts = dict(_listening(port))
    for pid in children.descendants() if hosts else ():
        with contextlib.suppress(OSError):
            for number in os.listdir(f"/proc/{pid}/fd"):
                if (target := _target(descriptor := f"/proc/{pid}/fd/{number}")) in hosts:
                    return _Listener(hosts[target], descriptor, target)
    return None


def _listening(port: int) -> Iterator[tuple[str, str]]:
    """Each socket as a descriptor's link spells it, and the address that reaches it."""
    for table, family in _TABLES.items():
        with contextlib.suppress(FileNotFoundError), open(table) as rows:
            for row in map(str.split, rows):
                if row[3] == _LISTENING and row[1].endswith(f":{port:04X}"):
                    words = [int(row[1][at : at + 8], 16) for at in range(0, len(row[1]) - 5, 8)]
                    packed = b"".join(word.to_bytes(4, sys.byteorder) for word in words)
                    host = socket.inet_ntop(family, packed)
                    yield f"socket:[{row[9]}]", _LOOPBACK.get(host, host)


def _target(link: str) -> str:
    try:
        return os.readlink(link)
    except OSError:
        return ""
