"""The names that a running server has, for completion."""

import contextlib
import os
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path

from hotseat.cli.connecting import Server
from hotseat.cli.tables import Item, metadata
from hotseat.client.admin import Admin, Query, seat_query
from hotseat.model.errors import HotseatError
from hotseat.model.keys import DEFAULT_NAMESPACE, parse_key
from hotseat.model.resources import BY_PLURAL

_MAX_NAMES = 500
# For each kind on a command line, the list whose names follow it.
_NAMED_FROM = {
    **{plural: plural for plural in (*BY_PLURAL, "instances")},
    **dict.fromkeys(("seats", "events", "fns"), "functions"),
}


def live_names(parameter: str, values: Mapping[str, str], begun: str, seconds: float) -> list[str]:
    """Those that have come within that time. `values` are the command's other parameters."""
    names: list[str] = []

    def fetch() -> None:
        state = Path(os.path.expanduser(values.get("state_dir") or ".hotseat"))
        ca = Path(os.path.expanduser(values["ca"])) if values.get("ca") else None
        with contextlib.suppress(HotseatError, OSError):
            for name in _names(
                Server(values.get("api") or None, state, ca), parameter, values, begun
            ):
                names.append(name)

    fetching = threading.Thread(target=fetch, daemon=True)
    fetching.start()
    fetching.join(seconds)
    return names.copy()


def _names(server: Server, parameter: str, values: Mapping[str, str], begun: str) -> Iterator[str]:
    namespace = values.get("namespace") or None
    listed = _NAMED_FROM.get(values.get("kind", "").lower().removesuffix("s") + "s")
    if parameter == "function":
        yield from _resources(server.admin, "functions", namespace, begun)
    elif parameter == "group" and values.get("function") == "group":
        yield from _resources(server.admin, "groups", namespace, begun)
    elif parameter in ("name", "names") and listed:
        yield from _resources(server.admin, listed, namespace, begun)
    elif parameter == "namespace":
        pools = server.admin.items("pools", most=_MAX_NAMES)
        yield from (metadata(pool)["namespace"] for pool in pools)
    elif parameter == "tenant":
        function = values.get("function") or values.get("name") or values.get("names")
        query = seat_query(parse_key(function, namespace), None) if function else {}
        # The awake ones first: the others are read from the store, which may take too long.
        for phase in ("Active", None):
            asked = {"namespace": namespace, **query, "phase": phase, "search": begun or None}
            yield from (seat["tenant"] for seat in _seats(server.admin, asked))


def _seats(admin: Admin, query: Query) -> Iterator[Item]:
    """A search among sleepers may answer with short pages."""
    left, cursor = _MAX_NAMES, None
    while left > 0:
        page = admin.json("GET", "seats", {**query, "limit": str(left), "cursor": cursor})
        yield from page["items"]
        left -= len(page["items"])
        if not (cursor := page.get("cursor")):
            return


def _resources(admin: Admin, plural: str, namespace: str | None, begun: str) -> Iterator[str]:
    query = {"namespace": namespace, "search": begun.partition(".")[0] or None}
    for named in map(metadata, admin.items(plural, query, _MAX_NAMES)):
        plain = named["namespace"] == (namespace or DEFAULT_NAMESPACE)
        yield named["name"] if plain else f"{named['name']}.{named['namespace']}"
