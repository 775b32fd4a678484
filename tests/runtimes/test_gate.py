import contextlib
import json
import sqlite3

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from harness import function, pool, until
from harness.server import send

APP = """
import json
runs = 0
async def app(scope, receive, send):
    global runs
    if scope["type"] == "lifespan":
        return
    runs += 1
    name = "X-Hotseat-Refused" if scope["path"] == "/text" else b"X-Hotseat-Refused"
    kind = "websocket.http.response" if scope["type"] == "websocket" else "http.response"
    status = 200 if scope["path"] == "/" else 421
    await send({"type": kind + ".start", "status": status, "headers": [(name, b"claim")]})
    body = json.dumps({"runs": runs, "scope": repr(scope)}).encode()
    await send({"type": kind + ".body", "body": body})
"""


@pytest.fixture(scope="module")
def server(module_up):
    return module_up(pool(), function(code={"inline": APP}), function("probe"))


def claim_of(server, name):
    with contextlib.closing(sqlite3.connect(server.state / "hotseat.db")) as db:
        (body,) = db.execute("SELECT body FROM instances WHERE name = ?", [name]).fetchone()
    return json.loads(body)["claim"]["secret"]


def port_of(instance):
    return int(instance["address"].rpartition(":")[2])


def knock(kind, port, headers, path="/"):
    """The status and the refusal header."""
    if kind == "http":
        answer = send(port, "GET", path, headers)
        return answer.status, answer.headers["X-Hotseat-Refused"]
    with pytest.raises(InvalidStatus) as denied:
        connect(f"ws://127.0.0.1:{port}{path}", additional_headers=headers, proxy=None)
    return denied.value.response.status_code, denied.value.response.headers.get("X-Hotseat-Refused")


@pytest.mark.parametrize("kind", ["http", "websocket"])
def test_a_serving_instance_runs_only_requests_with_its_own_claim(server, kind):
    mine, other = server.call(tenant=kind), server.call(tenant="other")
    port = port_of(server.instances("Serving", function="app", tenant=kind)[0])
    own = claim_of(server, mine.instance)

    for claim in (None, "", own[:-1], claim_of(server, other.instance)):
        headers = {} if claim is None else {"X-Hotseat-Claim": claim}
        assert knock(kind, port, headers) == (421, "claim")
    assert server.call(tenant=kind).json["runs"] == 2

    assert knock(kind, port, {"X-Hotseat-Claim": own}) == (200, None)


@pytest.mark.parametrize("kind", ["http", "websocket"])
def test_a_warm_instance_refuses_everything_and_stays_warm(server, kind):
    warm = until(lambda: server.instances("Warm"))[0]

    for headers in ({}, {"X-Hotseat-Claim": ""}):
        assert knock(kind, port_of(warm), headers) == (421, "claim")

    assert warm["name"] in [instance["name"] for instance in server.instances("Warm")]


def test_the_claim_is_shown_to_neither_the_app_nor_the_api(server):
    answer, probed = server.call(tenant="curious"), server.call(function="probe")
    listed = str([server.items(kind) for kind in ("instances", "seats", "events")])

    assert "x-hotseat-tenant" in answer.json["scope"]
    for seen in (answer, probed):
        assert claim_of(server, seen.instance) not in f"{seen.body}{seen.headers}{listed}"


@pytest.mark.parametrize(
    ("kind", "path"), [("http", "/bytes"), ("websocket", "/bytes"), ("websocket", "/text")]
)
def test_an_app_cannot_forge_a_refusal_and_have_a_request_run_again(server, kind, path):
    tenant = f"forger-{kind}{path}"
    headers = {"X-Hotseat-Function": "app", "X-Hotseat-Tenant": tenant}

    assert knock(kind, server.port, headers, path) == (421, None)
    assert server.call(tenant=tenant).json["runs"] == 2
