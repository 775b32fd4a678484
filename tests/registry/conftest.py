import asyncio
import inspect

import pytest

from harness.registry import Registry


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with Registry(tmp_path_factory.mktemp("open")) as registry:
        yield registry


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    with Registry(
        tmp_path_factory.mktemp("private"), auth=True, tls=True, delete=False
    ) as registry:
        yield registry


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    test = pyfuncitem.obj
    if not inspect.iscoroutinefunction(test):
        return None
    asyncio.run(
        test(**{name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters})
    )
    return True
