import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import APPS, function, pool, until
from harness.jails import jail_env
from harness.server import Up

SERVER = [
    *("env", "LISTEN=127.0.0.1:$(PORT)", "USERFUNC=$(HOTSEAT_CODE)"),
    *(sys.executable, str(APPS / "fission_server" / "server.py")),
]
HELLO = {"inline": "def main(): return 'hello'"}
COUNTER = """
import os
def main():
    with open(os.environ["HOTSEAT_WORKSPACE"] + "/calls", "a") as file:
        file.write("x")
        return file.tell()
"""
READER = """
import os, pathlib
def read():
    return pathlib.Path(os.environ["HOTSEAT_CODE"], "../secrets/default/shop/KEY").read_text()
"""
SLOW = """
import time
running = []
def main():
    running.append(1)
    time.sleep(0.05)
    seen = len(running)
    running.pop()
    return seen
"""
ROUTES = [
    {"path": "/users/{name}/files/{file:.+\\.txt}", "stripPrefix": True, "methods": ["GET"]},
    {"path": "/of/{tenant}", "stripPrefix": True},
    {"prefix": "/api", "stripPrefix": True},
]


def fission(name, code=HELLO, **spec):
    return function(name, **{"pool": "env", "code": code, **spec})


@pytest.fixture(scope="module")
def up(tmp_path_factory):
    up = Up(tmp_path_factory.mktemp("fission"), jail_env())
    up.write("shop/reader.py", READER)
    up.write("shop/other.txt", "")
    up.write("shop.env", "KEY=s3cret\n")
    secret = {"file": "shop.env", "mountPath": "/secrets/default/shop"}
    up.declare(
        pool("env", runtime="fission", command=SERVER, warm={"min": 1}),
        pool("env", "team", runtime="fission", command=SERVER, warm={"min": 0}),
        pool("skipper", runtime="skipper", command=SERVER, warm={"min": 0}),
        pool(warm={"min": 0}),
        function(),
        function("skipped", pool="skipper", code=None),
        fission("hello"),
        fission("hello", namespace="team"),
        fission("old", fission={"version": 1}),
        fission("shop", {"path": "shop"}, handler="reader.read", envFrom=[secret]),
        fission("routed", routes=ROUTES),
        fission("broken", handler="main.missing"),
        fission("counter", {"inline": COUNTER}, state="workspace"),
        fission("limited", {"inline": SLOW}, concurrency=1, scale={"max": 1}),
    )
    try:
        yield up.start()
    finally:
        up.close()


def test_each_tenant_has_one_server_that_is_specialized_once(up):
    answers = [up.call("/", "a", function="hello") for _ in range(10)]

    assert {answer.json["result"] for answer in answers} == {"hello"}
    assert len({answer.instance for answer in answers}) == 1
    assert up.call("/", "b", function="hello").instance != answers[0].instance
    (order,) = answers[-1].json["orders"]
    assert (order["at"], order["envVersion"]) == ("/v2/specialize", 2)
    assert order["filepath"].endswith("/deployarchive")
    assert order["FunctionMetadata"] == {"name": "hello", "namespace": "default"}


def test_version_1_gets_one_file_and_an_empty_call(up):
    answer = up.call(function="old").json

    assert (answer["result"], answer["orders"][0]["at"]) == ("hello", "/specialize")


def test_the_handler_is_the_entry_point_and_a_secret_is_a_file(up):
    assert up.call(function="shop").json["result"] == "s3cret"


def test_under_bubblewrap_the_folders_have_fissions_names(up):
    command = [sys.executable, "-c", (APPS / "fission_server" / "server.py").read_text()]
    command = ["env", "LISTEN=0.0.0.0:$(PORT)", *command]
    code = {"inline": "def main(): return open('/secrets/own/KEY').read()"}
    secret = {"file": str(up.folder / "shop.env"), "mountPath": "/secrets/own"}
    up.apply(
        pool("jail", runtime="fission", isolation="bubblewrap", command=command, warm={"min": 0}),
        fission("jailed", code, pool="jail", envFrom=[secret]),
    )

    answer = up.call(function="jailed").json

    assert answer["result"] == "s3cret"
    assert answer["orders"][0]["filepath"] == "/userfunc/deployarchive"


