"""Reading a request's query. Each raises InvalidInput."""

import re

from aiohttp import web

from hotseat.model.errors import InvalidInput
from hotseat.model.keys import DEFAULT_NAMESPACE, NAME_PATTERN, Key, SeatKey, parse_tenant
from hotseat.model.text import quoted
from hotseat.model.values import Duration

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


def function_of(request: web.Request) -> Key:
    query = request.query
    key = Key(query.get("namespace", DEFAULT_NAMESPACE), query.get("function", ""))
    for field, name in zip(("namespace", "function"), key, strict=True):
        if not re.fullmatch(NAME_PATTERN, name):
            raise InvalidInput(f"{field} {quoted(name)} is not a name; use a-z, 0-9 and -")
    return key


def tenant_of(request: web.Request, field: str = "tenant") -> str | None:
    try:
        return parse_tenant(request.query[field].encode()) if field in request.query else None
    except ValueError as error:
        raise InvalidInput(str(error)) from None


def seat_of(request: web.Request) -> SeatKey:
    function, tenant = function_of(request), tenant_of(request)
    if tenant is None:
        raise InvalidInput("name the seat's tenant")
    return SeatKey(function, tenant)


def flag(request: web.Request, field: str) -> bool:
    value = _BOOLEANS.get(request.query.get(field, "false").lower())
    if value is None:
        raise InvalidInput(f"{field} must be true or false")
    return value


def seconds(request: web.Request, field: str, default: str) -> float:
    try:
        return Duration(request.query.get(field, default)).seconds
    except ValueError as error:
        raise InvalidInput(f"{field}: {error}") from None
