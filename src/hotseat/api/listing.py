"""Filtering and paging a list."""

import base64
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import msgspec

from hotseat.model.errors import InvalidInput

FILTERS = ("namespace", "function", "tenant")
ORDERS = ("oldest", "newest")


class Later(NamedTuple):
    """An item that is made only if it is on the page."""

    make: Callable[[Any], object]
    of: object


class Row(NamedTuple):
    """An item, its place in the list, and its value for each filter. None matches no filter.

    A search looks at the function, the tenant and the `text`.
    """

    item: object
    order: tuple[str, ...]
    namespace: str | None
    function: str | None = None
    tenant: str | None = None
    text: str = ""


def page(rows: Iterable[Row], query: Mapping[str, str]) -> dict[str, object]:
    """A cursor is the last item's place, so paging misses nothing that stays in the list."""
    if query.get("order", ORDERS[0]) not in ORDERS:
        raise InvalidInput(f"order is {' or '.join(ORDERS)}")
    backwards, chosen = query.get("order") == "newest", list(rows)
    if query.get("cursor"):
        after = read_cursor(query["cursor"])
        chosen = [row for row in chosen if (row.order < after if backwards else row.order > after)]
    for name in FILTERS:
        if name in query:
            chosen = [row for row in chosen if getattr(row, name) == query[name]]
    if search := query.get("search"):
        chosen = [row for row in chosen if mentions(search, row.function, row.tenant, row.text)]
    chosen.sort(key=lambda row: row.order, reverse=backwards)
    limit = read_limit(query["limit"]) if "limit" in query else len(chosen)
    items = (row.item for row in chosen[:limit])
    answer: dict[str, object] = {
        "items": [item.make(item.of) if isinstance(item, Later) else item for item in items]
    }
    if len(chosen) > limit:
        answer["cursor"] = cursor_at(chosen[limit - 1].order)
    return answer


def mentions(search: str, *texts: str | None) -> bool:
    search = search.casefold()
    return any(text and search in text.casefold() for text in texts)


def cursor_at(place: tuple[str, ...]) -> str:
    return base64.urlsafe_b64encode(msgspec.json.encode(place)).decode().rstrip("=")


def read_limit(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,8}", text):
        raise InvalidInput("limit must be a whole number from 1 to 999999999")
    return int(text)


def read_cursor(text: str) -> tuple[str, ...]:
    try:
        return msgspec.json.decode(base64.urlsafe_b64decode(text + "=="), type=tuple[str, ...])
    except (ValueError, msgspec.DecodeError):
        raise InvalidInput("cursor is not one that this API gave; start without it") from None
