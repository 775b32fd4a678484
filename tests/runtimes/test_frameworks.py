import hashlib
import os

import pytest
from websockets.sync.client import connect

from harness import APPS, function, pool, until

SHAPES = {
    "sync-asgi": """
async def inner(scope, receive, send):
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": b"ok"})
def app(scope, receive, send):
    return inner(scope, receive, send)
""",
    "runs-a-loop": """
import asyncio
body = asyncio.run(asyncio.sleep(0, b"ok"))
def app(environ, start_response):
    start_response("200 OK", [])
    return [body]
""",
    "keeps-the-loop": """
import asyncio
task = asyncio.get_event_loop().create_task(asyncio.sleep(0, b"ok"))
async def app(scope, receive, send):
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": await task})
""",
}
MISTAKES = {
    "no-attribute": ("application = 1", 'has no "app"'),
    "not-callable": ("app = {}", "neither an ASGI nor a WSGI"),
    "one-argument": ("def app(request): ...", "neither an ASGI nor a WSGI"),
    "no-dependency": ("import absent_dependency", "raised ModuleNotFoundError"),
    "exits": ("import os; os._exit(3)", "its process"),
}


@pytest.fixture(scope="module")
def server(module_up):
    def code(name):
        return {"path": str(APPS / name)}

    return module_up(
        pool(preload=["fastapi", "flask", "django.core.management", "django.db.models"]),
        function("shop", code=code("fastapi_shop")),
        function("brief-shop", code=code("fastapi_shop"), idleTimeout="200ms"),
        function("notes", code=code("flask_notes"), handler="notes:app"),
        function("factory", code=code("flask_notes"), handler="notes:create_app"),
        function("no-module", code=code("flask_notes")),
        function("django-wsgi", code=code("django_site"), handler="mysite.wsgi:application"),
        function("django-asgi", code=code("django_site"), handler="mysite.asgi:application"),
        *(function(name, code={"inline": text}) for name, text in SHAPES.items()),
        *(function(name, code={"inline": text}) for name, (text, _) in MISTAKES.items()),
    )


def post(server, function, path, tenant, body, kind="text/plain"):
    headers = {"Content-Type": kind}
    return server.call(path, tenant, function=function, method="POST", body=body, headers=headers)


def seen(server, tenant):
    return server.call("/seen", tenant, function="notes").json


def test_fastapi_keeps_its_lifespan_state_for_each_tenant(server):
    def add(tenant, name):
        body = f'{{"name": "{name}"}}'
        return post(server, "shop", "/basket", tenant, body, "application/json").json

    add("acme", "anvil")
    assert add("globex", "globe") == {"owner": "globex", "basket": ["globe"]}
    assert add("acme", "rocket") == {"owner": "acme", "basket": ["anvil", "rocket"]}


def test_fastapi_serves_a_websocket(server):
    url = f"ws://127.0.0.1:{server.port}/fn/shop/chat"
    with connect(url, additional_headers={"X-Hotseat-Tenant": "acme"}, proxy=None) as socket:
        socket.send("hello")
        assert socket.recv(30) == "acme: hello"


def test_lifespan_shutdown_runs_when_a_seat_is_reaped(server, logs):
    assert server.call("/openapi.json", function="brief-shop").status == 200
    until(lambda: "shop closed" in logs("brief-shop"))


def test_a_failed_lifespan_start_is_named_to_the_caller_and_explained_in_the_log(server, logs):
    answer = server.call("/", "unlucky", function="shop")

    assert (answer.status, answer.error) == (502, "start-failed")
    assert b"lifespan" in answer.body
    assert b"the database is away" not in answer.body
    assert "the database is away" in logs("shop")


@pytest.mark.parametrize("name", ["django-wsgi", "django-asgi"])
def test_django_renders_templates_from_a_database_of_each_tenants_own(server, name):
    def visit(tenant, visitor):
        form = "application/x-www-form-urlencoded"
        return post(server, name, "/visits/", tenant, f"name={visitor}", form).body.strip()

    visit("acme", "first")
    assert visit("globex", "other") == b"<main>[other]</main>"
    assert visit("acme", "second") == b"<main>[first][second]</main>"


@pytest.mark.parametrize("name", ["notes", "factory"])
def test_flask_finds_its_templates_and_a_relative_database(server, name):
    post(server, name, "/notes", "acme", "one")

    assert post(server, name, "/notes", "globex", "x").body == b"<h1>globex</h1><p>x</p>"
    assert post(server, name, "/notes", "acme", "two").body == b"<h1>acme</h1><p>one</p><p>two</p>"
    assert b"{{ tenant }}" in server.call("/source", "acme", function=name).body


def test_flask_reads_a_chunked_upload_whole(server):
    pieces = [os.urandom(100_000) for _ in range(20)]
    answer = post(server, "notes", "/upload", "acme", iter(pieces))
    assert answer.body.decode() == hashlib.sha256(b"".join(pieces)).hexdigest()


def test_an_upload_that_is_cut_short_does_not_read_as_a_whole_one(server):
    with server.connect(
        b"POST /fn/notes/upload HTTP/1.1\r\nHost: x\r\nX-Hotseat-Tenant: cut\r\n"
        b"Transfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n"
    ):
        until(lambda: seen(server, "cut"))
    until(lambda: len(seen(server, "cut")) > 1)
    assert seen(server, "cut") == ["upload began", "upload failed"]


@pytest.mark.parametrize("unread_pieces", [0, 3])
def test_an_endless_generator_is_closed_when_its_caller_leaves(server, unread_pieces):
    tenant = f"leaves-{unread_pieces}"
    with server.connect(
        b"POST /fn/notes/endless HTTP/1.1\r\nHost: x\r\nX-Hotseat-Tenant: %b\r\n"
        b"Content-Length: %d\r\n\r\n" % (tenant.encode(), unread_pieces)
    ) as caller:
        received = b""
        for number in range(unread_pieces + 1):
            while received.count(b"tick") <= 2 * number:
                data = caller.recv(4096)
                assert data
                received += data
            if number < unread_pieces:
                caller.sendall(b"x")
    until(lambda: seen(server, tenant) == ["generator closed"], 10)


@pytest.mark.parametrize("name", SHAPES)
def test_an_app_of_an_unusual_shape_is_served(server, name):
    answer = server.call(function=name)
    assert (answer.status, answer.body) == (200, b"ok")


@pytest.mark.parametrize("name", [*MISTAKES, "no-module"])
def test_a_handler_that_cannot_be_served_is_named(server, name):
    answer = server.call(function=name)

    assert (answer.status, answer.error) == (502, "start-failed")
    assert MISTAKES.get(name, (None, 'no module "main"'))[1] in answer.json["detail"]
