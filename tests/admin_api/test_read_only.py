import json
import stat

import pytest

from harness import function, group, hibernation, pool, until
from harness.server import send
from hotseat.api.dashboard_files import FOLDER
from hotseat.api.server import ALL_OPERATIONS

SECRET = "s3cret"
OPEN = {"/healthz", "/readyz", "/metrics"}
KINDS = "pools", "functions", "groups", "hibernations"
# A new operation fails the walk until someone has decided that it belongs here, or does not.
READABLE = {
    *("server", "openapi.json", "seats", "instances", "events", "logs", "snapshots", "keys"),
    *("overview", "findings", "controllers", "routers", "pool-loads", "activity", "history"),
    *("code/{sha256}", *KINDS, *(f"{kind}/{{namespace}}/{{name}}" for kind in KINDS)),
}
METHODS = "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"
CODE = f"def app(environ, start):  # {SECRET}\n    start('200 OK', [])\n    return []\n"


@pytest.fixture(scope="module")
def server(module_up):
    """Each kind has one named `app`, and every place for a secret has one."""
    template = {"spec": {"containers": [{"name": "app", "args": [SECRET]}]}}
    app = function(pool="app", code={"inline": CODE}, env={"KEY": SECRET}, state="workspace")
    app["metadata"]["annotations"] = {"last-applied": SECRET}
    url = f"http://127.0.0.1:1/app.zip?signature={SECRET}"
    server = module_up(
        pool("app", env={"KEY": SECRET}, podTemplate=template, warm={"min": 1}),
        app,
        function("fetched", pool="app", code={"url": url, "sha256": "0" * 64}),
        hibernation("app", tenant="held"),
        group("app", suspend=True),
    )
    assert server.call(tenant="acme").status == 200
    until(lambda: server.items("pools")[0]["status"]["lastGood"])
    server.reader = (server.state / "read-only-token").read_text().strip()
    return server


def ask(server, method, path, token=None):
    target = path.format(namespace="default", name="app", sha256="0" * 64)
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return send(server.api_port, method, f"{target}?function=app&tenant=acme", headers)


def declared(server):
    return [(r["metadata"], r["spec"]) for kind in KINDS for r in server.items(kind)]


def test_every_route_is_walked_without_a_token_and_with_the_read_only_one(server):
    served = {(o.method, o.path) for o in ALL_OPERATIONS}
    served |= {("HEAD", path) for method, path in served if method == "GET"}
    specs, seat = [spec for _, spec in declared(server)], server.items("seats", tenant="acme")

    for path in {path for _, path in served}:
        for method in METHODS:
            stranger, reader = ask(server, method, path), ask(server, method, path, server.reader)

            if (method, path) not in served:
                expected = 405 if path in OPEN else 401, 405
            elif path in OPEN:
                expected = 200, 200
            elif method in ("GET", "HEAD") and path.removeprefix("/api/v1/") in READABLE:
                expected = 401, 404 if "/code/" in path else 200
            else:
                expected = 401, 403
            assert (stranger.status, reader.status) == expected, (method, path)
            assert SECRET.encode() not in stranger.body + reader.body, path

    assert [spec for _, spec in declared(server)] == specs
    assert server.items("seats", tenant="acme")[0]["instances"] == seat[0]["instances"]


def test_the_dashboards_files_are_all_else_that_is_open(server):
    files = [path for path in FOLDER.rglob("*") if path.suffix in (".js", ".css", ".svg")]
    paths = {f"/dashboard/{file.relative_to(FOLDER)}": file for file in files}

    for path, file in (paths | {"/": FOLDER / "index.html"}).items():
        assert ask(server, "GET", path).body == file.read_bytes()
        assert ask(server, "POST", path).status == 401
    for path in ("/dashboard/", "/dashboard/../server.py", "/healthz/../api/v1/pools", "/api/v1"):
        assert ask(server, "GET", path).status == 401


def test_only_values_are_hidden_and_only_from_the_read_only_token(server):
    path = "/api/v1/functions/default/app"
    whole, shown = (ask(server, "GET", path, token).json for token in (server.token, server.reader))

    assert shown["spec"]["env"] == {"KEY": "<hidden>"}
    assert shown["spec"]["state"] == "workspace"
    assert json.dumps(whole).count(SECRET) == 5


def test_the_server_says_which_token_asks_and_a_command_says_why_it_is_refused(server):
    tokens = server.token, server.reader

    assert [ask(server, "GET", "/api/v1/server", t).json["readOnly"] for t in tokens] == [
        False,
        True,
    ]
    refused = server.cli("restart", "pool", "app", env={"HOTSEAT_TOKEN": server.reader}, status=1)
    assert "read-only" in refused.stderr
    assert stat.S_IMODE((server.state / "read-only-token").stat().st_mode) == 0o600


def test_the_admin_token_cannot_be_the_read_only_one_too(up):
    env = {"HOTSEAT_TOKEN": "same", "HOTSEAT_READ_ONLY_TOKEN": "same"}

    refused = up(start=False).cli("up", "--port", "0", "--api-port", "0", env=env, status=2)

    assert "one of its own" in refused.stderr
