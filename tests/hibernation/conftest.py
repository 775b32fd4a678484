import pytest

from harness.registry import Registry
from harness.registry_relay import relay
from harness.sleepers import Faults


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    """A real one behind a relay. `arguments` make `up` use it, and `faults` are the relay's."""
    faults = Faults()
    with Registry(tmp_path_factory.mktemp("registry")) as real, relay(real.port, faults) as relayed:
        relayed.handle_error = lambda *_: None
        real.faults, real.arguments = faults, ["--registry", f"http://{relayed.host}/hotseat"]
        real.env = {"DOCKER_CONFIG": str(real.folder)}
        yield real


@pytest.fixture
def faults(registry):
    yield registry.faults
    registry.faults.clear()
