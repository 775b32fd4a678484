import pytest

from harness import function, pool
from harness.jails import jail_env


@pytest.fixture(scope="module")
def server(module_up):
    """With a sandbox's defaults, so under bubblewrap."""
    sandbox = function("sandbox", pool="sandbox", idleTimeout="never")
    del sandbox["spec"]["code"]
    return module_up(pool("sandbox", runtime="sandbox", warm={"min": 1}), sandbox, env=jail_env())
