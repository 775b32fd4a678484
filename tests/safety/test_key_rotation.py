import stat
import sys

import pytest

import hotseat
from harness import APPS, Traffic, function, group, pool, until
from harness.skipper import SERVER, header
from hotseat.wire.keyring import MAX_KEYS, Keyring
from hotseat.wire.tokens import new_private_pem


def token_for(server, tenant="acme"):
    return server.api("POST", f"/api/v1/tokens?function=app&tenant={tenant}").json["token"]


def call(server, token):
    return server.call(headers={"X-Hotseat-Token": token})


def states(server):
    return [key["state"] for key in server.items("keys")]


@pytest.fixture(scope="module")
def server(module_up):
    return module_up(pool(), function(auth="token"), arguments=["--workers", "2"])


def test_no_request_fails_in_a_rotation_and_retiring_ends_the_old_tokens(server):
    old = token_for(server)
    with (
        hotseat.Client(state_dir=server.state) as client,
        Traffic(lambda _: call(server, token_for(server))) as with_fresh_tokens,
    ):
        assert client.call("app", tenant="acme").status == 200
        with Traffic(lambda _: call(server, old)) as with_the_old_token:
            server.cli("keys", "rotate")
            assert states(server) == ["Signing", "Trusted"]
            with_the_old_token.let_through(20)
        # One that was issued before the rotation may still be on its way.
        with_fresh_tokens.let_through(20)
        new = token_for(server)

        server.cli("keys", "retire")

        refusals = [call(server, old) for _ in range(20)]
        assert {(each.status, each.error) for each in refusals} == {(401, "unauthenticated")}
        assert call(server, new).status == client.call("app", tenant="acme").status == 200
        with_fresh_tokens.let_through(10)
    assert with_the_old_token.failures == with_fresh_tokens.failures == []
    assert states(server) == ["Signing"]
    assert stat.S_IMODE((server.state / "signing-key.pem").stat().st_mode) == 0o600


def test_a_file_that_is_spoiled_changes_nothing_and_a_replaced_one_counts_unasked(server):
    old, file = token_for(server), server.state / "signing-key.pem"

    file.write_text("-----BEGIN PRIVATE KEY-----\nhalf")
    until(lambda: "the last signing keys stay in use" in server.output)
    assert call(server, old).status == call(server, token_for(server)).status == 200

    file.write_bytes(new_private_pem())
    until(lambda: call(server, old).status == 401)


def test_a_key_is_not_retired_under_a_groups_members_and_skippers_key_outlives_it(up):
    env = {"HOST": "127.0.0.1", "PUBLIC_KEY_FILE": ".hotseat/skipper-public-key.pem"}
    skipper = pool("echo", runtime="skipper", command=[sys.executable, str(SERVER)], env=env)
    member = function(code={"path": str(APPS / "member")}, state="workspace")
    server = up(pool(), member, group(replicas=1), skipper)
    public_key = (server.folder / env["PUBLIC_KEY_FILE"]).read_text()
    until(lambda: server.ready("groups", "team")["status"] == "True")

    with Traffic(lambda _: server.call("/via/agent-1/hello", "team/main"), 1) as traffic:
        server.cli("keys", "rotate")
        traffic.let_through(5)
        assert '"hotseat restart pool" python' in server.cli("keys", "retire", status=1).stderr
        server.cli("restart", "pool", "python")
        until(lambda: server.items("keys")[1]["instances"] == 0, 60)
        server.cli("keys", "retire")
        traffic.let_through(5)

    assert {answer.json.get("member") for answer in traffic.answers} == {"agent-1"}
    server.stop()
    assert (server.start().folder / env["PUBLIC_KEY_FILE"]).read_text() == public_key
    assert server.call(function=None, method="POST", headers=header()).status == 200


def test_the_commands_refuse_what_would_lose_a_key_or_change_the_wrong_ones(server, tmp_path):
    (file := tmp_path / "keys.pem").write_bytes(new_private_pem())

    def refusal(*words, status=1, **env):
        return server.cli("keys", *words, status=status, env=env).stderr

    assert "only one key" in refusal("retire", "--key-file", file)
    file.write_bytes(before := b"".join(new_private_pem() for _ in range(MAX_KEYS)))
    assert "makes room" in refusal("rotate", "--key-file", file)
    assert "does not sign yet" in refusal("retire", "--key-file", file)
    assert "--key-file" in refusal("rotate", status=2, HOTSEAT_API=f"127.0.0.1:{server.api_port}")
    assert file.read_bytes() == before


def test_a_controller_or_pod_from_before_rotations_has_the_oldest_key(tmp_path):
    (file := tmp_path / "keys.pem").write_bytes(new_private_pem() + new_private_pem())
    keys = Keyring(file)
    new, old = keys.signers

    keys.agree([keys.ids, ()])

    assert keys.current is keys.trusted_by("") is old
    assert keys.trusted_by(new.id) is new
