import contextlib
import secrets

import pytest
from msgspec.structs import replace

from harness import pool
from harness.artifacts import closing
from harness.backends import claim_for, create_in, resource, seen
from harness.keeping import TALLY, TERMS
from harness.pods import program
from harness.registry import Registry
from hotseat.agent.assignment import Agent
from hotseat.agent.code_store import CodeStore
from hotseat.backends.local.backend import open_backend
from hotseat.backends.local.keeper import LocalKeeper
from hotseat.backends.local.state_folder import StateFolder
from hotseat.model.instances import Phase
from hotseat.model.keys import Key
from hotseat.snapshots.vault import RegistrySite, Vault


class Machine:
    """The parts of `up` below its controller, with one seat."""

    seat = claim_for("default").seat

    def __init__(self, folder, site):
        self.folder, self.site = folder, site
        self.stack = contextlib.AsyncExitStack()

    async def restart(self):
        await self.stack.aclose()
        enter = self.stack.enter_async_context
        self.store, self.instances = await enter(open_backend(self.folder))
        self.vault = await enter(closing(Vault(self.store, self.site)))
        self.keeper = LocalKeeper(self.instances, self.vault)
        code = await enter(closing(CodeStore(self.folder.code)))
        self.agent = Agent(code, self.instances.folder_of)
        self.history = await self.vault.history(self.seat)

    async def claimed(self, epoch):
        starting = await create_in(self.store, self.instances, Key("default", "python"))
        warm = await seen(self.instances, starting.key)
        return await self.instances.claim(warm, replace(claim_for("default"), epoch=epoch))

    async def wake(self, epoch, terms=TERMS, **env):
        instance = await self.claimed(epoch)
        self.restored = await self.keeper.restore(instance, terms)
        code = {"inline": (TALLY / "main.py").read_text()}
        await self.agent.assign(instance, program(code=code), env)
        return await self.instances.advance(instance, Phase.SERVING)

    async def release(self):
        for instance in list(self.instances.watch().values()):
            await self.instances.release(instance)

    async def hibernate(self, epoch, terms=TERMS):
        await self.release()
        return await self.keeper.conclude(self.seat, epoch, terms)

    @contextlib.contextmanager
    def store_away(self):
        away = self.site.rename(self.site.with_name("away"))
        yield
        away.rename(self.site)


@pytest.fixture
def anyio_backend():
    return "asyncio", {"use_uvloop": True}


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with Registry(tmp_path_factory.mktemp("registry"), auth=True) as registry:
        yield registry


@pytest.fixture
def registry_site(registry):
    return RegistrySite(f"{registry.url}/{secrets.token_hex(4)}", registry.docker_config)


@pytest.fixture
async def machine(request, tmp_path):
    """With the folder store, unless it is parametrized with "registry"."""
    folder = StateFolder(tmp_path / "state")
    remote = getattr(request, "param", None) == "registry"
    with folder.hold():
        machine = Machine(
            folder, request.getfixturevalue("registry_site") if remote else folder.snapshots
        )
        await machine.restart()
        await machine.store.write([resource(pool())])
        async with machine.stack:
            yield machine
            await machine.release()
