"""Resources and events in SQLite."""

import logging
import sqlite3
import uuid
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from hotseat.backends.local.database import durable
from hotseat.backends.protocols import Conflict, R
from hotseat.model.keys import Key
from hotseat.model.reports import Event
from hotseat.model.resources import KINDS, Resource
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

    def watch(self, kind: type[R]) -> Cache[Key, R]:
        return self._caches[kind]

    def problems(self) -> dict[str, str]:
        return {}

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
        cache = self._caches[type(resource)]
        if resource.key not in cache or cache[resource.key].metadata.uid != resource.metadata.uid:
            raise Conflict(f"{resource.title} is already gone")
        with durable(self._db):
            self._db.execute(
                "DELETE FROM resources WHERE (kind, namespace, name) = (?, ?, ?)",
                [type(resource).__name__, *resource.key],
            )
        cache.remove(resource.key)

    def record(self, event: Event) -> None:
        try:
            row = self._db.execute("INSERT INTO events (body) VALUES (?)", [to_json(event)])
            if row.lastrowid and row.lastrowid % 100 == 0:
                oldest = row.lastrowid - MAX_EVENTS + 100
                self._db.execute("DELETE FROM events WHERE number <= ?", [oldest])
        except sqlite3.OperationalError as error:
            log.warning("an event was not stored: %s", error)

    async def events(self) -> list[tuple[int, Event]]:
        rows = self._db.execute("SELECT number, body FROM events ORDER BY number")
        return [(number, from_json(body, Event)) for number, body in rows]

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
            return replace(resource, metadata=fresh, status=type(resource.status)())
        stored = current.metadata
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
