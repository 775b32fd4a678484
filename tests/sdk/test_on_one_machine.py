import pytest

import hotseat
from harness.sdk_suite import *  # noqa: F403


@pytest.fixture(scope="module")
def client(server):
    with hotseat.Client(token=server.token, state_dir=server.state, namespace="default") as client:
        yield client
        assert "/src/hotseat/" not in server.cli("logs", "sandbox").stdout
