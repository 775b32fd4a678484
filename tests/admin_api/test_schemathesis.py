"""With SCHEMATHESIS_EXAMPLES set, that many random requests for each operation."""

import os

import pytest
import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings, strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from harness import function, group, hibernation, pool
from hotseat.api.server import ALL_OPERATIONS

schemathesis.serializer.alias("application/x-tar", "application/octet-stream")

EXAMPLES = int(os.environ.get("SCHEMATHESIS_EXAMPLES", "0"))
CHECKS = [
    not_a_server_error,
    status_code_conformance,
    content_type_conformance,
    response_schema_conformance,
]
CODE = {"inline": "def app(environ, start):\n    start('200 OK', [])\n    return []\n"}
RESOURCES = (
    pool("app", warm={"min": 1}),
    function(pool="app", code=CODE, state="workspace", auth="token", idleTimeout="1s"),
    hibernation("app", tenant="held"),
    group("app", suspend=True),
)
# Generated names alone would get no further than a 404.
REAL = {"namespace": "default", "name": "app", "function": "app", "tenant": "acme"}


@pytest.fixture(scope="module")
def server(module_up):
    server = module_up(*RESOURCES, arguments=["--no-watch"])
    for verb in ("wake", "hibernate"):
        assert server.api("POST", f"/api/v1/seats/{verb}?function=app&tenant=acme").status == 200
    return server


@pytest.fixture(scope="module")
def schema(server):
    return schemathesis.openapi.from_dict(server.api("GET", "/api/v1/openapi.json").json)


@pytest.fixture(scope="module")
def session(server):
    with requests.Session() as session:
        session.trust_env = False
        yield session


def test_the_document_is_valid_openapi(schema):
    schema.validate()


@pytest.mark.parametrize(
    ("method", "path"),
    # What is deleted is missing from then on, so pools go last.
    sorted(
        ((o.method, o.path) for o in ALL_OPERATIONS),
        key=lambda each: (each[0] == "DELETE", "{name}" in each[1], "/pools/" in each[1]),
    ),
)
def test_no_request_gets_a_5xx_or_an_answer_that_is_not_described(
    server, schema, session, method, path
):
    operation = schema[path][method]
    takes_input = any(operation.definition.raw.get(key) for key in ("parameters", "requestBody"))
    cases = operation.as_strategy()
    if list(operation.query):
        cases |= operation.as_strategy(generation_mode=schemathesis.GenerationMode.NEGATIVE)

    @settings(
        max_examples=(EXAMPLES or 8) if takes_input else 1,
        derandomize=not EXAMPLES,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(cases, st.sets(st.sampled_from(sorted(REAL)), max_size=1))
    def check(case, generated):
        for values in (case.path_parameters, case.query):
            for name in (values or {}).keys() & REAL.keys() - generated:
                values[name] = REAL[name]
        if case.query and str(case.query.get("follow")).lower() not in ("none", "false"):
            case.query["follow"] = "forever"  # A true one would never end.
        case.call_and_validate(
            base_url=f"http://127.0.0.1:{server.api_port}",
            session=session,
            headers={"Authorization": f"Bearer {server.token}"},
            checks=CHECKS,
            timeout=60,
        )

    check()
