import pytest

import hotseat
from harness import function, pool, until
from harness.installation import RESTRICTED, Project
from harness.sdk_suite import *  # noqa: F403


@pytest.fixture(scope="module")
def client(installation):
    values = {"namespaceSelector": "hotseat=on"}
    if installation.values != values:
        installation.install(**values)
    installation.lab.create_namespace("sdk", RESTRICTED | {"hotseat": "on"})
    project = Project(installation, "sdk")
    sandbox = function("sandbox", pool="sandbox", idleTimeout="never")
    del sandbox["spec"]["code"]
    project.apply(pool("sandbox", runtime="sandbox", warm={"min": 1}), sandbox)
    api, router = (f"http://127.0.0.1:{p}" for p in (installation.api_port, installation.port))
    with hotseat.Client(api, installation.token, router=router, namespace="sdk") as client:
        yield client
    project.kubectl("delete", "functions,pools", "--all", "--wait=false")
    until(lambda: not project.pods(), 60)
