from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import function, pool, until

# Each instance that loads it leaves one line.
BROKEN = """
import os
with open(os.environ["LOADS"], "a") as loads:
    print(os.getpid(), file=loads)
raise KeyError("the-secret-setting")
"""


@pytest.mark.parametrize("tenants", [1, 50])
@pytest.mark.parametrize("at_once", [1, 50])
def test_fifty_calls_to_code_that_cannot_load_burn_few_instances(up, tmp_path, tenants, at_once):
    loads = tmp_path / "loads"
    server = up(pool(), function(code={"inline": BROKEN}, env={"LOADS": str(loads)}))

    with ThreadPoolExecutor(at_once) as threads:
        answers = list(threads.map(lambda n: server.call(tenant=f"t{n % tenants}"), range(50)))

    assert {(answer.status, answer.error) for answer in answers} == {(502, "start-failed")}
    assert all("KeyError" in answer.json["detail"] for answer in answers)
    assert 1 <= len(loads.read_text().split()) <= 15
    until(lambda: [i["phase"] for i in server.items("instances")] == ["Warm", "Warm"])


def test_the_traceback_is_for_the_operator_and_not_the_caller(up, tmp_path):
    server = up(pool(), function(code={"inline": BROKEN}, env={"LOADS": str(tmp_path / "loads")}))

    answer = server.call(tenant="acme")

    assert b"the-secret-setting" not in answer.body
    assert "KeyError: 'the-secret-setting'" in server.cli("describe", "function", "app").stdout
    assert "the-secret-setting" in server.cli("logs", "app", "--tenant", "acme").stdout
    assert [seat["phase"] for seat in server.items("seats")] == ["Failed"]

    server.apply(function())
    until(lambda: not server.items("seats"))


def test_one_tenants_failure_is_its_own_and_passes(up, tmp_path):
    (spoiled := tmp_path / "unlucky").touch()
    server = up(pool(), function(env={"FAIL_START": str(tmp_path)}))

    assert {server.call(tenant="unlucky").status for _ in range(10)} == {502}
    assert server.call(tenant="lucky").status == 200

    spoiled.unlink()
    until(lambda: server.call(tenant="unlucky").status == 200)
    assert {seat["phase"] for seat in server.items("seats")} == {"Active"}


def test_code_that_hangs_while_loading_is_stopped_at_start_timeout(up, tmp_path):
    (tmp_path / "acme").touch()
    server = up(pool(), function(env={"HOLD_START": str(tmp_path)}))
    until(lambda: len(server.instances("Warm")) == 2)
    server.apply(pool(startTimeout="1s"))

    answer = server.call(tenant="acme")

    assert (answer.status, answer.error) == (502, "start-failed")
    assert "startTimeout" in answer.json["detail"]
    until(lambda: not server.items("instances", tenant="acme"))


def test_a_fix_takes_over_from_code_that_still_hangs(up, tmp_path):
    (tmp_path / "acme").touch()
    server = up(pool(), function(env={"HOLD_START": str(tmp_path)}))

    with server.begin(tenant="acme") as waiting:
        until(lambda: server.instances("Claimed"))
        server.apply(function())
        assert waiting.recv(12) == b"HTTP/1.1 200"
