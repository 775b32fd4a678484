"""`runtime: http` and `runtime: exec`."""

import shutil
import sys
from pathlib import Path

import psutil
import pytest

from harness import APPS, alive, function, pool, until
from hotseat.wire.commands import expand

NODE = APPS / "node_server"
FILE_SERVER = [sys.executable, "-m", "http.server", "--bind", "127.0.0.1", "$(PORT)"]
CASES = {
    "missing": (["no-such-program"], 'cannot run "no-such-program"'),
    "exits": (["sh", "-c", "echo giving up; exit 7"], "exited with status 7\ngiving up"),
    "deaf": (["sh", "-c", "echo not listening; sleep 600"], "startTimeout (1s)\nnot listening"),
}

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="node is not installed")


@pytest.fixture(scope="module")
def server(module_up):
    return module_up(pool("exec", runtime="exec"), env={"AMBIENT": "leak"})


def on_exec(name, *command, **spec):
    return function(name, **{"pool": "exec", "code": {"path": str(NODE)}, **spec}, command=command)


def in_pool(server, name):
    return [instance for instance in server.items("instances") if instance["pool"] == name]


@needs_node
def test_an_http_server_runs_while_warm_and_learns_its_tenant_from_the_request(server):
    command = ["node", "server.js", "--port=$(PORT)"]
    server.apply(
        pool("node", runtime="http", command=command, workingDir=str(NODE), env={"SET": "pool"}),
        function("node", pool="node"),
    )
    warm = {instance["pid"] for instance in in_pool(server, "node")}

    first, second = (server.call(tenant=tenant, function="node").json for tenant in "ab")

    assert {first["pid"], second["pid"]} == warm
    assert [seen["headers"]["x-hotseat-tenant"] for seen in (first, second)] == ["a", "b"]
    assert "x-hotseat-claim" not in first["headers"]
    assert first["arguments"] == [f"--port={first['env']['PORT']}"]
    assert (first["cwd"], first["workspace"]) == (str(NODE), ["main.py"])
    names = {name for name in first["env"] if not name.startswith(("LANG", "LC_"))}
    assert names == {"PATH", "SET", "PORT", "HOTSEAT_CODE", "HOTSEAT_WORKSPACE"}


@needs_node
def test_an_exec_server_starts_in_its_workspace_with_its_code_and_env(server):
    arguments = ["$(HOTSEAT_TENANT)", "$(SET)"]
    server.apply(on_exec("started", "node", "server.js", *arguments, env={"SET": "function"}))
    tenant = "$(SET); `id` > ../x *"

    seen = server.call(tenant=tenant, function="started").json

    env = {name: v for name, v in seen["env"].items() if not name.startswith(("LANG", "LC_"))}
    assert seen["arguments"] == [tenant, "function"]
    assert seen["workspace"] == ["server.js"]
    assert env.pop("HOME") == env.pop("HOTSEAT_WORKSPACE") == seen["cwd"]
    assert (env.pop("HOTSEAT_TENANT"), env.pop("HOTSEAT_FUNCTION")) == (tenant, "started")
    assert env.keys() == {"PATH", "SET", "PORT", "HOTSEAT_CODE"}


@needs_node
@pytest.mark.parametrize("runtime", ["http", "exec"])
def test_a_server_gets_no_request_until_its_readiness_path_answers(server, runtime):
    name, unready = f"probed-{runtime}", server.write(f"unready-{runtime}", "")
    command = {"command": ["node", str(NODE / "server.js")]}
    spec = {"readinessPath": "/healthz", "env": {"UNREADY": str(unready)}, "warm": {"min": 1}}
    server.apply(
        pool(name, runtime=runtime, **spec, **(command if runtime == "http" else {})),
        function(name, pool=name, **(command if runtime == "exec" else {})),
        wait=False,
    )

    with server.begin(function=name) as caller:
        logs = server.state / "logs"
        until(lambda: any("probe 3" in log.read_text() for log in logs.glob(f"*/*{name}-*.log")))
        assert "Serving" not in [instance["phase"] for instance in in_pool(server, name)]
        unready.unlink()
        assert caller.recv(12) == b"HTTP/1.1 200"


