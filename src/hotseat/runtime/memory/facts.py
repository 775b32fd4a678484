"""What must be the same where memory is restored as where it was saved."""

import os
import sys
import zlib

import hotseat

_CHANGES = {
    "cpu": "the CPU class",
    "kernel": "the kernel",
    "interpreter": "the interpreter",
    "hotseat": "Hotseat's release",
    "image": "the pool's image",
    "pool": "the pool's revision",
    "code": "the function's revision",
}


def of_machine() -> dict[str, str]:
    system = os.uname()
    return {
        "cpu": f"{system.machine}-{zlib.crc32(_cpu_features()):08x}",
        "kernel": system.release,
        "interpreter": " ".join(sys.version.split()),
        "hotseat": hotseat.__version__,
    }


def difference(saved: dict[str, str], present: dict[str, str]) -> str | None:
    for name, what in _CHANGES.items():
        if saved.get(name) != present.get(name):
            return f"{what} was {saved.get(name) or 'none'} and is {present.get(name) or 'none'}"
    return None


def _cpu_features() -> bytes:
    """Libraries choose their instructions by these once, as they are loaded."""
    with open("/proc/cpuinfo", "rb") as file:
        for line in file:
            name, _, value = line.partition(b":")
            if name.strip().lower() in (b"flags", b"features"):
                return b" ".join(sorted(value.split()))
    return b""
