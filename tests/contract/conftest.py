"""Every test here runs against both backends, and against the simulation's API server."""

import asyncio
import contextlib
import os
import signal
from dataclasses import dataclass

import pytest

from harness import pool
from harness.backends import create_in, on_kubernetes, resource, scratch_namespace, seen
from harness.kubelet import Kubelet
from hotseat.backends.local.backend import open_backend
from hotseat.backends.local.state_folder import StateFolder
from hotseat.model.keys import Key
from simulation.contract import simulated_place


@dataclass
class Backend:
    """`kill(instance)` ends its server with SIGKILL."""

    namespace: str
    open: object
    kill: object
    stack: contextlib.AsyncExitStack

    async def restart(self):
        await self.stack.aclose()
        self.store, self.instances, *_ = await self.stack.enter_async_context(self.open())

    async def starting(self):
        key = Key(self.namespace, "pool")
        if not any(key == i.pool for i in self.instances.watch().values()):
            declared = pool("pool", self.namespace, runtime="exec", image="example/app:1")
            await self.store.write([resource(declared)])
        return await create_in(self.store, self.instances, key)

    async def warm(self):
        return await seen(self.instances, (await self.starting()).key)


@pytest.fixture
def anyio_backend():
    return "asyncio", {"use_uvloop": True}


@pytest.fixture(
    params=["local", "simulated", pytest.param("kubernetes", marks=pytest.mark.timeout(600))]
)
def place(request, tmp_path, monkeypatch):
    if request.param == "simulated":
        yield simulated_place(monkeypatch)
        return
    if request.param == "local":
        folder = StateFolder(tmp_path / "state")
        with folder.hold():
            yield "default", lambda: open_backend(folder), lambda i: os.kill(i.pid, signal.SIGKILL)
        return
    lab = request.getfixturevalue("api_lab")
    with scratch_namespace(lab) as name, Kubelet(lab, name) as kubelet:
        yield name, lambda: on_kubernetes(lab.kubeconfig, name), lambda i: kubelet.exit(i.key, 137)


@pytest.fixture
async def backend(place):
    async with contextlib.AsyncExitStack() as stack:
        backend = Backend(*place, stack)
        await backend.restart()
        yield backend
        await asyncio.gather(*map(backend.instances.release, [*backend.instances.watch().values()]))
