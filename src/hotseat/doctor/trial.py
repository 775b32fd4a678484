"""Starts one instance in a scratch state folder, and prints what went wrong.

Its argument is the pool's spec in JSON. It is a process of its own, so that it stops the instance
and removes the folder whatever becomes of the one that asked.
"""

import asyncio
import os
import sys
import tempfile
from pathlib import Path

from hotseat.backends.local.backend import open_backend
from hotseat.backends.local.state_folder import StateFolder
from hotseat.model.instances import Phase
from hotseat.model.keys import Key
from hotseat.model.pools import PoolSpec, PoolVersion
from hotseat.model.values import from_json, to_json

_START_SECONDS = 30


async def _try(spec: PoolSpec, folder: StateFolder) -> tuple[str, str]:
    """How it ended and what it printed; both empty if it turned warm."""
    async with open_backend(folder) as (_, instances):
        changed, cache = asyncio.Event(), instances.watch()
        cache.listen(lambda old, new: changed.set())
        version = PoolVersion(revision="trial", spec=spec)
        instance = await instances.create(Key("hotseat", "doctor"), version)
        try:
            async with asyncio.timeout(_START_SECONDS):
                while cache[instance.key].alive_in(Phase.STARTING):
                    changed.clear()
                    await changed.wait()
            ended = cache[instance.key].ended
        except TimeoutError:
            ended = f"did not start within {_START_SECONDS} s"
        output = await instances.last_output(instance) if ended else ""
        (hurry := asyncio.Event()).set()
        await instances.release_all(hurry)
        return ended or "", output


def main() -> None:
    spec = from_json(os.fsencode(sys.argv[1]), PoolSpec)
    with tempfile.TemporaryDirectory(prefix="hotseat-doctor-") as scratch:
        folder = StateFolder(Path(scratch))
        with folder.hold():
            result = asyncio.run(_try(spec, folder))
    sys.stdout.buffer.write(to_json(result))


if __name__ == "__main__":
    main()
