"""The admin API's calls for one stateful seat."""

import http.client
from collections.abc import Iterator
from dataclasses import dataclass

from hotseat.client.admin import Admin, Body, seat_query
from hotseat.model.errors import HotseatError
from hotseat.model.hibernations import Hibernation
from hotseat.model.keys import Key, SeatKey
from hotseat.model.reports import Imported, Purged, SeatReport, SnapshotReport
from hotseat.model.text import visible
from hotseat.model.values import Duration, from_plain

_PIECE_BYTES = 1024 * 1024


@dataclass(frozen=True)
class Seat:
    """`seconds` bounds each wait. A change gives the tag of the confirmed snapshot."""

    admin: Admin
    key: SeatKey
    seconds: float

    def __str__(self) -> str:
        return f"seat/{self.key.function}/{visible(self.key.tenant)}"

    def report(self) -> SeatReport | None:
        found = self.admin.items("seats", seat_query(*self.key))
        return from_plain(found[0], SeatReport) if found else None

    def hibernations(self) -> list[Hibernation]:
        """The oldest first, which is the one that rules."""
        found = self.admin.items("hibernations", seat_query(*self.key))
        return sorted(
            from_plain(found, list[Hibernation]),
            key=lambda each: (each.metadata.creation_timestamp, each.key),
        )

    def snapshots(self) -> list[SnapshotReport]:
        return from_plain(self._ask("GET", "snapshots", {})["items"], list[SnapshotReport])

    def hibernate(self) -> str:
        return str(self._ask("POST", "seats/hibernate", {})["tag"])

    def wake(self, keep_for: Duration) -> None:
        self._ask("POST", "seats/wake", {"for": keep_for})

    def fork(self, tenant: str) -> str:
        return str(self._ask("POST", "seats/fork", {"to": tenant})["tag"])

    def restore(self, tag: str) -> str:
        return str(self._ask("POST", "snapshots/restore", {"tag": tag})["tag"])

    def delete(self) -> None:
        self.admin.delete_seat(self.key, self.seconds)

    def import_tar(self, tar: Iterator[bytes], *, replace: bool) -> Imported:
        """If `tar` raises, the server sees a body that is not whole and stores nothing."""
        answer = self._ask("POST", "snapshots/import", {"replace": str(replace).lower()}, tar)
        return from_plain(answer, Imported)

    def export_tar(self, tag: str) -> Iterator[bytes]:
        """The pieces count only once this has ended without an error."""
        query = {**seat_query(*self.key), "tag": tag}
        with self.admin.call("GET", "snapshots/export", query, None, self.seconds) as response:
            try:
                while piece := response.read(_PIECE_BYTES):
                    yield piece
            except (http.client.IncompleteRead, ConnectionError):
                raise HotseatError("the export was cut short; the server's log says why") from None

    def _ask(
        self, method: str, path: str, query: dict[str, str], body: Body = None
    ) -> dict[str, object]:
        given = {**seat_query(*self.key), **query}
        return dict(self.admin.json(method, path, given, body, self.seconds))


def purge(admin: Admin, function: Key, seconds: float) -> Iterator[int]:
    """Delete all seats of a function that is gone. Yields how many have gone so far."""
    cursor, count = None, 0
    while True:
        query = {**seat_query(function, None), "cursor": cursor}
        purged = from_plain(admin.json("DELETE", "snapshots", query, timeout=seconds), Purged)
        cursor, count = purged.cursor, count + purged.seats
        yield count
        if cursor is None:
            return
