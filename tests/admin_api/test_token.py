import re
import stat

from harness.server import send
from hotseat.api.server import ALL_OPERATIONS

OPEN = {"/healthz", "/readyz", "/metrics"}


def test_every_operation_but_the_open_ones_refuses_a_missing_or_wrong_token(server):
    token = server.token
    wrong = ["", "Bearer", "Bearer é", f"Bearer {token[:-1]}", f"Bearer {token}x", f"Basic {token}"]
    names = {"namespace": "default", "name": "app", "sha256": "0" * 64}
    before = [item["metadata"]["generation"] for item in server.items("functions")]

    for operation in ALL_OPERATIONS:
        target = operation.path.format(**names) + "?function=app&tenant=acme"
        for headers in ({}, *({"Authorization": value} for value in wrong)):
            answer = send(server.api_port, operation.method, target, headers)

            if operation.path in OPEN:
                assert answer.status == 200, target
            else:
                assert (answer.status, answer.error) == (401, "unauthenticated"), target
                assert answer.headers["WWW-Authenticate"] == "Bearer"

    assert [item["metadata"]["generation"] for item in server.items("functions")] == before


def test_a_call_to_a_function_is_sent_to_the_other_port_and_not_asked_for_the_token(server):
    answer = send(server.api_port, "GET", "/fn/app/", {})

    assert (answer.status, answer.error) == (404, "not-found")
    assert "call functions on the router's" in answer.json["detail"]


def test_the_generated_token_is_private_and_reaches_no_log_or_instance(server):
    assert re.fullmatch(r"[-\w]{40,}", server.token)
    assert stat.S_IMODE((server.state / "token").stat().st_mode) == 0o600
    assert server.token not in server.output + server.call(tenant="acme").body.decode()


def test_a_generated_token_lasts_and_a_given_one_replaces_it_without_being_stored(up):
    server = up()
    generated = server.token
    server.stop()
    assert server.start().token == generated
    server.stop()

    server.env["HOTSEAT_TOKEN"] = "given-sécret"
    server.start()

    assert server.items("pools") == []
    server.cli("get", "pools")
    old = send(server.api_port, "GET", "/api/v1/pools", {"Authorization": f"Bearer {generated}"})
    assert old.status == 401
    files = [path for path in server.state.rglob("*") if path.is_file()]
    assert not any(b"given-s" in path.read_bytes() for path in files)
