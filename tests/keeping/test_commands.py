import json
import os
import signal

from harness import function, pool
from harness.artifacts import push_code
from harness.keeping import TALLY
from harness.registry import PASSWORD, USER, Registry


def tally(**code):
    return pool(warm={"min": 1}), function(state="workspace", code=code or {"path": str(TALLY)})


def test_down_keeps_the_workspaces_of_a_killed_up_for_the_next(up):
    server = up(*tally())
    assert server.call("/", "acme").json == 1
    server.stop(signal.SIGKILL)
    assert 'the next "hotseat up" will save: 1' in server.cli("down").stdout
    woken = server.start().call("/", "acme")
    assert (woken.json, woken.start) == (2, "woken")


def test_up_asks_dockers_helper_for_a_registry_and_exits_cleanly_when_that_is_down(up, tmp_path):
    with Registry(tmp_path, auth=True, tls=True) as registry:
        (tmp_path / "ca.pem").write_bytes(registry.ca)
        (tmp_path / "config.json").write_text('{"credsStore": "test"}')
        helper = tmp_path / "docker-credential-test"
        helper.write_text(f"#!/bin/sh\necho '{json.dumps({'Username': USER, 'Secret': PASSWORD})}'")
        helper.chmod(0o755)
        server = up(
            *tally(oci=push_code(registry, {"main.py": (TALLY / "main.py").read_text()})),
            arguments=["--registry", registry.url, "--registry-ca", str(tmp_path / "ca.pem")],
            env={"DOCKER_CONFIG": str(tmp_path), "PATH": f"{tmp_path}:{os.environ['PATH']}"},
        )
        assert server.call("/", "acme").json == 1
    assert server.stop() == 0
    assert [*server.state.glob("workspaces/*/workspace/tally.db")]
    assert not (server.state / "snapshots").exists()