def test_an_http_pool_whose_command_does_not_serve_says_why(server):
    spec = {"runtime": "http", "startTimeout": "1s", "warm": {"min": 1}}
    pools = [pool(name, command=command, **spec) for name, (command, _) in CASES.items()]
    server.apply(*pools, function("unserved", pool="missing"), wait=False)

    answer = server.call_once_known(function="unserved")
    assert (answer.status, answer.error) == (502, "start-failed")
    for name, (_, cause) in CASES.items():
        until(lambda name=name: server.ready("pools", name)["reason"] == "StartFailed")
        assert cause in server.ready("pools", name)["message"]
        server.api("DELETE", f"/api/v1/pools/default/{name}")


def test_an_exec_function_whose_command_does_not_serve_says_why(server):
    functions = [on_exec(name, *command, pool="hasty") for name, (command, _) in CASES.items()]
    server.apply(pool("hasty", runtime="exec", startTimeout="1s"), *functions, wait=False)

    for name, (_, cause) in CASES.items():
        answer = server.call_once_known(function=name)
        assert (answer.status, answer.error) == (502, "start-failed")
        until(lambda name=name: server.ready("functions", name)["reason"] == "StartFailed")
        assert cause in server.ready("functions", name)["message"]


@pytest.mark.parametrize("end", ["deleted", "killed"])
def test_the_children_of_a_shell_end_with_their_instance(server, end):
    script = server.write(f"{end}/start.sh", '#!/bin/sh\nsleep 600 &\n"$@" &\nwait\n')
    script.chmod(0o755)
    server.apply(on_exec(end, "./start.sh", *FILE_SERVER, code={"path": str(script.parent)}))
    assert server.call("/start.sh", function=end).body == script.read_bytes()
    shell = psutil.Process(server.instances("Serving", function=end)[0]["pid"])
    children = shell.children()
    assert len(children) == 2

    if end == "killed":
        shell.kill()
    else:
        server.api("DELETE", f"/api/v1/functions/default/{end}")

    until(lambda: not any(alive(child.pid) for child in children))
    until(lambda: not server.items("instances", function=end))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_command_inherits_no_descriptor_and_no_ignored_sigpipe(server):
    script = 'ls /proc/self/fd > fds; grep SigIgn /proc/self/status > ignored; exec "$@"'
    server.apply(on_exec("clean", "sh", "-c", script, "sh", *FILE_SERVER))

    # The fourth is the folder that ls is reading.
    assert server.call("/fds", function="clean").body.split() == [b"0", b"1", b"2", b"3"]
    assert not int(server.call("/ignored", function="clean").body.split()[1], 16) & 1 << 12


def test_an_http_server_that_touches_the_workspace_early_fails_the_claim(server):
    command = ["sh", "-c", 'touch "$HOTSEAT_WORKSPACE/early.db"; exec "$@"', "sh", *FILE_SERVER]
    server.apply(
        pool("eager", runtime="http", command=command, warm={"min": 1}),
        function("eager", pool="eager"),
    )

    answer = server.call(function="eager")

    assert (answer.status, answer.error) == (502, "start-failed")
    assert "wrote to the workspace before its first request" in answer.json["detail"]
    until(lambda: "early.db" in server.ready("functions", "eager")["message"])


def test_a_pools_command_starts_in_its_manifests_folder(up):
    server = up(pool(runtime="http", command=FILE_SERVER, warm={"min": 1}), function(code=None))
    assert server.call("/hotseat.yaml").body == Path(server.folder, "hotseat.yaml").read_bytes()


@pytest.mark.parametrize(
    ("written", "meant"),
    [("$(A):$(A)", "$(B):$(B)"), ("$$(A)", "$(A)"), ("$(C)", "$(C)"), ("$A $(B", "$A $(B")],
)
def test_a_reference_in_a_command_is_filled_in_once(written, meant):
    assert expand([written], {"A": "$(B)", "B": "b"}) == [meant]
