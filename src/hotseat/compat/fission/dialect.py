"""Fission's `/fission-function/` paths, and the headers that its router adds."""

import re
from collections.abc import Mapping

from hotseat.model.keys import DEFAULT_NAMESPACE, Key
from hotseat.model.pools import Runtime
from hotseat.proxy.heads import Request
from hotseat.router.addressing import VARIABLE_MARK, named_tenant, strip_prefix
from hotseat.router.dialects import Address
from hotseat.wire.messages import Policy

_DIRECT_PATH = re.compile(rb"(/fission-function/([-a-z0-9]+))(/[-a-z0-9]+)?(?=[/?]|\Z)")
# WSGI and CGI read `_` as `-`.
_CALLERS_OWN = re.compile(rb"(?im)^x[-_]fission[-_](?:function[-_]|params[-_]|full[-_]url).*\n")
_HEADERS = (
    b"X-Fission-Function-Uid: %b\r\nX-Fission-Function-Name: %b\r\n"
    b"X-Fission-Function-Namespace: %b\r\nX-Fission-Function-ResourceVersion: %d\r\n"
    b"X-Fission-Full-Url: %b\r\n"
)


class FissionDialect:
    runtime = Runtime.FISSION
    withheld: tuple[bytes, ...] = ()  # Other runtimes get a caller's X-Fission headers as sent.

    def address(self, request: Request, policies: Mapping[Key, Policy]) -> Address | None:
        path = _DIRECT_PATH.match(request.target)
        if path is None:
            return None
        first = path[2].decode()
        readings = [(Key(first, path[3][1:].decode()), path[0])] if path[3] else []
        for key, prefix in (*readings, (Key(DEFAULT_NAMESPACE, first), path[1])):
            policy = policies.get(key)
            if policy and policy.runtime is Runtime.FISSION and policy.direct:
                strip_prefix(request, prefix)
                return policy, named_tenant(request, policy), prefix
        return None

    def prepare(self, request: Request, policy: Policy, sent_target: bytes) -> bytes:
        if b"fission" in request.lines.lower():
            request.lines = _CALLERS_OWN.sub(b"", request.lines)
        name, namespace = policy.key.name.encode(), policy.key.namespace.encode()
        lines = _HEADERS % (policy.uid.encode(), name, namespace, policy.generation, sent_target)
        for variable, value in request.noted.items():
            if variable.startswith(VARIABLE_MARK):
                lines += b"X-Fission-Params-%b: %b\r\n" % (variable[1:], value)
        return lines
