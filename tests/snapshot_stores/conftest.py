import asyncio
import inspect

import pytest

from harness.registry import Registry
from harness.snapshot_stores import FolderPlace, Place, RegistryPlace
from hotseat.snapshots import registry_transport, timeline


@pytest.fixture(scope="session")
def shared_registry(tmp_path_factory):
    with Registry(tmp_path_factory.mktemp("snapshots")) as registry:
        yield registry


@pytest.fixture
def folder(tmp_path):
    return FolderPlace(tmp_path / "state/snapshots")


@pytest.fixture
def remote(shared_registry):
    return RegistryPlace(shared_registry)


@pytest.fixture(params=["folder", "remote"])
def place(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(registry_transport, "_FIRST_PAUSE_SECONDS", 0.001)
    monkeypatch.setattr(timeline, "_PAUSES_SECONDS", (0, 0, 0))


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    test = pyfuncitem.obj
    if not inspect.iscoroutinefunction(test):
        return None
    arguments = {name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters}

    async def run():
        try:
            await test(**arguments)
        finally:
            for argument in arguments.values():
                if isinstance(argument, Place):
                    await argument.close()

    asyncio.run(run())
    return True
