"""Single requests, on a connection of their own."""

import contextlib
import http.client
from collections.abc import Mapping
from dataclasses import dataclass
from email.message import Message

from benchmarks.errors import CannotMeasure
from benchmarks.processes import HOST

FUNCTION = "app"


@dataclass(frozen=True)
class Answer:
    status: int
    headers: Message
    body: bytes


def addressed(tenant: str, function: str = FUNCTION) -> dict[str, str]:
    return {"X-Hotseat-Function": function, "X-Hotseat-Tenant": tenant}


def connect(port: int) -> contextlib.closing[http.client.HTTPConnection]:
    return contextlib.closing(http.client.HTTPConnection(HOST, port, timeout=60))


def try_get(port: int, path: str, headers: Mapping[str, str]) -> Answer | None:
    """None while nothing listens on the port."""
    with connect(port) as connection:
        try:
            connection.connect()
        except ConnectionRefusedError:
            return None
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return Answer(response.status, response.headers, response.read())


def get_if_ok(port: int, path: str, headers: Mapping[str, str]) -> Answer | None:
    answer = try_get(port, path, headers)
    return answer if answer and answer.status == 200 else None


def get(port: int, path: str, headers: Mapping[str, str]) -> Answer:
    answer = try_get(port, path, headers)
    if answer is None:
        raise CannotMeasure(f"nothing listens on port {port} any more")
    if answer.status != 200:
        raise CannotMeasure(f"GET {path} answered {answer.status}: {answer.body[:500]!r}")
    return answer
