import json
import os
import re
import socket
import subprocess

import pytest

from harness import function, pool, until
from harness.server import HOTSEAT, send
from hotseat.cli.greeting import greeting
from hotseat.model.functions import Function
from hotseat.model.values import from_plain

FREE_PORTS = ("--port", "0", "--api-port", "0")
ADDRESSED = {
    "direct": {},
    "required": {"tenants": {"required": True, "pattern": "[0-9]+"}},
    "host": {"routes": [{"host": "{tenant}.example.test", "prefix": "/api", "stripPrefix": True}]},
    "prefix": {"routes": [{"prefix": "/t/{tenant}"}]},
    "fixed": {"routes": [{"prefix": "/fixed", "tenant": "it's mine"}]},
    "post": {"routes": [{"prefix": "/hook[1]", "methods": ["POST"]}]},
    "second-route": {
        "routes": [{"host": "{tenant}.b.test", "methods": ["PUT"]}, {"prefix": "/second"}],
        "tenants": {"pattern": "[A-Z]+"},
    },
}


def run_curl(text):
    line = re.search(r"^ +(curl .*)$", text, re.MULTILINE)[1]
    env = {"PATH": os.environ["PATH"]}
    return json.loads(subprocess.check_output(f"{line} -fsS", shell=True, env=env, timeout=30))


@pytest.fixture(scope="module")
def server(module_up):
    return module_up(pool(), *(function(name, **spec) for name, spec in ADDRESSED.items()))


def test_init_writes_a_project_whose_printed_curl_line_works(up):
    project = up(start=False)
    project.cli("init")
    project.start()
    until(lambda: "curl" in project.output)

    assert run_curl(project.output)["tenant"] == "acme"


def test_init_overwrites_nothing(up):
    project = up(files={"my shop/app/main.py": "mine"}, start=False)

    assert "nothing was written" in project.cli("init", "my shop", status=1).stderr
    assert (project.folder / "my shop/app/main.py").read_text() == "mine"
    assert not (project.folder / "my shop/hotseat.yaml").exists()
    assert "cd 'a b/c' && hotseat up" in project.cli("init", "a b/c").stdout


@pytest.mark.parametrize("name", ADDRESSED)
def test_the_curl_line_works_however_a_function_is_addressed(server, name):
    resource = from_plain(server.api("GET", f"/api/v1/functions/default/{name}").json, Function)

    answer = run_curl(greeting(f"http://127.0.0.1:{server.port}", "", [resource]))

    assert answer["env"]["HOTSEAT_FUNCTION"] == name


def test_a_function_that_admits_no_example_tenant_still_starts_and_says_what_to_replace(up):
    routes = [{"host": "{tenant}.example.test"}]
    server = up(pool(), function(routes=routes, tenants={"pattern": "shop-[0-9]{4}"}))

    until(lambda: "Host: your-tenant.example.test" in server.output)
    assert server.call(function=None, headers={"Host": "shop-0001.example.test"}).status == 200


def test_variables_set_options_and_an_option_wins(up, server):
    env = {
        "HOTSEAT_PORT": str(server.port),  # Taken, so it would fail.
        "HOTSEAT_STATE_DIR": "elsewhere",
        "HOTSEAT_WORKERS": "2",
        "HOTSEAT_TRUSTED_PROXIES": "10.0.0.0/8,127.0.0.1",
    }
    project = up(pool(), function(), env=env, start=False)
    project.state = project.folder / "elsewhere"
    project.start()

    answer = project.call(headers={"X-Forwarded-Proto": "https"})

    assert ["x-forwarded-proto", "https"] in answer.json["headers"]
    assert len(project.routers()) == 2
    assert "app" in project.cli("get", "functions").stdout
    assert not (project.folder / ".hotseat").exists()


@pytest.mark.parametrize("flag", ["--port", "--api-port"])
def test_a_taken_port_is_named_with_the_option_that_changes_it(up, server, flag):
    project = up(pool(), function(), start=False)

    refused = project.cli("up", *FREE_PORTS, flag, str(server.port), status=1)

    assert f"127.0.0.1:{server.port}" in refused.stderr
    assert f"with {flag}\n" in refused.stderr


def test_a_second_up_on_one_state_folder_leaves_the_first_alone(server):
    assert "hotseat down" in server.cli("up", *FREE_PORTS, status=1).stderr
    assert "direct" in server.cli("get", "functions").stdout


@pytest.mark.parametrize(
    ("resources", "arguments", "said"),
    [
        ([pool(), function(idelTimeout="1s")], [], 'did you mean "idleTimeout"'),
        ([pool(), function(code={"path": "./nowhere"})], [], "spec.code.path"),
        ([], ["nowhere.yaml"], "no such file"),
        ([], ["-"], "hotseat apply -f -"),
        ([], ["--shutdown-timeout", "soon"], "90s"),
        ([], ["--trusted-proxies", "everyone"], "10.0.0.0/8"),
    ],
)
def test_invalid_input_exits_2_and_starts_nothing(up, resources, arguments, said):
    project = up(*resources, start=False)

    assert said in project.cli("up", *FREE_PORTS, *arguments, status=2).stderr
    assert not project.state.exists()


def announced_port(project, key):
    file = project.state / "server.json"
    until(file.exists)
    return int(json.loads(file.read_text())[key].rpartition(":")[2])


def serves_and_stops(project):
    api_port = announced_port(project, "api")
    until(lambda: send(api_port, "GET", "/readyz", {}).status == 200)
    assert send(announced_port(project, "router"), "GET", "/fn/app/", {}).status == 200
    assert project.stop() == 0


def test_output_that_nobody_reads_does_not_block_it(up, spawn):
    project = up(pool(), function(), start=False)
    project.write("up.log", "")
    unread, full = socket.socketpair()
    with unread, full:
        full.setblocking(False)
        with pytest.raises(BlockingIOError):  # noqa: PT012
            while True:
                full.send(b"x" * 4096)
        full.setblocking(True)
        project.process = spawn(project, "up", *FREE_PORTS, stdout=full, stderr=full)

        serves_and_stops(project)


def test_it_serves_with_its_standard_streams_closed(up):
    project = up(pool(), function(), start=False)
    project.write("up.log", "")
    command = ["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh", *HOTSEAT, "up", *FREE_PORTS]
    project.process = subprocess.Popen(command, cwd=project.folder, env=project.env)

    serves_and_stops(project)
