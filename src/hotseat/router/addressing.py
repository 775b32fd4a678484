"""Which function and tenant a request is for."""

import re
from collections.abc import Sequence
from urllib.parse import unquote_to_bytes

from hotseat.decisions.routes import Match, RouteTable
from hotseat.model.keys import DEFAULT_NAMESPACE, DEFAULT_TENANT, Key, parse_tenant
from hotseat.model.problems import ErrorCode, Problem
from hotseat.proxy.heads import Request
from hotseat.proxy.terms import Reply
from hotseat.router.admission import PATH_PREFIX, Admission
from hotseat.router.dialects import Address, Dialect
from hotseat.wire.messages import Policy

# A route's variables are noted under their names after this, with which no header begins.
VARIABLE_MARK = b":"

_DEFAULT_TENANT = DEFAULT_TENANT.encode()
_DIRECT_PATH = re.compile(rb"/fn/([^/?]*)")
_DOT_SEGMENT = re.compile(rb"[/\\]\.\.(?:[/\\;#]|\Z)")
_HEALTHY = Reply(200, b"Content-Type: text/plain\r\n", b"ok\n")
_HOW_TO_ADDRESS = "name one with the path /fn/NAME or the header X-Hotseat-Function"


class Directory:
    """The functions, by every way of reaching them."""

    def __init__(self, admission: Admission, dialects: Sequence[Dialect] = ()) -> None:
        self._admission = admission
        self._dialects = dialects
        self.policies: dict[Key, Policy] = {}
        self._direct: dict[bytes, Policy] = {}
        self._routes = RouteTable()

    def put(self, policy: Policy) -> None:
        self.remove(policy.key)
        self.policies[policy.key] = policy
        self._routes.put(policy.key, policy.created_at, policy.routes)
        if policy.direct:
            self._direct.update(dict.fromkeys(_spellings(policy.key), policy))

    def remove(self, key: Key) -> None:
        self.policies.pop(key, None)
        self._routes.remove(key)
        for spelling in _spellings(key):
            self._direct.pop(spelling, None)

    def resolve(self, request: Request) -> Address | Reply:
        """Address a request, removing a prefix from its target where that is due.

        A Reply is the router's own answer. Raises Problem.
        """
        if self._routes.has_hosts:
            matches = self._routes.for_host(request.host, _path(request))
            if matches is not None:
                return self._take_route(request, matches, "this host has no route for this path")

        prefix = b""
        name = request.noted.get(b"x-hotseat-function")
        if name is None:
            for dialect in self._dialects:
                if address := dialect.address(request, self.policies):
                    return address
            direct = _DIRECT_PATH.match(request.target)
            if not direct:
                return self._resolve_by_path(request)
            prefix, name = direct[0], direct[1]
            strip_prefix(request, prefix)
        policy = self._direct.get(name)
        if policy is None:
            raise self._not_direct(name)
        return policy, named_tenant(request, policy), prefix

    def _resolve_by_path(self, request: Request) -> Address | Reply:
        path = _path(request)
        if path.startswith(PATH_PREFIX) and (
            own := self._admission.by_path(request, self.policies)
        ):
            return own
        matches = self._routes.for_any_host(path)
        if not matches and path == b"/healthz" and request.method in (b"GET", b"HEAD"):
            return _HEALTHY
        return self._take_route(
            request, matches, f"this request names no function; {_HOW_TO_ADDRESS}"
        )

    def _take_route(self, request: Request, matches: list[Match], otherwise: str) -> Address:
        if not matches:
            raise Problem(ErrorCode.UNKNOWN_FUNCTION, otherwise)
        for entry, tenant, prefix, variables in matches:
            if entry.methods and request.method not in entry.methods:
                continue
            # The app may resolve them, and so serve a path that the route does not expose.
            if prefix and _DOT_SEGMENT.search(unquote_to_bytes(_path(request))):
                raise Problem(ErrorCode.BAD_REQUEST, 'the path has a ".." segment; resolve it')
            policy = self.policies[entry.function]
            for name, value in variables:
                request.noted[VARIABLE_MARK + name] = value
            stripped = prefix if entry.strip_prefix else b""
            strip_prefix(request, stripped)
            return policy, named_tenant(request, policy) if tenant is None else tenant, stripped
        allowed = b", ".join(sorted({m for match in matches for m in match.entry.methods})).decode()
        raise Problem(
            ErrorCode.METHOD_NOT_ALLOWED,
            f"this route does not take {request.method.decode()}; use {allowed}",
            headers={"Allow": allowed},
        )

    def _not_direct(self, spelling: bytes) -> Problem:
        if b"\n" in spelling:
            return Problem(ErrorCode.BAD_REQUEST, "X-Hotseat-Function is repeated; send it once")
        text = spelling[:128].decode(errors="replace")
        name, _, namespace = text.partition(".")
        if Key(namespace or DEFAULT_NAMESPACE, name) in self.policies:
            detail = f'function "{text}" is reached by its routes; use one, or set "direct: true"'
        else:
            detail = f'there is no function "{text}"; "hotseat get functions" lists them'
        return Problem(ErrorCode.UNKNOWN_FUNCTION, detail)


def admit_tenant(policy: Policy, raw: bytes) -> str:
    """The tenant as text, if the function takes it. Raises Problem."""
    try:
        tenant = parse_tenant(raw)
    except ValueError as error:
        hint = "; send X-Hotseat-Tenant once" if b"\n" in raw else ""
        raise Problem(ErrorCode.BAD_TENANT, f"{error}{hint}") from None
    if not policy.tenants.admits(tenant):
        raise Problem(
            ErrorCode.BAD_TENANT,
            f'function "{policy.key}" takes only tenants that match {policy.tenants.pattern}',
        )
    return tenant


def named_tenant(request: Request, policy: Policy) -> bytes:
    """The header's tenant, or else the default one. Raises Problem."""
    tenant = request.noted.get(b"x-hotseat-tenant")
    if tenant is not None:
        return tenant
    if policy.tenants.required:
        raise Problem(
            ErrorCode.BAD_TENANT,
            f'function "{policy.key}" needs a tenant; send the header X-Hotseat-Tenant',
        )
    return _DEFAULT_TENANT


def _spellings(key: Key) -> set[bytes]:
    return {str(key).encode(), f"{key.name}.{key.namespace}".encode()}


def _path(request: Request) -> bytes:
    return request.target.partition(b"?")[0]


def strip_prefix(request: Request, prefix: bytes) -> None:
    if prefix:
        rest = request.target[len(prefix) :]
        request.target = rest if rest.startswith(b"/") else b"/" + rest
