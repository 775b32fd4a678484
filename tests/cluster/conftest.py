"""Every test here shares one installation, and has a namespace of its own."""

import secrets
from datetime import UTC, datetime

import pytest

from harness import APPS, function, pool, until
from harness.installation import RESTRICTED, SYSTEM, Installation, Project
from harness.skipper import key_pair

SERVED = {"hotseat": "on"}
VALUES = {
    "namespaceSelector": "hotseat=on",
    "skipper": {"enabled": True, "keySecret": {"name": "skipper", "key": "private"}},
}


@pytest.fixture(scope="session")
def installation(node_lab, tmp_path_factory):
    """With whatever values the last test left."""
    installation = Installation(node_lab, tmp_path_factory.mktemp("installation"))
    node_lab.kubectl("label", "--overwrite", "namespace/default", "hotseat=on")
    if node_lab.api("GET", f"/api/v1/namespaces/{SYSTEM}/secrets/skipper").status == 404:
        private, public = key_pair()
        secret = {
            "metadata": {"name": "skipper"},
            "stringData": {"private": private, "public": public},
        }
        node_lab.api("POST", f"/api/v1/namespaces/{SYSTEM}/secrets", secret)
    installation.install(**VALUES)
    return installation


@pytest.fixture
def hotseat(installation):
    """Serves the namespaces that have the label."""
    if installation.values != VALUES:
        installation.install(**VALUES)
    return installation


@pytest.fixture
def new_project(installation):
    """Afterwards, fails the test if a controller or router raised, or was refused by RBAC."""
    began = datetime.now(UTC).isoformat(timespec="seconds")
    made = []

    def make(labels=SERVED, namespace=None):
        if namespace is None:
            namespace = f"test-{secrets.token_hex(3)}"
            installation.lab.create_namespace(namespace, RESTRICTED | labels)
        made.append(Project(installation, namespace))
        return made[-1]

    yield make
    logs = installation.logs(began)
    for pod, log in logs.items():
        print(f"--- {pod}\n{log}")
    for project in made:
        print(project.kubectl("get", "pods,pools,functions", "-o", "wide"))
        project.kubectl("delete", "groups,functions,pools", "--all", "--wait=false")
        until(lambda project=project: not project.pods(), 60)
    for log in logs.values():
        assert "-packages/hotseat/" not in log
        assert "system:serviceaccount:" not in log


@pytest.fixture
def project(hotseat, new_project):
    """Its namespace is made while the controllers run."""
    return new_project()


@pytest.fixture
def declared(installation):
    """`declared(runtime)` is a pool and its function. No pod is made before a request asks."""

    def declare(runtime="python", warm=0, pool_spec=None, **spec):
        pool_spec = {"runtime": runtime, "warm": {"min": warm}, **(pool_spec or {})}
        server = APPS / "plain_server"
        if runtime != "python":
            pool_spec["image"] = installation.image
            spec["code"] = {"path": str(server)}
        if runtime == "exec":
            spec["command"] = ["python", "server.py"]
        if runtime == "http":
            pool_spec["command"] = ["python", "-c", (server / "server.py").read_text()]
        return pool(**pool_spec), function(**spec)

    return declare
