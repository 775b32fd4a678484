import contextlib
from typing import NamedTuple

import pytest

from harness import pool
from harness.api_relay import Relay
from harness.backends import (
    create_in,
    on_kubernetes,
    resource,
    scratch_namespace,
    seen,
    write_kubeconfig,
)
from harness.kubelet import Kubelet
from hotseat.model.keys import Key
from hotseat.model.pools import Pool


class Controller(NamedTuple):
    store: object
    instances: object
    members: object
    pool: Key

    async def create(self, **spec):
        if self.pool not in self.store.watch(Pool):
            await self.store.write([resource(pool(namespace=self.pool.namespace, **spec))])
        return await create_in(self.store, self.instances, self.pool)

    async def warm(self):
        return await seen(self.instances, (await self.create()).key)


@pytest.fixture
def anyio_backend():
    return "asyncio", {"use_uvloop": True}


@pytest.fixture
def lab(api_lab):
    return api_lab


@pytest.fixture
def namespace(lab):
    with scratch_namespace(lab) as name:
        yield name


@pytest.fixture
def kubelet(lab, namespace):
    with Kubelet(lab, namespace) as kubelet:
        yield kubelet


@pytest.fixture
async def relay(lab, tmp_path):
    async with Relay(lab).running() as relay:
        relay.kubeconfig = write_kubeconfig(
            tmp_path / "relayed", relay.server, lab.ca, token=lab.token
        )
        yield relay


@pytest.fixture
async def connect(lab, namespace):
    """`await connect()` is one more controller's backend; `connect(relay.kubeconfig)` too."""
    async with contextlib.AsyncExitStack() as stack:

        async def connect(kubeconfig=lab.kubeconfig, **settings):
            parts = await stack.enter_async_context(
                on_kubernetes(kubeconfig, namespace, **settings)
            )
            return Controller(*parts, Key(namespace, "python"))

        yield connect
