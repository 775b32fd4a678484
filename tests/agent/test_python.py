import contextlib
import hashlib
import http.client
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from harness import PROBE, until
from harness.pods import kill, program
from harness.registry_relay import Reply, relay
from harness.server import send
from hotseat.model.errors import InstanceGone, StartFailed

PROBE_PROGRAM = program(code={"inline": (PROBE / "main.py").read_text()})
TEXT = "$(PORT) $$ $HOME `id` 'a\"b\\ é\n"
CALLER = """
async def app(scope, receive, send):
    if scope["type"] == "http":
        await send({"type": "http.response.start", "status": 200})
        said = f"{scope['scheme']} {scope['client'][0]}"
        await send({"type": "http.response.body", "body": said.encode()})
"""


def test_an_assigned_pod_serves_its_seat_and_no_other(pod):
    one = pod(env={"POOL": TEXT}, python="/no/such/python", preload=["sqlite3"])
    assert (one.ask("/claim"), one.get().status) == (409, 421)
    instance = one.instance("é $(PORT)/..")
    one.assign(PROBE_PROGRAM, {"OWN": TEXT}, instance=instance)

    seen = one.get().json
    assert seen["pid"] == one.app.pid
    assert seen["cwd"] == str(one.folder / "workspace")
    assert {k: v for k, v in seen["env"].items() if k not in ("PATH", "LANG", "PYTHONPATH")} == {
        "POOL": TEXT,
        "OWN": TEXT,
        "PORT": str(one.port),
        "HOME": seen["cwd"],
        "HOTSEAT_WORKSPACE": seen["cwd"],
        "HOTSEAT_CODE": str(one.folder / "code"),
        "HOTSEAT_TENANT": "é $(PORT)/..",
        "HOTSEAT_FUNCTION": "fn",
    }
    assert (one.folder / "workspace/main.py").is_symlink()
    proof = send(one.agent_port, "GET", "/claim", {})
    assert (proof.status, proof.body) == (
        200,
        hashlib.sha256(one.secret.encode()).hexdigest().encode(),
    )

    one.assign(PROBE_PROGRAM, {"OWN": TEXT}, instance=instance)
    with pytest.raises(InstanceGone, match="assigned already"):
        one.assign(PROBE_PROGRAM, instance=one.instance("other"))
    assert one.get().json["served"] == 2

    kill(one.app)
    assert (one.ask("/claim"), one.ask("/ready")) == (409, 503)
    with pytest.raises(InstanceGone, match="has ended"):
        one.assign(PROBE_PROGRAM, {"OWN": TEXT}, instance=instance)
    one.start_app()
    assert one.app.wait() != 0


def test_an_order_under_way_is_shared_with_its_repeat_and_shuts_out_another(pod, tmp_path):
    one = pod()
    (hold := tmp_path / "acme").touch()
    instance, env = one.instance(), {"HOLD_START": str(tmp_path)}
    with ThreadPoolExecutor() as threads:
        calls = [threads.submit(one.assign, PROBE_PROGRAM, env, instance=instance) for _ in "ab"]
        try:
            until((one.folder / "workspace/main.py").exists)
            with pytest.raises(InstanceGone, match="assigned already"):
                one.assign(PROBE_PROGRAM, instance=one.instance("other"))
            assert one.ask("/claim") == 409
        finally:
            hold.unlink()
        assert [call.result() for call in calls] == [None, None]
    assert one.get().json["tenant"] == "acme"


def test_an_agent_that_starts_again_takes_no_second_order(pod):
    one = pod()
    one.assign(PROBE_PROGRAM)
    kill(one.agent)
    with pytest.raises(InstanceGone, match="cannot be reached"):
        one.assign(PROBE_PROGRAM)
    one.start_agent()
    assert (one.ask("/claim"), one.ask("/ready")) == (409, 503)
    with pytest.raises(InstanceGone, match="assigned already"):
        one.assign(PROBE_PROGRAM, instance=one.instance("other"))


def test_the_app_sees_the_caller_behind_a_router_at_another_address(pod):
    one = pod()
    one.assign(program(code={"inline": CALLER}))
    headers = {
        "X-Hotseat-Claim": one.secret,
        "X-Forwarded-For": "192.0.2.1, 192.0.2.2",
        "X-Forwarded-Proto": "https",
    }
    router = http.client.HTTPConnection("127.0.0.1", one.port, source_address=("127.0.0.2", 0))
    with contextlib.closing(router):
        router.request("GET", "/", headers=headers)
        assert router.getresponse().read() == b"https 192.0.2.2"


def test_an_order_whose_answer_was_lost_is_sent_again(pod):
    one = pod()

    def lose_first(call):
        reply = call.relayed()
        return Reply(200, body=b"lost", cut=0) if len(front.calls) == 1 else reply

    with relay(one.agent_port, lose_first) as front:
        one.assign(PROBE_PROGRAM, instance=replace(one.instance(), agent_port=front.server_port))
    assert len(front.calls) == 2
    assert one.get().status == 200


def test_code_that_fails_to_load_is_the_functions_fault(pod):
    one = pod()
    with pytest.raises(StartFailed) as failure:
        one.assign(program(code={"inline": "raise KeyError('a secret')"}))
    assert type(failure.value) is StartFailed
    assert str(failure.value) == "importing main:app raised KeyError"
    assert "a secret" in one.output
    assert one.ask("/claim") == 409


def test_a_warm_app_stops_at_once_and_its_pod_is_then_given_up(pod):
    one = pod()
    one.app.terminate()
    # Not -15: only a handler can end process 1.
    assert one.app.wait() == 0
    with pytest.raises(InstanceGone, match="has ended"):
        one.assign(PROBE_PROGRAM)


def test_a_stopped_pod_finishes_its_requests_and_its_agent_goes_last(pod, tmp_path):
    one = pod()
    one.assign(PROBE_PROGRAM)
    with ThreadPoolExecutor() as threads:
        running = threads.submit(one.get, f"/?print=begun&until={tmp_path}/go")
        try:
            until(lambda: "begun" in one.output)
            one.agent.terminate()
            one.app.terminate()
            until(lambda: _refuses(one))
            assert one.ask("/claim") == 200
        finally:
            (tmp_path / "go").touch()
        assert running.result().status == 200
    assert (one.app.wait(), one.agent.wait()) == (0, 0)


def _refuses(pod):
    try:
        pod.get()
    except ConnectionError:
        return True
    return False


def test_a_probe_waits_for_the_app_to_turn_warm_and_later_does_not_need_it(pod, tmp_path):
    (tmp_path / "slow.py").write_text(
        f"import os, time\nprint('importing')\n"
        f"while not os.path.exists('{tmp_path}/go'): time.sleep(0.01)"
    )
    one = pod(start=False, preload=["slow"], env={"PYTHONPATH": str(tmp_path)})
    one.start_agent()
    with ThreadPoolExecutor() as threads:
        probe = threads.submit(one.ask, "/ready")
        one.start_app()
        until(lambda: "importing" in one.output)
        assert not (probe.done() and probe.result() == 200)
        (tmp_path / "go").touch()
    until(lambda: one.ask("/ready") == 200)
    one.app.send_signal(signal.SIGSTOP)
    assert one.ask("/ready") == 200
