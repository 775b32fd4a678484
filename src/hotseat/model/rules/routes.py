"""The rules of a route."""

import ipaddress
import re

from hotseat.model.functions import Route
from hotseat.model.keys import parse_tenant
from hotseat.model.path_templates import path_template
from hotseat.model.rules.terms import VISIBLE_ASCII, Mistakes
from hotseat.model.text import quoted

TENANT_PLACEHOLDER = "{tenant}"

_LABEL = re.compile(r"[a-z0-9_]([-a-z0-9_]{0,61}[a-z0-9_])?")
_METHOD = re.compile(r"[-!#$%&'+.^_`|~0-9A-Z]+")
_DOT_SEGMENT = re.compile(r"(\.|%2e){1,2}", re.IGNORECASE)


def check_route(route: Route, field: str) -> Mistakes:
    if route.host and (problem := _host_problem(route.host)):
        yield f"{field}.host", f"{quoted(route.host)} {problem}"
    if problem := _prefix_problem(route.prefix):
        yield f"{field}.prefix", f"{quoted(route.prefix)} {problem}"
    if route.path is not None and (problem := _path_problem(route)):
        yield f"{field}.path", f"{quoted(route.path)} {problem}"
    for index, method in enumerate(route.methods):
        if not _METHOD.fullmatch(method):
            cure = "write one such as GET, or leave methods out to allow all"
            yield f"{field}.methods[{index}]", f"{quoted(method)} is not an HTTP method; {cure}"
    if route.tenant is not None:
        try:
            parse_tenant(route.tenant.encode(errors="surrogatepass"))
        except ValueError as error:
            yield f"{field}.tenant", f"{error}; write another, or remove it"
    places = ["host"] * (route.host or "").count(TENANT_PLACEHOLDER)
    places += ["prefix"] * route.prefix.count(TENANT_PLACEHOLDER)
    places += ["path"] * len(re.findall(r"\{tenant[:}]", route.path or ""))
    places += ["tenant"] * (route.tenant is not None)
    if len(places) > 1:
        where = " and ".join(dict.fromkeys(places))
        yield f"{field}.{places[-1]}", f"the tenant is named more than once, in {where}; keep one"


def _host_problem(host: str) -> str | None:
    if host.startswith("[") and host.endswith("]"):
        try:
            ipaddress.IPv6Address(host[1:-1])
        except ValueError:
            return "is not an IPv6 address; write one such as [::1]"
        return None
    if "/" in host:
        return "has a scheme or a path; write the host alone, and put the path in prefix"
    if ":" in host:
        return "has a port; write the host alone, which matches on every port"
    if "*" in host:
        return 'has a wildcard; write "{tenant}.example.com", or leave host out to match any'
    if not host.isascii():
        return "is not ASCII; write its xn-- form, which is what browsers send"
    labels = [label for label in host.split(".") if label != TENANT_PLACEHOLDER]
    if any("{" in label for label in labels):
        return 'may only have {tenant} as a whole label; write it like "{tenant}.example.com"'
    if len(host) > 253 or not all(_LABEL.fullmatch(label) for label in labels):
        return "is not a lower-case host name or an IP address; write one such as api.example.com"
    return None


def _path_problem(route: Route) -> str | None:
    if route.prefix != "/":
        return "stands beside a prefix; keep one of them"
    if not route.path or not route.path.startswith("/"):
        return "does not start with /; write it like /users/{id}"
    try:
        shape = path_template(route.path).shape
    except ValueError as error:
        return str(error)
    if any(re.search(r"[?#]|%[0-9A-Fa-f]{2}", part) for variable, part in shape if not variable):
        return "has a query, a fragment or an escape; write the path alone, and decoded"
    return None


def _prefix_problem(prefix: str) -> str | None:
    if not prefix.startswith("/"):
        return "does not start with /; write it like /api"
    if not VISIBLE_ASCII.fullmatch(prefix) or "\\" in prefix:
        return "has a space, a backslash or a character outside ASCII; percent-encode it"
    if "?" in prefix or "#" in prefix:
        return "has a query or a fragment; write the path alone"
    segments = [s for s in prefix[1:].split("/") if s != TENANT_PLACEHOLDER and prefix != "/"]
    if any(not segment or _DOT_SEGMENT.fullmatch(segment) for segment in segments):
        return 'has an empty, "." or ".." segment; write it like /api/v1'
    if any("{" in segment or "}" in segment for segment in segments):
        return 'may only have {tenant} as a whole segment; write it like "/t/{tenant}"'
    if "*" in prefix:
        return "has a wildcard; remove it, since a prefix matches every path below it"
    return None
