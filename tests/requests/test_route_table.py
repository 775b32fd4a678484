from datetime import UTC, datetime

from hotseat.decisions.routes import RouteTable
from hotseat.model.functions import Route
from hotseat.model.keys import Key


def key(name):
    return Key("default", name)


def table(**routes):
    """Each function is younger than the one before."""
    made = RouteTable()
    for age, (name, route) in reversed(list(enumerate(routes.items()))):
        made.put(key(name), datetime.fromtimestamp(age, UTC), (route,))
    return made


def names(matches):
    return [match.entry.function.name for match in matches]


def test_longer_prefixes_come_first_then_literal_ones_then_older_functions():
    routes = table(
        root=Route(),
        wild=Route(prefix="/{tenant}"),
        old=Route(prefix="/a"),
        new=Route(prefix="/a/"),
        long=Route(prefix="/{tenant}/b"),
    )
    assert names(routes.for_any_host(b"/a/b/c")) == ["long", "old", "new", "wild", "root"]
    assert names(routes.for_any_host(b"//b")) == ["root"]


def test_an_exact_host_beats_one_with_a_tenant():
    routes = table(wild=Route(host="{tenant}.test"), exact=Route(host="www.test"))
    assert names(routes.for_host(b"www.test", b"/")) == ["exact"]
    assert [match.tenant for match in routes.for_host(b"Web.test:80", b"/")] == [b"web"]
    assert routes.for_host(b".test", b"/") is None


def test_an_ipv6_host_matches_with_and_without_a_port():
    routes = table(six=Route(host="[::1]"))
    assert names(routes.for_host(b"[::1]", b"/") + routes.for_host(b"[::1]:8", b"/")) == ["six"] * 2


def test_a_host_is_free_again_once_its_last_route_is_removed():
    routes = table(a=Route(host="h", prefix="/x/y"), b=Route(host="h", prefix="/x"), c=Route())
    routes.remove(key("b"))
    assert (names(routes.for_host(b"h", b"/x/y")), routes.for_host(b"h", b"/x")) == (["a"], [])
    routes.remove(key("a"))
    assert (routes.has_hosts, routes.for_host(b"h", b"/x/y")) == (False, None)


def test_routes_are_rivals_only_where_their_methods_overlap():
    routes = table(get=Route(methods=("GET",)), put=Route(methods=("PUT",)), all=Route())
    assert [rival[1:] for rival in routes.rivals(key("get"))] == [(key("all"), False)]
    assert [ahead for *_, ahead in routes.rivals(key("all"))] == [True, True]
