"""`auth: token`, through a real router."""

import json
from datetime import datetime

import pytest

from harness import function, pool, until
from hotseat.backends.local.state_folder import StateFolder
from hotseat.model.keys import Key, SeatKey
from hotseat.model.values import now
from hotseat.wire.passes import Issuer, SeatPass

ECHO = """
import json, os
async def app(scope, receive, send):
    if scope["type"] == "http":
        seen = {name.decode(): value.decode() for name, value in scope["headers"]}
        body = {"tenant": os.environ["HOTSEAT_TENANT"], "path": scope["path"], "headers": seen}
        await send({"type": "http.response.start", "status": 200, "headers": []})
        await send({"type": "http.response.body", "body": json.dumps(body).encode()})
"""
CODE = {"inline": ECHO}
FOR_EVER = 1e12


@pytest.fixture(scope="module")
def server(module_up):
    routes = [{"host": "{tenant}.example.com"}]
    return module_up(
        pool(),
        function(code=CODE, auth="token", routes=routes, direct=True),
        function("other", code=CODE, auth="token", tenants={"pattern": "[a-z]+"}),
        function("open", code=CODE),
    )


def token_for(server, tenant, name="app", *options):
    return server.cli("token", name, "--tenant", tenant, *options).stdout.strip()


def signed(folder, tenant="acme", port=0):
    seat = SeatKey(Key("default", "app"), tenant)
    return Issuer(StateFolder(folder).signer).issue(SeatPass(seat, FOR_EVER, port))


def call(server, token, name="app", **headers):
    return server.call(f"/fn/{name}/", function=None, headers={"X-Hotseat-Token": token, **headers})


def by_path(server, path, headers=None):
    return server.call(path, function=None, headers=headers)


def test_the_token_alone_names_the_tenant_and_the_app_never_sees_it(server):
    token = token_for(server, "Zoë/1")
    lies = {"X-Hotseat-Tenant": "globex", "X-Hotseat-Grant": "80", "Authorization": "Basic eA=="}

    for headers in (lies, lies | {"Host": "globex.example.com"}):
        seen = call(server, token, **headers).json

        assert seen["tenant"] == "Zoë/1"
        assert seen["headers"]["authorization"] == "Basic eA=="
        assert seen["headers"]["x-hotseat-grant"] == "seat"
        assert token not in str(seen)


def test_without_a_sound_token_no_instance_is_claimed(server, tmp_path):
    good = token_for(server, "nobody")
    flipped = good[:20] + ("A" if good[20] != "A" else "B") + good[21:]
    bad = ["", "x", "v4.public.", "v4.local.AAAA", good[:-9], flipped, "é", "a.b.c.d" * 900]

    answers = [call(server, token) for token in (*bad, signed(tmp_path, "nobody"))]
    answers.append(server.call(tenant="nobody"))

    assert {(a.status, a.error) for a in answers} == {(401, "unauthenticated")}
    assert not server.items("seats", tenant="nobody")


def test_a_token_opens_no_other_function(server):
    token = token_for(server, "acme")
    assert call(server, token).status == 200

    refused = call(server, token, "other", **{"X-Hotseat-Tenant": "acme"})

    assert (refused.status, refused.error) == (403, "forbidden")


def test_a_token_expires_though_the_router_remembers_it(server):
    assert call(server, token_for(server, "brief")).status == 200
    issued = server.api("POST", "/api/v1/tokens?function=app&tenant=brief&ttl=3s").json
    assert call(server, issued["token"]).status == 200

    until(lambda: now() > datetime.fromisoformat(issued["expiresAt"]))

    assert b"expired" in call(server, issued["token"]).body


def test_a_token_in_a_path_must_be_one_for_a_port(server):
    whole, port = signed(server.state), signed(server.state, port=3000)

    assert by_path(server, f"/_hotseat/port/{whole}/").status == 403
    assert by_path(server, f"/_hotseat/group/{port}/main").status == 403
    seen = by_path(server, f"/_hotseat/port/{port}/a/b").json
    assert (seen["path"], seen["headers"]["x-hotseat-grant"]) == ("/a/b", "3000")


def test_a_page_behind_a_port_is_led_back_to_it(server):
    prefix = f"/_hotseat/port/{signed(server.state, port=3000)}"

    led = by_path(server, "/app.js?v=1", headers={"Referer": f"http://localhost:1{prefix}/page"})

    assert (led.status, led.headers["Location"]) == (307, f"{prefix}/app.js?v=1")


@pytest.mark.parametrize(
    ("query", "status", "cause"),
    [
        ("function=open&tenant=a", 400, "auth: token"),
        ("function=none&tenant=a", 404, "no function"),
        ("function=other&tenant=A", 400, "tenants.pattern"),
        ("function=app&tenant=a&ttl=0", 400, "longer than 0"),
        ("function=app&tenant=a&ttl=soon", 400, "not a duration"),
        ("function=app&tenant=a&port=80", 400, "no sandbox"),
        ("function=app&tenant=a&port=65536", 400, "1 to 65535"),
    ],
)
def test_a_token_that_could_not_work_is_not_issued(server, query, status, cause):
    answer = server.api("POST", f"/api/v1/tokens?{query}")

    assert answer.status == status
    assert cause in answer.body.decode()


def test_invoke_brings_its_own_token(server):
    assert json.loads(server.cli("invoke", "app", "--tenant", "acme").stdout)["tenant"] == "acme"


def test_a_token_outlives_a_restart(up):
    server = up(pool(), function(code=CODE, auth="token"))
    token = token_for(server, "acme")

    server.stop()
    server.start()

    assert call(server, token).status == 200
    assert (server.state / "signing-key.pem").stat().st_mode & 0o077 == 0


def test_a_sandbox_needs_a_token_and_keeps_state_unasked_even_while_its_pool_is_missing(server):
    boxes = pool("boxes", runtime="sandbox", isolation="none", warm={"min": 0})
    server.apply_now(boxes, function("box", pool="boxes", code=None))
    until(lambda: server.call(function="box", tenant="a").status == 401)

    server.api("DELETE", "/api/v1/pools/default/boxes")

    spec = server.api("GET", "/api/v1/functions/default/box").json["spec"]
    assert (spec["auth"], spec["state"]) == ("token", "workspace")
