import asyncio
import contextlib
import sqlite3

import pytest

from hotseat.backends.local.backend import open_backend
from hotseat.backends.local.database import _MIGRATIONS, SCHEMA_VERSION
from hotseat.backends.local.state_folder import InUse, StateFolder
from hotseat.model.declared import Metadata
from hotseat.model.errors import HotseatError
from hotseat.model.functions import Function
from hotseat.model.keys import Key, SeatKey
from hotseat.model.pools import Pool
from hotseat.model.tenures import Tenure
from hotseat.model.values import now


def pools_in(folder, *new):
    async def run():
        async with open_backend(folder) as (store, _):
            await store.write([Pool(metadata=Metadata(name=name)) for name in new])
            return [pool.key.name for pool in store.watch(Pool).values()]

    with folder.hold():
        return asyncio.run(run())


def execute(folder, statement):
    with contextlib.closing(sqlite3.connect(folder.database)) as db, db:
        return db.execute(statement).fetchall()


@pytest.fixture
def folder(tmp_path):
    folder = StateFolder(tmp_path / "state")
    pools_in(folder, "kept")
    return folder


def test_a_state_folder_keeps_its_resources_under_a_schema_version(folder):
    assert pools_in(folder) == ["kept"]
    assert execute(folder, "PRAGMA user_version") == [(SCHEMA_VERSION,)]


FIRST_SCHEMA_ROWS = """
INSERT INTO resources VALUES ('Function', 'default', 'app', 7, '{"kind":"Function",
  "apiVersion":"hotseat.dev/v1","metadata":{"name":"app","namespace":"default","labels":{},
  "annotations":{},"uid":"u1","resourceVersion":"7","generation":2,
  "creationTimestamp":"2026-01-01T00:00:00Z"},"spec":{"pool":"python"},"status":{"seats":1}}');
INSERT INTO instances VALUES ('default', 'python-x', 'Warm', NULL, '{"name":"python-x",
  "pool":["default","python"],"poolRevision":"r1","runtime":"python","phase":"Warm","port":1,
  "since":"2026-01-01T00:00:00Z","createdAt":"2026-01-01T00:00:00Z","host":"127.0.0.1"}');
INSERT INTO events VALUES (3, '{"time":"2026-01-01T00:00:00Z","type":"Normal","reason":"Claimed",
  "message":"","namespace":"default"}');
PRAGMA user_version = 1;
"""


def a_tenure():
    return Tenure(seat=SeatKey(Key("default", "app"), "acme"), epoch=1, instance="x", since=now())


def test_a_folder_of_the_first_schema_opens_whole(folder):
    folder.database.unlink()
    with contextlib.closing(sqlite3.connect(folder.database)) as db:
        db.executescript(_MIGRATIONS[0] + FIRST_SCHEMA_ROWS)

    async def run():
        async with open_backend(folder) as (store, instances):
            (app,) = store.watch(Function).values()
            assert (app.metadata.uid, app.metadata.finalizers, app.status.seats) == ("u1", (), 1)
            assert list(instances.watch()) == [Key("default", "python-x")]
            assert [(n, event.reason) for n, event in await store.events()] == [(3, "Claimed")]
            await store.put_tenure(a_tenure())
            await store.remember("store", "a", replacing=None)

    with folder.hold():
        asyncio.run(run())
    assert execute(folder, "PRAGMA user_version") == [(SCHEMA_VERSION,)]


def test_tenures_and_facts_are_committed_with_a_sync_to_disk(folder):
    statements = []

    async def run():
        async with open_backend(folder) as (store, _):
            store._db.set_trace_callback(statements.append)
            await store.drop_tenure(await store.put_tenure(a_tenure()))
            await store.remember("store", "a", replacing=None)

    with folder.hold():
        asyncio.run(run())
    steps = [s for s in statements if s.startswith(("PRAGMA synchronous", "COMMIT"))]
    assert steps == ["PRAGMA synchronous = FULL", "COMMIT", "PRAGMA synchronous = NORMAL"] * 3


def newer(folder):
    execute(folder, f"PRAGMA user_version = {SCHEMA_VERSION + 1}")


def not_a_database(folder):
    folder.database.write_text("some other file\n" * 100)


def damaged_page(folder):
    data = bytearray(folder.database.read_bytes())
    data[-4096:] = b"\xff" * 4096
    folder.database.write_bytes(data)


def cut_short(folder):
    folder.database.write_bytes(folder.database.read_bytes()[:6000])


def emptied(folder):
    folder.database.write_bytes(b"")


def garbled_resource(folder):
    execute(folder, "UPDATE resources SET body = '{'")


def garbled_instance(folder):
    execute(folder, "INSERT INTO instances VALUES ('default', 'x', 'Warm', NULL, '[]')")


@pytest.mark.parametrize(
    "harm",
    [newer, not_a_database, damaged_page, cut_short, emptied, garbled_resource, garbled_instance],
)
def test_a_database_that_cannot_be_used_is_named_and_nothing_is_lost(folder, harm):
    work = folder.instances / "python-abc.default" / "work.txt"
    work.parent.mkdir()
    work.write_text("a tenant's work")
    harm(folder)
    before = folder.database.read_bytes()

    with pytest.raises(HotseatError, match=r"hotseat\.db.*--state-dir"):
        pools_in(folder)

    assert folder.database.read_bytes() == before
    assert work.read_text() == "a tenant's work"


def test_up_refuses_a_newer_schema_in_one_line(up, folder):
    newer(folder)
    ports = ["--port", "0", "--api-port", "0"]

    done = up(start=False).cli("up", *ports, "--state-dir", str(folder.root), status=1)

    assert "upgrade Hotseat" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_folder_with_someone_elses_files_is_not_taken_over(tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code" / "mine.py").touch()

    with pytest.raises(HotseatError, match="a folder of its own"):
        pools_in(StateFolder(tmp_path))

    assert [path.name for path in tmp_path.rglob("*")] == ["code", "mine.py"]


def test_a_state_folder_has_one_holder_and_is_private(folder):
    with folder.hold(), pytest.raises(InUse):
        pools_in(StateFolder(folder.root))
    assert not (folder.root.stat().st_mode | folder.database.stat().st_mode) & 0o077
