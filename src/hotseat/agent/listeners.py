"""The sockets that listen in this network namespace, which a pod's containers share."""

import contextlib
import ipaddress
import sys
from collections.abc import Iterator
from typing import NamedTuple

_LISTENING = "0A"


class Listener(NamedTuple):
    """No two sockets have the same `inode`, even at one address."""

    inode: int
    on_loopback: bool


def listeners(port: int) -> Iterator[Listener]:
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        with contextlib.suppress(OSError), open(table) as rows:
            for fields in map(str.split, rows):
                if fields[3] == _LISTENING and fields[1].endswith(f":{port:04X}"):
                    yield Listener(int(fields[9]), _is_loopback(fields[1].partition(":")[0]))


def _is_loopback(digits: str) -> bool:
    words = (int(digits[at : at + 8], 16) for at in range(0, len(digits), 8))
    address = ipaddress.ip_address(b"".join(word.to_bytes(4, sys.byteorder) for word in words))
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback
