"""Filtering and paging a list."""

import base64
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import msgspec

from hotseat.model.errors import InvalidInput

FILTERS = ("namespace", "function", "tenant")


class Row(NamedTuple):
    """An item, its place in the list, and its value for each filter. None matches no filter."""

    item: object
    order: tuple[str, ...]
    namespace: str
    function: str | None = None
    tenant: str | None = None


def page(rows: Iterable[Row], query: Mapping[str, str]) -> dict[str, object]:
    """A cursor is the last item's place, so paging misses nothing that stays in the list."""
    filters = [(name, query[name]) for name in FILTERS if name in query]
    after = read_cursor(query["cursor"]) if query.get("cursor") else ()
    chosen = [
        row
        for row in rows
        if row.order > after and all(getattr(row, name) == value for name, value in filters)
    ]
    chosen.sort(key=lambda row: row.order)
    limit = read_limit(query["limit"]) if "limit" in query else len(chosen)
    answer: dict[str, object] = {"items": [row.item for row in chosen[:limit]]}
    if len(chosen) > limit:
        answer["cursor"] = cursor_at(chosen[limit - 1].order)
    return answer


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
