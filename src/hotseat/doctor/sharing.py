"""One examination at a time, however many ask."""

import asyncio
import importlib
from collections.abc import Awaitable, Callable

from hotseat.model.checks import Check

Examine = Callable[[], Awaitable[list[Check]]]


def shared(module: str, examine: Examine) -> Examine:
    """Those who ask meanwhile get the same answer, and it cleans up even if they all leave.

    `module` is loaded first, off the loop: a server that is never asked does not carry it.
    """
    running: asyncio.Task[list[Check]] | None = None

    async def run() -> list[Check]:
        await asyncio.to_thread(importlib.import_module, module)
        return await examine()

    async def join() -> list[Check]:
        nonlocal running
        if running is None or running.done():
            running = asyncio.create_task(run())
        return await asyncio.shield(running)

    return join
