import json

import pytest

from harness import function, pool, until
from harness.collector import PROMPTLY, Collector


@pytest.fixture(scope="module")
def collector():
    with Collector() as collector:
        yield collector


@pytest.fixture(scope="module")
def marks(tmp_path_factory):
    """A tenant's start waits while `hold` has a file of its name, and fails if `fail` has."""
    folder = tmp_path_factory.mktemp("marks")
    for name in ("hold", "fail"):
        (folder / name).mkdir()
    return folder


@pytest.fixture(scope="module")
def resources(marks):
    env = {"HOLD_START": str(marks / "hold"), "FAIL_START": str(marks / "fail")}
    return [
        pool(),
        function(env=env),
        function("kept", state="workspace"),
        function("once", oneshot=True),
        function("guarded", auth="token"),
        function("narrow", concurrency=1, scale={"max": 1}),
        function("hasty", env=env, queue={"timeout": "100ms"}),
    ]


@pytest.fixture(scope="module")
def observed(module_up, collector, resources):
    """With all of it on. `logged(**fields)` waits for a line."""
    server = module_up(
        *resources,
        arguments=["--otlp-endpoint", collector.url, "--access-log", "--log-format", "json"],
        env={
            **PROMPTLY,
            "OTEL_RESOURCE_ATTRIBUTES": "deployment.environment.name=test",
            "OTEL_EXPORTER_OTLP_HEADERS": "x-key=sesame,misspelt secret",
        },
    )

    def lines():
        whole = server.output.rpartition("\n")[0].split("\n")
        return [json.loads(line) for line in whole if line.startswith("{")]

    def logged(**fields):
        return until(lambda: [line for line in lines() if fields.items() <= line.items()])[0]

    server.logged = logged
    return server
