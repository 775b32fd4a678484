import pytest

from harness.registry import Registry
from harness.registry_relay import Reply, relay
from hotseat.snapshots import registry as client, registry_transport
from hotseat.snapshots.registry_transport import ATTEMPTS, RegistryError
from hotseat.wire.agent_calls import RegistryAccess

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend(monkeypatch):
    monkeypatch.setattr(registry_transport, "_FIRST_PAUSE_SECONDS", 0.001)
    monkeypatch.setattr(registry_transport, "_AWAY_PAUSE_SECONDS", 0.001)
    return "asyncio"


def hang_up(call):
    raise ConnectionAbortedError


@pytest.mark.parametrize("absence", [hang_up, lambda call: Reply(502), lambda call: Reply(503)])
async def test_a_call_waits_for_a_registry_that_restarts(tmp_path, absence):
    def fault(call):
        return absence(call) if len(front.calls) <= 5 * ATTEMPTS else None

    with Registry(tmp_path) as real, relay(real.port, fault) as front:
        front.handle_error = lambda *_: None
        access = RegistryAccess(host=front.host, plain_http=True)
        async with client.Registry(access, restart_seconds=60) as oci:
            assert not await oci.tags("a")


async def test_in_a_longer_outage_only_the_first_calls_wait():
    with relay(fault=lambda call: Reply(503)) as front:
        access = RegistryAccess(host=front.host, plain_http=True)
        async with client.Registry(access, restart_seconds=0.2) as oci:
            for _ in range(2):
                front.calls.clear()
                with pytest.raises(RegistryError):
                    await oci.tags("a")
    assert len(front.calls) == ATTEMPTS