def test_a_kept_archive_is_one_zip(up, tmp_path):
    copy = tmp_path / "copy.zip"
    script = f"""
import http.server, os
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        os.rename(os.environ["HOTSEAT_CODE"] + "/deployarchive", {str(copy)!r})
        self.send_error(500)
http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""
    command = [sys.executable, "-c", script]
    code = {"path": str(up.folder / "shop")}
    up.apply(
        pool("jvm", runtime="fission", command=command, warm={"min": 0}),
        fission("kept", code, pool="jvm", fission={"keepArchive": True}),
    )

    up.call(function="kept")

    with zipfile.ZipFile(copy) as archive:
        assert archive.namelist() == ["other.txt", "reader.py"]


def test_a_server_that_refuses_its_code_says_why(up):
    answer = up.call(function="broken")

    assert (answer.status, answer.error) == (502, "start-failed")
    assert "/v2/specialize with 500" in answer.json["detail"]
    until(lambda: "missing" in up.ready("functions", "broken")["message"])


def test_a_workspace_outlives_hibernation(up):
    assert up.call("/", "a", function="counter").json["result"] == 1
    up.cli("hibernate", "counter", "--tenant", "a")

    answer = up.call("/", "a", function="counter")

    assert (answer.json["result"], answer.start) == (2, "woken")


def test_a_limit_is_exact(up):
    with ThreadPoolExecutor(6) as threads:
        answers = list(threads.map(lambda _: up.call(function="limited"), range(6)))

    assert [answer.json["result"] for answer in answers] == [1] * 6


@pytest.mark.parametrize(
    ("path", "namespace", "seen"),
    [
        ("/fission-function/hello", "default", "/"),
        ("/fission-function/hello/a/b?c", "default", "/a/b?c"),
        ("/fission-function/default/hello?c", "default", "/?c"),
        ("/fission-function/team/hello/a", "team", "/a"),
    ],
)
def test_a_function_is_called_by_fissions_path(up, path, namespace, seen):
    answer = up.call(path, function=None).json

    assert answer["path"] == seen
    assert dict(answer["headers"])["x-fission-function-namespace"] == namespace


@pytest.mark.parametrize("name", ["app", "routed", "hello.x", "nothing"])
def test_fissions_path_reaches_only_its_direct_functions(up, name):
    assert up.call(f"/fission-function/{name}", function=None).error == "unknown-function"


def test_fissions_headers_are_the_routers_and_never_the_callers(up):
    target = "/users/j%C3%B6/files/a/b.txt?x=1"
    forged = {"X-Fission-Params-Role": "admin", "x_fission_function_name": "other"}
    metadata = up.api("GET", "/api/v1/functions/default/routed").json["metadata"]

    answer = up.call(target, function=None, headers=forged).json

    assert answer["path"] == "/?x=1"
    assert answer["headers"] == [
        ["x-fission-full-url", target],
        ["x-fission-function-name", "routed"],
        ["x-fission-function-namespace", "default"],
        ["x-fission-function-resourceversion", str(metadata["generation"])],
        ["x-fission-function-uid", metadata["uid"]],
        ["x-fission-params-file", "a/b.txt"],
        ["x-fission-params-name", "jö".encode().decode("latin-1")],
    ]


def test_an_exact_path_takes_nothing_else_and_may_name_the_tenant(up):
    assert up.call("/users/a/files/b.txt/c", function=None).status == 404
    assert up.call("/users/a%0D%0AX:%201/files/b.txt", function=None).status == 404
    assert up.call("/users/a/files/b.txt", function=None, method="POST").status == 405
    assert up.call("/of/acme", function=None).status == 200
    assert up.items("seats", function="routed", tenant="acme")


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("hello", "/specialize"),
        ("hello", "/V2//%73pecialize/"),
        ("hello", "http://example.com/a/../v2/specialize"),
        (None, "/fn/hello/v2/specialize"),
        (None, "/fission-function/hello/specialize?a"),
        (None, "/api/v2/specialize"),
        ("skipped", "/__skipper/assign"),
        (None, "http://example.com/fn/skipped//%5F_Skipper/assign"),
    ],
)
def test_no_way_of_addressing_reaches_a_control_path(up, name, target):
    answer = up.call(target, function=name, method="POST")

    assert (answer.status, answer.error) == (403, "forbidden")


def test_another_runtime_may_use_those_paths(up):
    assert up.call("/specialize").error is None


def test_an_instance_stays_guarded_when_its_pool_changes_runtime(up):
    up.apply_now(pool("turning", runtime="fission", command=SERVER, warm={"min": 0}))
    up.apply_now(fission("turning", pool="turning"))
    until(lambda: up.call(function="turning").status == 200)

    # It never turns warm, so the old instance goes on serving.
    up.apply_now(pool("turning", runtime="http", command=["sleep", "600"], warm={"min": 0}))
    until(lambda: not up.call(function="turning").json["headers"])

    assert up.call("/specialize", function="turning", method="POST").error == "forbidden"


def test_a_waiting_request_is_refused_when_its_pool_becomes_fissions(up):
    up.apply_now(pool("late", runtime="http", command=["sleep", "600"], warm={"min": 0}))
    up.apply_now(fission("late", pool="late"))
    until(lambda: up.call("/", "\t", function="late").error == "bad-tenant")

    with up.begin("/specialize", function="late") as connection:
        until(lambda: any(seat["queued"] for seat in up.items("seats", function="late")))
        up.apply_now(pool("late", runtime="fission", command=SERVER, warm={"min": 0}))

        assert connection.recv(4096).startswith(b"HTTP/1.1 403")
