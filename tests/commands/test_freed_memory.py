"""A controller does not keep what it has freed."""

import platform
import subprocess
import sys

import pytest

# Blocks below glibc's threshold for mmap lie in the heap, where those that stay pin the others.
_SCRIPT = """
import asyncio, psutil
from hotseat.cli.machine import return_freed_memory

async def main():
    return_freed_memory(0.01)
    blocks = [b"x" * 100_000 for _ in range(500)]
    before = psutil.Process().memory_info().rss
    blocks = blocks[9::10]
    await asyncio.sleep(0.05)
    print(before - psutil.Process().memory_info().rss)

asyncio.run(main())
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc can be asked")
def test_holes_in_the_heap_go_back_to_the_system():
    assert int(subprocess.check_output([sys.executable, "-c", _SCRIPT])) > 30_000_000
