import hashlib
import io
import json
import tarfile

import pytest

from harness import function, group, hibernation, pool
from hotseat.api.server import ALL_OPERATIONS
from hotseat.api.sleep_operations import SLEEP_OPERATIONS

TYPES = {
    "object": dict,
    "array": list,
    "string": str,
    "integer": int,
    "number": float,
    "boolean": bool,
    "null": type(None),
}
CODE = b"app = None\n"


@pytest.fixture(scope="module")
def document(server):
    return server.api("GET", "/api/v1/openapi.json").json


def differences(value, schema, document, place=""):
    """Stricter than JSON Schema: a field that the document does not name is a difference."""
    if "$ref" in schema:
        schema = document["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
    if "anyOf" in schema:
        tries = [differences(value, option, document, place) for option in schema["anyOf"]]
        return min(tries, key=len)
    if schema.get("type") == "number" and type(value) is int:
        return []
    if "type" in schema and type(value) is not TYPES[schema["type"]]:
        return [f"{place}: {value!r} is no {schema['type']}"]
    if value not in schema.get("enum", [value]):
        return [f"{place}: {value!r} is not listed"]
    found = [
        f"{place}.{name} is missing" for name in schema.get("required", ()) if name not in value
    ]
    if "items" in schema:
        for item in value:
            found += differences(item, schema["items"], document, f"{place}[]")
    if "properties" in schema:
        for name, item in value.items():
            described = schema["properties"].get(name, {"enum": []})
            found += differences(item, described, document, f"{place}.{name}")
    return found


def test_it_describes_every_route_and_which_are_open(document):
    described = {
        (method.upper(), path): operation.get("security") == []
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
    }

    assert described == {(o.method, o.path): o.open for o in ALL_OPERATIONS}


def test_every_operation_answers_as_described(server, document):
    manifest = json.dumps(
        [
            pool("spare", warm={"min": 0}),
            function("spare"),
            hibernation("spare", function="spare"),
            function("guarded", auth="token"),
            group("spare", function="spare", suspend=True),
        ]
    )
    names = {"namespace": "default", "name": "spare", "sha256": hashlib.sha256(CODE).hexdigest()}
    values = {"function": "app", "tenant": "acme", "to": "copy"}
    server.api("POST", "/api/v1/apply", manifest)
    operations = [(m.upper(), p, o) for p, ms in document["paths"].items() for m, o in ms.items()]
    stateful = {(o.method, o.path) for o in SLEEP_OPERATIONS}
    operations = [each for each in operations if each[:2] not in stateful]
    operations.sort(key=lambda each: ["PUT", "POST", "GET", "DELETE"].index(each[0]))

    for method, path, operation in operations:
        required = [p["name"] for p in operation["parameters"] if p.get("required")]
        given = values | ({"function": "guarded"} if path.endswith("/tokens") else {})
        query = "&".join(f"{name}={given[name]}" for name in required if name in given)
        body = {"PUT": CODE, "POST": manifest}[method] if "requestBody" in operation else None
        answer = server.api(method, f"{path.format(**names)}?{query}", body)

        assert answer.status == 200, (method, path, answer)
        content_type = answer.headers.get_content_type()
        schema = operation["responses"]["200"]["content"][content_type]["schema"]
        if "json" in content_type:
            assert answer.body
            for line in answer.body.splitlines():
                assert differences(json.loads(line), schema, document, path) == []


def test_every_operation_on_a_stateful_seat_answers_as_described(server, document):
    with tarfile.open(fileobj=(tar := io.BytesIO()), mode="w") as archive:
        archive.addfile(tarfile.TarInfo("empty"))
    server.apply(function("kept", state="workspace"))
    seat, called = "function=kept&tenant=a", set()

    def call(method, path, query, body=None):
        called.add((method, path := f"/api/v1/{path}"))
        answer = server.api(method, f"{path}?{query}", body)
        assert answer.status == 200, answer
        content = document["paths"][path][method.lower()]["responses"]["200"]["content"]
        if schema := content[answer.headers.get_content_type()]["schema"]:
            assert differences(answer.json, schema, document, path) == []
        return answer

    call("POST", "snapshots/import", seat, tar.getvalue())
    call("POST", "seats/fork", f"{seat}&to=b")
    call("POST", "seats/wake", f"{seat}&for=1m")
    tag = call("POST", "seats/hibernate", seat).json["tag"]
    call("POST", "snapshots/restore", f"{seat}&tag={tag}")
    assert call("GET", "snapshots", seat).json["items"]
    assert call("GET", "snapshots/export", seat).body.startswith(b"empty")
    assert server.api("DELETE", "/api/v1/snapshots?function=kept").error == "conflict"
    server.api("DELETE", "/api/v1/functions/default/kept")
    assert call("DELETE", "snapshots", "function=kept").json == {"seats": 2, "cursor": None}
    assert called == {(o.method, o.path) for o in SLEEP_OPERATIONS}


def test_a_page_and_a_problem_are_as_described(server, document):
    responses = document["paths"]["/api/v1/pools"]["get"]["responses"]

    for limit, response in ((1, "200"), (0, "default")):
        answer = server.api("GET", f"/api/v1/pools?limit={limit}")
        schema = responses[response]["content"][answer.headers.get_content_type()]["schema"]
        assert differences(answer.json, schema, document) == []
