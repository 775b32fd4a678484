"""What an operation of the admin API is. The same tables are served and described."""

from collections.abc import Awaitable, Callable, Iterable
from typing import NamedTuple

from aiohttp import web

from hotseat.api.control_plane import ControlPlane
from hotseat.api.listing import FILTERS, Row, page
from hotseat.model.values import to_json

PREFIX = "/api/v1"
LIST_QUERY = (*FILTERS, "search", "limit", "cursor")

Handler = Callable[[ControlPlane, web.Request], Awaitable[web.StreamResponse]]


class Operation(NamedTuple):
    """It answers one value of type `answer`, or a list of `items`, or else plain text."""

    method: str
    path: str
    summary: str
    handler: Handler
    query: tuple[str, ...] = ()
    answer: type | None = None
    items: type | None = None
    takes: str | None = None
    gives: str = "application/json"
    open: bool = False
    required: tuple[str, ...] = ()
    confidential: bool = False

    @property
    def for_readers(self) -> bool:
        """Whether the read-only token may call it."""
        return self.method == "GET" and not self.confidential


def respond(value: object) -> web.Response:
    return web.Response(body=to_json(value), content_type="application/json")


def list_operation(
    plural: str,
    items: type,
    rows: Callable[[ControlPlane], Awaitable[Iterable[Row]]],
    summary: str = "",
    query: tuple[str, ...] = LIST_QUERY,
) -> Operation:
    path, summary = f"{PREFIX}/{plural}", summary or f"List {plural}"
    return Operation("GET", path, summary, _listing(rows), query, items=items)


def _listing(rows: Callable[[ControlPlane], Awaitable[Iterable[Row]]]) -> Handler:
    async def handle(plane: ControlPlane, request: web.Request) -> web.Response:
        return respond(page(await rows(plane), request.query))

    return handle
