import hashlib
import http.client
import random
import signal

import pytest
from websockets.sync.client import connect

from harness import function, pool, until

FORWARDED = {
    "X-Forwarded-For": "192.0.2.1",
    "X-Forwarded-Host": "outer.test",
    "X-Forwarded-Proto": "https",
    "X-Forwarded-Prefix": "/outer/",
    "X-Forwarded-Port": "443",
    "Forwarded": "for=192.0.2.1",
    "X_Forwarded_For": "192.0.2.2",
}
ECHO = """
def app(environ, start_response):
    body = environ["wsgi.input"].read()
    length = [] if environ["QUERY_STRING"] else [("Content-Length", str(len(body)))]
    start_response("200 OK", length)
    return [body]
"""


@pytest.fixture(scope="module")
def server(module_up):
    return module_up(
        pool(),
        function(),
        function("hasty", timeout="500ms"),
        function("echo", code={"inline": ECHO}),
        arguments=["--trusted-proxies", "192.0.2.0/24"],
    )


@pytest.fixture(scope="module")
def behind_a_proxy(module_up):
    arguments = ["--trusted-proxies", "127.0.0.0/8", "--workers", "2"]
    return module_up(pool(), function(), arguments=arguments)


def forwarded(answer):
    return sorted((name, value) for name, value in answer.json["headers"] if "forwarded" in name)


def test_the_instance_gets_the_request_as_sent_but_for_hop_by_hop_and_hotseat_headers(server):
    headers = {
        "Host": "example.test:81",
        "Authorization": "Bearer the-apps",
        "Connection": "X-Hop",
        "X-Hop": "1",
        "Keep-Alive": "5",
        "X-Hotseat-Claim": "forged",
        "X-Hotseat-Anything": "forged",
        "X_Hotseat_Tenant": "forged",
        "x-hotseat_tenant": "forged",
    }
    seen = server.call("/a%20b?c=%2F&d", "acme", method="PUT", headers=headers, body=b"hi").json
    assert (seen["method"], seen["path"], seen["query"]) == ("PUT", "/a%20b", "c=%2F&d")
    assert sorted(pair for pair in seen["headers"] if "forwarded" not in pair[0]) == [
        ["accept-encoding", "identity"],
        ["authorization", "Bearer the-apps"],
        ["content-length", "2"],
        ["host", "example.test:81"],
        ["x-hotseat-tenant", "acme"],
    ]


def test_a_callers_forwarding_headers_are_replaced(server):
    answer = server.call("/fn/app/", function=None, headers={"Host": "h:1", **FORWARDED})
    assert forwarded(answer) == [
        ("forwarded", 'for=127.0.0.1;host="h:1";proto=http'),
        ("x-forwarded-for", "127.0.0.1"),
        ("x-forwarded-host", "h:1"),
        ("x-forwarded-prefix", "/fn/app"),
        ("x-forwarded-proto", "http"),
    ]


def test_a_trusted_proxys_forwarding_headers_are_continued(behind_a_proxy):
    answer = behind_a_proxy.call("/fn/app/", function=None, headers={"Host": "h", **FORWARDED})
    assert forwarded(answer) == [
        ("forwarded", 'for=192.0.2.1, for=127.0.0.1;host="h";proto=http'),
        ("x-forwarded-for", "192.0.2.1, 127.0.0.1"),
        ("x-forwarded-host", "outer.test"),
        ("x-forwarded-port", "443"),
        ("x-forwarded-prefix", "/outer/fn/app"),
        ("x-forwarded-proto", "https"),
    ]


def test_each_request_on_one_connection_has_its_own_tenant_and_host(server):
    client = http.client.HTTPConnection("127.0.0.1", server.port)
    for name in ("acme", "default", "acme"):
        client.request("GET", "/fn/app", headers={"Host": name, "X-Hotseat-Tenant": name})
        seen = client.getresponse().read()
        assert b'"tenant": "%b"' % name.encode() in seen
        assert b'["x-forwarded-host", "%b"]' % name.encode() in seen
    client.close()


def test_an_app_cannot_forge_hotseats_response_headers(server):
    before = server.call()
    names = ("X-Hotseat-Instance", "x-hotseat-start", "X-Hotseat-Error", "X_Hotseat_Error")
    query = "&".join(f"header-{name}=forged" for name in (*names, "X-Hotseat-Refused"))
    answer = server.call(f"/?status=421&header-Mine=kept&{query}")
    assert (answer.status, answer.headers["Mine"]) == (421, "kept")
    assert "forged" not in answer.headers.values()
    assert (answer.instance, answer.start) == (before.instance, "reused")
    assert answer.json["served"] == before.json["served"] + 1


@pytest.mark.parametrize("chunked", [False, True])
def test_big_bodies_pass_both_ways_from_a_tenants_first_request(server, chunked):
    body = random.Random(0).randbytes(12_000_000)
    answer = server.call(
        "/?chunked" if chunked else "/",
        f"big-{chunked}",
        function="echo",
        method="POST",
        body=iter([body[:5], body[5:]]) if chunked else body,
    )
    assert hashlib.sha256(answer.body).digest() == hashlib.sha256(body).digest()


def test_timeout_cuts_a_late_response_but_no_stream_or_websocket(server, release):
    address = f"ws://127.0.0.1:{server.port}/fn/hasty/"
    with (
        connect(address, proxy=None) as websocket,
        server.begin(f"/?stream=1&until={release}", function="hasty") as connection,
    ):
        events = http.client.HTTPResponse(connection)
        events.begin()
        assert events.readline() == b"data: first\n"

        late = server.call(f"/?until={release}", function="hasty")
        assert (late.status, late.error) == (504, "timeout")
        assert "500ms" in late.json["detail"]

        release.touch()
        assert events.read() == b"\ndata: last\n\n"
        for message in ("text", bytes(900_000)):
            websocket.send(message)
            assert websocket.recv(30) == message
        assert websocket.response.headers["X-Hotseat-Instance"] == late.instance


def test_either_of_two_workers_reaches_a_seats_one_instance(behind_a_proxy):
    answers = []
    first, second = behind_a_proxy.routers()
    behind_a_proxy.call(tenant="shared")
    for stopped in (first, second):
        stopped.send_signal(signal.SIGSTOP)
        try:
            until(lambda stopped=stopped: stopped.status() == "stopped")
            answers.append(behind_a_proxy.call(tenant="shared"))
        finally:
            stopped.send_signal(signal.SIGCONT)
    assert [answer.json["served"] for answer in answers] == [2, 3]
    assert answers[0].instance == answers[1].instance
