"""The SQLite file, and the version of its schema."""

import contextlib
import os
import shutil
import sqlite3
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hotseat.model.errors import HotseatError

# Entry N takes the schema from version N to N + 1. A released entry never changes.
_MIGRATIONS = (
    """
    CREATE TABLE resources (
        kind TEXT NOT NULL, namespace TEXT NOT NULL, name TEXT NOT NULL,
        version INTEGER NOT NULL, body BLOB NOT NULL,
        PRIMARY KEY (kind, namespace, name)
    );
    CREATE TABLE instances (
        namespace TEXT NOT NULL, name TEXT NOT NULL,
        phase TEXT NOT NULL, process_started TEXT, body BLOB NOT NULL,
        PRIMARY KEY (namespace, name)
    );
    CREATE TABLE events (number INTEGER PRIMARY KEY, body BLOB NOT NULL);
    """,
    """
    CREATE TABLE tenures (seat TEXT PRIMARY KEY, body BLOB NOT NULL);
    CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
    """,
)
SCHEMA_VERSION = len(_MIGRATIONS)

# Nearly four times what the log holds between checkpoints. With more, its index would have to grow.
_LOG_BYTES = 15 * 1024 * 1024
_DISK_FAULTS = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_READONLY")


class DiskFault(HotseatError, sqlite3.OperationalError):
    """The database is sound, and its disk is full or failing."""


class _Database(sqlite3.Connection):
    def execute(self, sql: str, parameters: Any = (), /) -> sqlite3.Cursor:
        try:
            return super().execute(sql, parameters)
        except sqlite3.OperationalError as error:
            if not getattr(error, "sqlite_errorname", "").startswith(_DISK_FAULTS):
                raise
            raise DiskFault(
                f"cannot write to the state folder: {error}; make room on its disk, or check it"
            ) from None


def open_database(path: Path) -> sqlite3.Connection:
    """Open and migrate. A commit survives the process at once, and a power cut if `durable`."""
    db = sqlite3.connect(path, isolation_level=None, factory=_Database)
    try:
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if version > SCHEMA_VERSION:
            db.close()
            raise HotseatError(
                f"{path} has schema version {version}, and this release knows only up to "
                f"{SCHEMA_VERSION}; upgrade Hotseat, or choose another --state-dir"
            )
        if db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            raise sqlite3.DatabaseError("it is damaged")
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = NORMAL")
        db.execute("PRAGMA fullfsync = ON")  # On macOS, fsync alone stops at the drive's cache.
        for number, script in enumerate(_MIGRATIONS[version:], start=version + 1):
            db.executescript(f"BEGIN; {script}; PRAGMA user_version = {number}; COMMIT;")
    except sqlite3.Error as error:
        db.close()
        if isinstance(error, DiskFault):
            raise DiskFault(f"{path}: {error}") from None
        raise HotseatError(
            f"cannot open {path}: {error}; restore it, or choose another --state-dir"
        ) from None
    _reserve_log(path)
    return db


def _reserve_log(path: Path) -> None:
    """Stopping an instance or deleting a seat takes writes, and is how a full disk gets room again.
    SQLite writes its log over this space, and ignores what follows the last valid frame."""
    with contextlib.suppress(OSError):
        if sys.platform == "linux" and shutil.disk_usage(path).free > 2 * _LOG_BYTES:
            with open(f"{path}-wal", "r+b") as log:
                os.posix_fallocate(log.fileno(), 0, _LOG_BYTES)


@contextlib.contextmanager
def durable(db: sqlite3.Connection) -> Iterator[None]:
    """One transaction that is on the disk when it ends."""
    db.execute("PRAGMA synchronous = FULL")
    try:
        with db:
            db.execute("BEGIN IMMEDIATE")
            yield
            db.execute("COMMIT")
    except DiskFault:
        raise
    except sqlite3.OperationalError as error:
        raise HotseatError(f"cannot write to the state folder: {error}") from None
    finally:
        db.execute("PRAGMA synchronous = NORMAL")
