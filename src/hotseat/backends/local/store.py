"""Resources, events, tenures and facts in SQLite."""

import logging
import sqlite3
import uuid
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from hotseat.backends.local.database import durable
from hotseat.backends.protocols import Conflict, R, Vitals
from hotseat.model import rules
from hotseat.model.keys import Key, SeatKey
from hotseat.model.reports import Event
from hotseat.model.resources import FINALIZER, KINDS, Resource
from hotseat.model.tenures import Tenure
from hotseat.model.values import from_json, now, to_json
from hotseat.reconcile.cache import Cache

MAX_EVENTS = 5000

log = logging.getLogger(__name__)


class LocalStore:
    """The state folder's lock makes this the only writer, so its own writes are the watch."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._caches: dict[type[Resource], Cache[Key, Any]] = {kind: Cache() for kind in KINDS}
        for kind, cache in self._caches.items():
            for (body,) in db.execute("SELECT body FROM resources WHERE kind = ?", [kind.__name__]):
                resource: Resource = from_json(body, kind)
                cache.put(resource.key, resource)
        # One counter for all, so that a resource made anew does not repeat its old versions.
        (self._version,) = db.execute("SELECT coalesce(max(version), 0) FROM resources").fetchone()
        self._tenures: Cache[SeatKey, Tenure] = Cache()
        for (body,) in db.execute("SELECT body FROM tenures"):
            tenure = from_json(body, Tenure)
            self._tenures.put(tenure.seat, tenure)

    def watch(self, kind: type[R]) -> Cache[Key, R]:
        return self._caches[kind]

    def problems(self) -> dict[str, str]:
        return {}

    def vitals(self) -> Vitals:
        return Vitals({}, {})

    async def write(self, resources: Sequence[Resource]) -> None:
        with durable(self._db):
            written = [self._save(self._with_new_spec(resource)) for resource in resources]
        for resource in written:
            self._caches[type(resource)].put(resource.key, resource)

    async def write_status(self, resource: Resource) -> None:
        current = self._unchanged_since_read(resource)
        if current is None:
            raise Conflict(f"{resource.title} does not exist")
        written = self._save(replace(current, status=resource.status))
        self._caches[type(written)].put(written.key, written)

    async def delete(self, resource: Resource) -> None:
        current = self._as_it_is_now(resource)
        if current is None:
            raise Conflict(f"{resource.title} is already gone")
        if current.metadata.deletion_timestamp is None:
            generation = current.metadata.generation + 1
            self._keep_or_remove(current, deletion_timestamp=now(), generation=generation)

    async def set_finalizer(self, resource: Resource, present: bool) -> None:
        current = self._as_it_is_now(resource)
        if current is not None and present == (FINALIZER in current.metadata.finalizers):
            return
        if present and (current is None or current.metadata.deletion_timestamp):
            raise Conflict(f"{resource.title} has been deleted")
        if current is not None:
            others = tuple(name for name in current.metadata.finalizers if name != FINALIZER)
            self._keep_or_remove(current, finalizers=(*others, FINALIZER) if present else others)

    def tenures(self) -> Cache[SeatKey, Tenure]:
        return self._tenures

    async def put_tenure(self, tenure: Tenure) -> Tenure:
        self._require_version(tenure)
        written = replace(tenure, version=uuid.uuid4().hex)
        with durable(self._db):
            self._db.execute(
                "INSERT OR REPLACE INTO tenures VALUES (?, ?)",
                [tenure.seat.digest(), to_json(written)],
            )
        self._tenures.put(tenure.seat, written)
        return written

    async def drop_tenure(self, tenure: Tenure) -> None:
        if tenure.seat in self._tenures:
            self._require_version(tenure)
            with durable(self._db):
                self._db.execute("DELETE FROM tenures WHERE seat = ?", [tenure.seat.digest()])
            self._tenures.remove(tenure.seat)

    async def read_tenure(self, seat: SeatKey) -> Tenure | None:
        row = self._db.execute(
            "SELECT body FROM tenures WHERE seat = ?", [seat.digest()]
        ).fetchone()
        return from_json(row[0], Tenure) if row else None

    async def recall(self, name: str) -> str | None:
        return self._fact(name)

    async def remember(self, name: str, value: str, *, replacing: str | None) -> None:
        with durable(self._db):
            if self._fact(name) != replacing:
                raise Conflict(f'the fact "{name}" has changed since it was read')
            self._db.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", [name, value])

    def record(self, event: Event) -> None:
        try:
            row = self._db.execute("INSERT INTO events (body) VALUES (?)", [to_json(event)])
            if row.lastrowid and row.lastrowid % 100 == 0:
                oldest = row.lastrowid - MAX_EVENTS + 100
                self._db.execute("DELETE FROM events WHERE number <= ?", [oldest])
        except sqlite3.OperationalError as error:
            log.warning("an event was not stored: %s", error)

    async def events(self, seat: SeatKey | None = None) -> list[tuple[int, Event]]:
        rows = self._db.execute("SELECT number, body FROM events ORDER BY number")
        return [(number, from_json(body, Event)) for number, body in rows]

    def _fact(self, name: str) -> str | None:
        row = self._db.execute("SELECT value FROM facts WHERE name = ?", [name]).fetchone()
        return str(row[0]) if row else None

    def _require_version(self, tenure: Tenure) -> None:
        current = self._tenures.get(tenure.seat)
        if tenure.version != (current.version if current else ""):
            raise Conflict(f'a tenure of "{tenure.seat.function}" has changed since it was read')

    def _as_it_is_now(self, resource: Resource) -> Resource | None:
        current: Resource | None = self._caches[type(resource)].get(resource.key)
        return current if current and current.metadata.uid == resource.metadata.uid else None

    def _keep_or_remove(self, resource: Resource, **changes: object) -> None:
        """Change its metadata. If it is then deleted and has no finalizer, it goes."""
        cache, metadata = self._caches[type(resource)], replace(resource.metadata, **changes)
        if metadata.finalizers or metadata.deletion_timestamp is None:
            with durable(self._db):
                written = self._save(replace(resource, metadata=metadata))
            cache.put(written.key, written)
            return
        with durable(self._db):
            self._db.execute(
                "DELETE FROM resources WHERE (kind, namespace, name) = (?, ?, ?)",
                [type(resource).__name__, *resource.key],
            )
        cache.remove(resource.key)

    def _unchanged_since_read(self, resource: Resource) -> Resource | None:
        current: Resource | None = self._caches[type(resource)].get(resource.key)
        version = current.metadata.resource_version if current else ""
        if resource.metadata.resource_version != version:
            raise Conflict(f"{resource.title} has changed since it was read")
        return current

    def _with_new_spec(self, resource: Resource) -> Resource:
        current = self._unchanged_since_read(resource)
        given = resource.metadata
        if current is None:
            fresh = replace(given, uid=str(uuid.uuid4()), generation=1, creation_timestamp=now())
            fresh = replace(fresh, deletion_timestamp=None, finalizers=())
            return replace(resource, metadata=fresh, status=type(resource.status)())
        stored = current.metadata
        if stored.deletion_timestamp:
            finalizers = ", ".join(stored.finalizers)
            raise Conflict(f"{resource.title} is still being deleted; it waits for {finalizers}")
        rules.check_change(current, resource)
        metadata = replace(
            stored,
            labels=given.labels,
            annotations=given.annotations,
            generation=stored.generation + (resource.spec != current.spec),
        )
        return replace(resource, metadata=metadata, status=current.status)

    def _save(self, resource: Resource) -> Resource:
        self._version += 1
        metadata = replace(resource.metadata, resource_version=str(self._version))
        resource = replace(resource, metadata=metadata)
        self._db.execute(
            "INSERT OR REPLACE INTO resources VALUES (?, ?, ?, ?, ?)",
            [type(resource).__name__, *resource.key, self._version, to_json(resource)],
        )
        return resource
