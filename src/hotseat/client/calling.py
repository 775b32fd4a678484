"""How to reach a function through the router."""

from typing import NamedTuple
from urllib.parse import quote

from hotseat.model.errors import InvalidInput
from hotseat.model.functions import Auth, Function, Route
from hotseat.model.keys import DEFAULT_TENANT
from hotseat.model.rules.routes import TENANT_PLACEHOLDER

TOKEN_HEADER = "X-Hotseat-Token"

_KEPT_IN_A_PATH = "/?&=%:@!$'()*+,;[]"


class Call(NamedTuple):
    """A request to a router. If it `lacks_token`, its seat's is yet to be added."""

    method: str
    target: str
    headers: dict[str, str]
    lacks_token: bool


def call_of(
    function: Function,
    tenant: str | None,
    method: str | None,
    path: bytes,
    headers: dict[str, str],
    body: bytes | None,
) -> Call:
    """The names of `headers` are in title case. Those that address the call replace them."""
    method = (method or ("GET" if body is None else "POST")).upper()
    escaped = quote(b"/" + path.removeprefix(b"/"), safe=_KEPT_IN_A_PATH)
    target, addressing = address(function, tenant, escaped, method)
    lacks_token = function.spec.auth is Auth.TOKEN and TOKEN_HEADER not in headers
    return Call(method, target, headers | addressing, lacks_token)


def address(
    function: Function, tenant: str | None, path: str, method: str = "GET"
) -> tuple[str, dict[str, str]]:
    """The target and headers of a request for `path`: directly, or else below a route's prefix."""
    headers = {} if tenant is None else {"X-Hotseat-Tenant": tenant}
    if function.spec.is_direct:
        return f"/fn/{function.key}{path}", headers
    route = route_for(function, tenant, method)
    named = tenant or DEFAULT_TENANT
    if route.tenant or TENANT_PLACEHOLDER in f"{route.host}{route.prefix}":
        headers = {}
    if route.host:
        headers["Host"] = route.host.replace(TENANT_PLACEHOLDER, named)
    if route.path:
        # A path with variables is the caller's to spell out.
        whole = "{" not in route.path and path.partition("?")[0] == "/"
        return quote(route.path) + path[1:] if whole else path, headers
    prefix = route.prefix.replace(TENANT_PLACEHOLDER, quote(named, safe="")).rstrip("/")
    # An app that sees the prefix serves /hook, and need not serve /hook/.
    if prefix and not route.strip_prefix and path.partition("?")[0] == "/":
        path = path[1:]
    return prefix + path, headers


def route_for(function: Function, tenant: str | None, method: str = "GET") -> Route:
    """The first route that can name this tenant, if possible one that allows this method."""
    wanted = {method, "GET"} if method == "HEAD" else {method}

    def refuses(route: Route) -> bool:
        return bool(route.methods) and wanted.isdisjoint(route.methods)

    for route in sorted(function.spec.routes, key=refuses):
        # A host is read in lower case, so it could name another tenant than the one meant.
        in_host = TENANT_PLACEHOLDER in (route.host or "")
        fits_host = tenant is None or (quote(tenant, safe="") == tenant.lower() == tenant)
        if in_host and not (fits_host and "." not in (tenant or "")):
            continue
        if tenant is None or route.tenant in (None, tenant):
            return route
    raise InvalidInput(
        f"no route of {function.title} can name this tenant; a host takes only lower case, "
        'and "direct: true" on the function takes any'
    )
