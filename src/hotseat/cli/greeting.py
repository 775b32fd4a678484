"""What `hotseat up` says once it serves."""

import shlex
from collections.abc import Sequence

from hotseat.client.calling import address, route_for
from hotseat.model.errors import InvalidInput
from hotseat.model.functions import Function

_EXAMPLE_TENANTS = ("acme", "default", "acme-1", "1", "ACME")
_PLACEHOLDER = "your-tenant"


def greeting(router_url: str, api_url: str, functions: Sequence[Function]) -> str:
    return (
        f"Hotseat serves on {router_url} (admin API: {api_url})\n"
        f'Its dashboard is at {api_url}/ and "hotseat dashboard" prints a link that signs you in.\n'
        f"{_hint(router_url, functions)}"
    )


def _hint(router_url: str, functions: Sequence[Function]) -> str:
    if not functions:
        return (
            "There is no function yet. Run this in the folder of a hotseat.yaml, name a manifest, "
            'or see "hotseat init" and "hotseat apply".'
        )
    for function in functions:
        fixed = [route.tenant for route in function.spec.routes if route.tenant]
        for tenant in filter(function.spec.tenants.admits, (*_EXAMPLE_TENANTS, *fixed)):
            if line := _curl_line(router_url, function, tenant):
                return f"Try it:\n  {line}"
    if line := _curl_line(router_url, functions[0], _PLACEHOLDER):
        return f"Try it, with {_PLACEHOLDER} replaced by one that tenants.pattern admits:\n  {line}"
    return "No route names a tenant that tenants.pattern admits; change one of them."


def _curl_line(router_url: str, function: Function, tenant: str) -> str | None:
    try:
        methods = () if function.spec.is_direct else route_for(function, tenant).methods
    except InvalidInput:
        return None
    target, headers = address(function, tenant, "/")
    words = ["curl", "--globoff"] if "[" in target or "]" in target else ["curl"]
    if methods and "GET" not in methods:
        words += ["--head"] if methods[0] == "HEAD" else ["-X", methods[0]]
    for name, value in headers.items():
        words += ["-H", f"{name}: {value}"]
    return shlex.join([*words, router_url + target])
