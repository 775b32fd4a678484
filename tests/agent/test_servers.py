"""Pods of the runtimes exec and http."""

import subprocess
import sys

import pytest

from harness import until
from harness.pods import as_kubelet_expands, kill, manifest, program
from hotseat.agent.start_script import start_script
from hotseat.model.errors import InstanceGone, StartFailed
from hotseat.wire.commands import expand

SERVER = """
import http.server, json, os, signal, sys

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        seen = {"env": dict(os.environ), "arguments": sys.argv[1:], "cwd": os.getcwd()}
        self.wfile.write(json.dumps(seen).encode())

signal.signal(signal.SIGTERM, lambda *_: os._exit(42))
http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""
HTTP = {"runtime": "http", "command": [sys.executable, "-c", SERVER, "$(PORT)"]}
TEXT = "$(touch ran) `touch ran`; $$ $HOME '\"\\ * é\n"
WORDS = ["", "a b", "*", "$A", "$$", "$(A)", "x$(A)$(A)$", "$$(A)", "$$$(A)", "$(NO)", "$$(a$$)"]
WORDS += ["$(echo $$)", "$(a}b)", "$(", "$()", "'\"\\\n"]


def test_an_exec_pod_runs_the_command_with_all_text_kept_as_text(pod):
    one = pod(
        runtime="exec", readinessPath="/up", env={"POOL": TEXT, "pool.odd": TEXT, "BOTH": "a"}
    )
    command = [sys.executable, "main.py", "$(POOL)", "$(HOTSEAT_TENANT)", TEXT]
    env = {"OWN": TEXT, "own-odd": TEXT, "BOTH": "b"}
    tenant = "'; touch ran #"
    one.assign(
        program(code={"inline": SERVER}, command=command), env, instance=one.instance(tenant)
    )

    seen = one.get().json
    assert seen["arguments"] == [TEXT, tenant, TEXT]
    expected = env | {"POOL": TEXT, "pool.odd": TEXT, "HOTSEAT_TENANT": tenant}
    assert {name: seen["env"].get(name) for name in expected} == expected
    assert seen["cwd"] == seen["env"]["HOME"] == str(one.folder / "workspace")
    left = {path.name for path in one.folder.rglob("*")}
    assert left == {"code", "workspace", "main.py", "wake"}
    assert one.ask("/claim") == 200

    one.app.terminate()
    assert one.app.wait() == 42
    assert one.ask("/claim") == 409


def test_a_shell_and_the_kubelet_read_a_command_as_one_machine_does():
    env = {"A": "$(A) '*\""}
    script = start_script({"env": {}, "command": ["/usr/bin/printf", "%s\\0", *WORDS]})
    printed = subprocess.run(["/bin/sh", "-c", script], env=env, capture_output=True).stdout
    assert printed.decode().split("\0")[:-1] == expand(WORDS, env)
    (app,) = manifest(runtime="http", image="app", command=WORDS)["spec"]["containers"]
    assert [as_kubelet_expands(word, env) for word in app["command"]] == expand(WORDS, env)


@pytest.mark.parametrize(
    ("command", "summary"),
    [
        (["no-such-program"], "its command cannot be run"),
        (["sh", "-c", "exit 3"], "its process ended before it was ready"),
    ],
)
def test_a_command_that_does_not_serve_is_the_functions_fault(pod, command, summary):
    with pytest.raises(StartFailed) as failure:
        pod(runtime="exec").assign(program(command=command))
    assert (type(failure.value), failure.value.summary) == (StartFailed, summary)


def test_a_waiting_shell_stops_at_once(pod):
    one = pod(runtime="exec")
    one.app.terminate()
    assert one.app.wait() == 0
    with pytest.raises(InstanceGone):
        one.assign(program(command=["true"]))


def test_a_server_that_starts_again_at_the_same_address_is_not_the_claimed_one(pod):
    one = pod(**HTTP, workingDir="/no/such/folder")
    one.assign(program(code={"inline": "data"}))
    assert one.get().json["arguments"] == [str(one.port)]
    assert (one.folder / "workspace/main.py").read_text() == "data"
    assert one.ask("/claim") == 200
    kill(one.app)
    one.start_app()
    until(lambda: _answers(one))
    assert (one.ask("/claim"), one.ask("/ready")) == (409, 503)


def _answers(pod):
    try:
        return pod.get().status == 200
    except ConnectionError:
        return False


def test_a_warm_server_must_leave_the_workspace_alone(pod):
    one = pod(**HTTP)
    (one.folder / "workspace/cache.db").touch()
    with pytest.raises(StartFailed) as failure:
        one.assign(program())
    assert failure.value.summary == "its server wrote to the workspace before its first request"
    assert "cache.db" in failure.value.detail
