import pytest

from harness.jails import jail_env
from harness.memory import BUILD_SECONDS, criu


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "criu_env" in item.fixturenames:
            item.add_marker(pytest.mark.timeout(BUILD_SECONDS))


@pytest.fixture(scope="session")
def criu_env():
    """What lets `hotseat up` find CRIU and bubblewrap."""
    return jail_env() | {"HOTSEAT_CRIU": criu()}
