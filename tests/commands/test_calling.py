import hashlib
import json
import signal

import pytest

from harness import function, pool


@pytest.fixture(scope="module")
def server(quick_up):
    routes = [
        {"host": "{tenant}.example.test", "prefix": "/hook", "methods": ["POST"]},
        {"prefix": "/read/{tenant}", "stripPrefix": True, "methods": ["GET"]},
    ]
    strict = function("strict", tenants={"required": True})
    return quick_up(pool(), function(), function("routed", routes=routes), strict)


def invoke(server, *arguments, **settings):
    return json.loads(server.cli("invoke", *arguments, **settings).stdout)


def test_invoke_sends_tenant_path_headers_and_body(server):
    arguments = ["app", "/a b?x=1", "--tenant", "Zoë", "-H", "x-note: hi", "-d", "@-"]

    seen = invoke(server, *arguments, stdin='{"n": 1}')

    assert [seen[k] for k in ("tenant", "method", "path", "query")] == [
        "Zoë",
        "POST",
        "/a%20b",
        "x=1",
    ]
    assert seen["sha256"] == hashlib.sha256(b'{"n": 1}').hexdigest()
    assert {("x-note", "hi"), ("content-type", "application/json")} <= set(
        map(tuple, seen["headers"])
    )


def test_a_header_can_come_from_its_variable(server):
    seen = invoke(server, "app", env={"HOTSEAT_HEADER": "X-Note: two words"})

    assert ["x-note", "two words"] in seen["headers"]


def test_invoke_takes_the_route_that_allows_its_method(server):
    read = invoke(server, "routed", "-t", "acme")
    written = invoke(server, "routed", "-t", "acme", "-d", "x")

    assert (read["tenant"], read["path"]) == ("acme", "/")
    assert (written["tenant"], written["path"]) == ("acme", "/hook")


def test_the_apps_error_is_printed_and_fails_the_command(server):
    done = server.cli("invoke", "app", "/?status=418", "-i", status=1)

    assert done.stdout.startswith("HTTP/1.1 418")
    assert '"tenant": "default"' in done.stdout


def test_a_refusal_is_shown_even_if_it_comes_before_a_large_body_has_gone(server):
    server.write("large", "x" * 30_000_000)

    assert "400 bad-tenant" in server.cli("invoke", "strict", "-d", "@large", status=1).stderr


def test_an_answer_that_is_cut_off_fails_the_command(server, spawn):
    process = spawn(server, "invoke", "app", "/?stream=1&until=/nowhere", "-t", "cut")
    assert process.stdout.readline() == "data: first\n"

    server.call("/?exit=1", "cut", method="POST")

    assert process.wait(30) == 1
    assert "no whole answer" in process.stderr.read()


@pytest.mark.parametrize("arguments", [("-H", "no colon"), ("-d", "@nowhere"), ("-X", "GE\nT")])
def test_a_request_that_cannot_be_sent_exits_2(server, arguments):
    assert server.cli("invoke", "app", *arguments, status=2).stderr


def test_logs_are_a_tenants_own_and_outlive_the_instance(server):
    instance = server.call("/?print=from-one", "one").instance
    server.call("/?print=from-two", "two")
    server.call("/?exit=0", "one", method="POST")

    assert server.cli("logs", "app", "--tenant", "one").stdout == "from-one\n"
    assert f"[{instance}] from-one\n" in server.cli("logs", "app").stdout


def test_following_goes_on_into_the_next_instance_until_ctrl_c(server, spawn):
    server.call("/?print=first", "followed")
    follow = spawn(server, "logs", "app", "-t", "followed", "-f")
    assert follow.stdout.readline() == "first\n"

    server.api("DELETE", "/api/v1/seats?function=app&tenant=followed")
    server.call("/?print=second", "followed")

    assert follow.stdout.readline() == "second\n"
    follow.send_signal(signal.SIGINT)
    assert (follow.stderr.read().strip(), follow.wait()) == ("Aborted!", 1)


def test_following_does_not_hold_up_the_server_and_says_when_it_has_gone(up, spawn):
    server = up(pool(), function())
    server.call("/?print=first")
    follow = spawn(server, "logs", "app", "-f")
    follow.stdout.readline()

    assert server.stop() == 0

    assert follow.wait(30) == 1
    assert f"Hotseat at http://127.0.0.1:{server.api_port}" in follow.stderr.read()
