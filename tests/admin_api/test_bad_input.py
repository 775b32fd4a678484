import contextlib
import json
import socket

import pytest

from harness import function
from harness.server import send

ZEROS = "0" * 64


@pytest.mark.parametrize(
    ("request_line", "body", "status"),
    [
        *((f"GET seats?limit={x}", None, 400) for x in ("0", "-1", "", "x", "%D9%A3", "9" * 30)),
        *((f"GET events?cursor={x}", None, 400) for x in ("x", "%FF", "WzFd", "e30", "WyL_Il0")),
        ("GET nothing", None, 404),
        ("GET pools/default/nowhere", None, 404),
        ("GET pools/%00/%FF%2F..", None, 404),
        ("DELETE functions/default/nowhere", None, 404),
        ("POST functions/staging/other/restart", None, 404),
        ("PUT pools", None, 405),
        ("DELETE seats", None, 400),
        ("DELETE seats?function=app", None, 400),
        ("DELETE seats?function=app&tenant=", None, 400),
        ("DELETE seats?function=app&tenant=nobody", None, 404),
        ("GET logs", None, 400),
        ("GET logs?function=..%2F..", None, 400),
        ("GET logs?function=app&namespace=*", None, 400),
        ("GET logs?function=app&tenant=%00", None, 400),
        ("GET logs?function=app&follow=maybe", None, 400),
        ("GET code/..%2Ftoken", None, 400),
        (f"GET code/{ZEROS}", None, 404),
        (f"PUT code/{ZEROS}", b"something else", 400),
        ("POST apply", b"", 400),
        ("POST apply", b"\xff\xfe\xfd", 400),
        ("POST apply", b"a: [", 400),
        ("POST apply", b"42", 400),
        pytest.param("POST apply", b"[" * 100_000, 400, id="deep"),
        pytest.param("POST apply", b"#" * (5 << 20), 400, id="large"),
        pytest.param("POST apply", json.dumps(function(code={"path": "app"})), 400, id="relative"),
        pytest.param("POST apply", json.dumps(function(env={"A": "\ud800"})), 400, id="surrogate"),
    ],
)
def test_bad_input_gets_a_problem(server, request_line, body, status):
    method, path = request_line.split()

    answer = server.api(method, f"/api/v1/{path}", body)

    assert answer.status == answer.json["status"] == status, answer
    assert answer.headers["Content-Type"] == "application/problem+json"
    assert answer.error == answer.json["code"]
    assert answer.json["detail"]


def test_one_mistake_keeps_a_whole_manifest_from_being_applied(server):
    body = json.dumps([function("good"), function("bad", timeout="soon")])

    assert server.api("POST", "/api/v1/apply", body).status == 400
    assert server.items("functions", function="good") == []


def test_a_body_that_is_not_in_its_stated_encoding_is_refused(server):
    headers = {"Authorization": f"Bearer {server.token}", "Content-Encoding": "gzip"}

    assert send(server.api_port, "POST", "/api/v1/apply", headers, b"not gzip").status == 400


def test_malformed_http_is_refused_without_a_traceback_in_the_log(up):
    server = up()
    cut_off = f"PUT /api/v1/code/{ZEROS} HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n"
    for data in (
        b"\x16\x03\x01 TLS\r\n\r\n",
        b"GET /healthz HTTP/1.1\r\nHost: x\r\nContent-Length: -1\r\n\r\n",
        f"{cut_off}Authorization: Bearer {server.token}\r\n\r\nhalf".encode(),
    ):
        with socket.create_connection(("127.0.0.1", server.api_port), timeout=30) as connection:
            connection.sendall(data)
            connection.shutdown(socket.SHUT_WR)
            with contextlib.suppress(ConnectionError):
                assert connection.recv(12)[9:] in (b"400", b"")

    assert server.stop() == 0
    assert "Traceback" not in server.output
    assert not [path for path in (server.state / "code").rglob("*") if path.is_file()]
