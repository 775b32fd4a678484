import pytest

from harness import function, pool
from harness.server import send


def named(name, namespace="default", **spec):
    return function(name, namespace, env={"VERSION": f"{name}.{namespace}"}, **spec)


@pytest.fixture(scope="module")
def server(module_up):
    return module_up(
        pool(),
        pool(namespace="team", warm={"min": 0}),
        named("app"),
        named("app", "team"),
        named("shop", routes=[{"host": "shop.test", "prefix": "/cart"}]),
        named(
            "routed",
            routes=[
                {"host": "{tenant}.test"},
                {"prefix": "/api", "stripPrefix": True, "methods": ["GET", "POST"]},
                {"prefix": "/t/{tenant}", "stripPrefix": True},
                {"prefix": "/fixed", "tenant": "acme"},
            ],
        ),
        named("both", direct=True, routes=[{"prefix": "/api/v2"}, {"prefix": "/fn"}]),
        named("strict", tenants={"required": True, "pattern": "[a-z]+", "max": 1}),
    )


def ask(server, path, headers=None, method="GET"):
    return server.call(path, function=None, headers=headers, method=method)


def function_header(name):
    return {"X-Hotseat-Function": name}


@pytest.mark.parametrize(
    ("path", "headers", "reached", "seen_path", "prefix"),
    [
        ("/cart", {"Host": "shop.test", **function_header("app")}, "shop.default", "/cart", None),
        ("/cart/1", {"Host": "SHOP.test.:80"}, "shop.default", "/cart/1", None),
        ("/fn/both/x", function_header("app"), "app.default", "/fn/both/x", None),
        ("/api/x", function_header("app.default"), "app.default", "/api/x", None),
        ("/healthz", function_header("app.team"), "app.team", "/healthz", None),
        ("/fn/app/a%2Fb//c", {}, "app.default", "/a%2Fb//c", "/fn/app"),
        ("/fn/app.team", {}, "app.team", "/", "/fn/app.team"),
        ("/fn/both/", {}, "both.default", "/", "/fn/both"),
        ("/api", {}, "routed.default", "/", "/api"),
        ("/api/v22", {}, "routed.default", "/v22", "/api"),
        ("/api/v2/x", {}, "both.default", "/api/v2/x", None),
    ],
)
def test_a_request_reaches_the_first_function_that_it_names(
    server, path, headers, reached, seen_path, prefix
):
    seen = ask(server, path + "?q=/1", headers).json
    assert (seen["version"], seen["path"], seen["query"]) == (reached, seen_path, "q=/1")
    assert dict(seen["headers"]).get("x-forwarded-prefix") == prefix


@pytest.mark.parametrize("path", ["/", "/carts", "/fn/app/", "/api", "/healthz"])
def test_a_host_with_routes_reaches_nothing_else(server, path):
    answer = ask(server, path, {"Host": "shop.test", **function_header("app")})
    assert (answer.status, answer.error) == (404, "unknown-function")


def test_a_function_with_routes_is_not_direct_unless_it_says_so(server):
    for answer in (ask(server, "/fn/routed/"), ask(server, "/", function_header("routed"))):
        assert answer.status == 404
        assert "direct: true" in answer.json["detail"]


@pytest.mark.parametrize("path", ["/", "/apis", "/fn/nope/", "/fn/app.nope/", "/fn/strict.team"])
def test_a_request_for_no_function_is_404(server, path):
    assert ask(server, path).error == "unknown-function"


def test_healthz_is_the_routers_own_when_nothing_else_is_named(server):
    answer = ask(server, "/healthz")
    assert (answer.status, answer.instance) == (200, None)
    assert ask(server, "/healthz", method="POST").status == 404


def test_a_route_takes_only_its_methods(server):
    assert ask(server, "/api", method="HEAD").status == 200
    answer = ask(server, "/api", method="DELETE")
    assert (answer.status, answer.error) == (405, "method-not-allowed")
    assert answer.headers["Allow"] == "GET, HEAD, POST"


@pytest.mark.parametrize("rest", ["/../x", "/%2e%2E/x", "/..%2fx", "/..", "/..;/x", "/..#"])
def test_a_path_cannot_climb_out_of_its_routes_prefix(server, rest):
    assert ask(server, "/fixed" + rest).error == "bad-request"


@pytest.mark.parametrize(
    ("path", "headers", "tenant"),
    [
        ("/", {"Host": "ACME.test", "X-Hotseat-Tenant": "other"}, "acme"),
        ("/t/%61cme/x", {"X-Hotseat-Tenant": "other"}, "acme"),
        ("/fixed", {"X-Hotseat-Tenant": "other"}, "acme"),
        ("/api", {"X-Hotseat-Tenant": "acme"}, "acme"),
        ("/api", {"X_Hotseat_Tenant": "acme"}, "default"),
        ("/api", {}, "default"),
    ],
)
def test_the_tenant_comes_from_the_route_else_the_header(server, path, headers, tenant):
    seen = ask(server, path, headers).json
    assert seen["tenant"] == tenant
    assert [value for name, value in seen["headers"] if "tenant" in name] == [tenant]


def test_a_tenant_in_a_host_is_one_label(server):
    assert ask(server, "/", {"Host": "a.b.test"}).status == 404


def test_a_tenant_is_any_text_compared_byte_for_byte(server):
    tenants = ["\u00e9", "e\u0301", "\u00c9", "../$(a) 'b'/%41", "x" * 253]
    answers = [server.call(tenant=tenant) for tenant in tenants]
    assert [answer.json["tenant"] for answer in answers] == tenants
    assert len({answer.instance for answer in answers}) == len(tenants)
    assert not any("$(a)" in str(path) for path in server.state.rglob("*"))
    assert b"$(a)" not in send(server.api_port, "GET", "/metrics", {}).body


@pytest.mark.parametrize("tenant", ["", "x" * 254, "\u00e9" * 127, "a\tb", "a\u0085b"], ids=len)
def test_a_tenant_outside_the_limits_is_refused(server, tenant):
    answer = server.call(tenant=tenant)
    assert (answer.status, answer.error) == (400, "bad-tenant")


@pytest.mark.parametrize("segment", ["%ff", "a%0d%0aX-Forged:1", "%20a", "a%00"])
def test_a_tenant_in_a_path_cannot_break_out_of_its_header(server, segment):
    assert ask(server, f"/t/{segment}").error == "bad-tenant"


def test_a_repeated_tenant_or_function_is_refused(server):
    assert server.call(tenant="a", headers={"x-hotseat-tenant": "b"}).error == "bad-tenant"
    assert server.call(headers={"x-hotseat-function": "both"}).error == "bad-request"


def test_a_function_may_require_restrict_and_limit_its_tenants(server):
    missing, unlike, first, second = (
        server.call(tenant=tenant, function="strict") for tenant in (None, "abc1", "abc", "def")
    )
    assert (missing.error, unlike.error, first.status) == ("bad-tenant", "bad-tenant", 200)
    assert "[a-z]+" in unlike.json["detail"]
    assert (second.status, second.error) == (503, "no-capacity")
    assert "tenants.max" in second.json["detail"]
    assert server.call(tenant="abc", function="strict").start == "reused"
