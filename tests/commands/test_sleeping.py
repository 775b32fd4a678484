"""The commands on stateful seats, with the notes example. Each test has tenants of its own."""

import contextlib
import json
import os
import random
import sqlite3
import subprocess
import tarfile
from pathlib import Path

import pytest
import yaml

from harness import function, hibernation, pool, until
from harness.server import HOTSEAT

NOTES = Path(__file__).parents[2] / "examples/notes/app"


def notes_function(name="app", **spec):
    return function(name, code={"path": str(NOTES)}, state="workspace", **spec)


@pytest.fixture(scope="module")
def server(quick_up):
    small = notes_function("small", snapshots={"maxSize": "1Mi"}, tenants={"pattern": "[a-z]+"})
    return quick_up(pool(), notes_function(), small, function("plain"))


def add(server, tenant, note, name="app"):
    answer = server.call(tenant=tenant, function=name, method="POST", body=note)
    assert answer.status == 200, answer
    return answer.json["notes"]


def notes(server, tenant, name="app"):
    return server.call(tenant=tenant, function=name).json["notes"]


def phase(server, tenant):
    return [seat["phase"] for seat in server.items("seats", function="app", tenant=tenant)]


def states(server, tenant):
    listed = server.cli("snapshot", "list", "app", "-t", tenant, "-o", "json")
    return json.loads(listed.stdout)["items"]


def test_a_hibernated_seat_is_listed_and_its_next_request_wakes_it(server):
    tenant = "../Zoë & co/1?#%41"
    add(server, tenant, "one")

    said = server.cli("hibernate", "app", "-t", tenant).stdout

    [state] = states(server, tenant)
    assert said == f"seat/app/{tenant} hibernated as snapshot {state['tag']}\n"
    assert server.cli("hibernate", "app", "-t", tenant).stdout == said
    assert state["reference"].startswith(f"oci:{server.state}/")
    assert not server.items("instances", tenant=tenant)
    assert tenant in server.cli("get", "seats", "--phase", "hibernated").stdout
    assert state["reference"] in server.cli("describe", "seat", "app", "-t", tenant).stdout
    woken = server.call(tenant=tenant)
    assert (woken.start, woken.json["notes"]) == ("woken", ["one"])
    assert states(server, tenant) == [state]


def test_a_hold_refuses_requests_until_wake_lifts_it(server):
    add(server, "Held ü", "one")

    said = server.cli("hibernate", "app", "-t", "Held ü", "--hold").stdout

    [hold] = server.items("hibernations", tenant="Held ü")
    name = hold["metadata"]["name"]
    assert f"held by hibernation/{name}" in said
    assert server.cli("hibernate", "app", "-t", "Held ü", "--hold").stdout == said
    assert server.call(tenant="Held ü").error == "held"
    assert name in server.cli("describe", "seat", "app", "-t", "Held ü").stdout
    assert "awake for 30m" in server.cli("wake", "app", "-t", "Held ü", "--for", "30m").stdout
    assert (phase(server, "Held ü"), notes(server, "Held ü")) == (["Active"], ["one"])
    assert not server.items("hibernations", tenant="Held ü")


def test_wake_names_a_hibernation_that_someone_declared_and_leaves_it(server):
    server.apply(hibernation("unpaid", tenant="debtor"))

    assert '"unpaid" holds' in server.cli("wake", "app", "-t", "debtor", status=1).stderr
    assert "hibernation/unpaid" in server.cli("hibernate", "app", "-t", "debtor", "--hold").stdout
    assert server.api("POST", "/api/v1/seats/wake?function=app&tenant=debtor").error == "conflict"
    assert len(server.items("hibernations", tenant="debtor")) == 1


def test_a_fork_has_the_latest_writes_and_goes_its_own_way(server):
    add(server, "parent", "shared")

    server.cli("fork", "app", "-t", "parent", "--to", "child/1")

    assert add(server, "child/1", "own") == ["shared", "own"]
    assert notes(server, "parent") == ["shared"]
    assert "delete" in server.cli("fork", "app", "-t", "parent", "--to", "child/1", status=1).stderr


def test_restoring_goes_back_and_keeps_the_state_that_it_replaces(server):
    add(server, "undo", "one")
    server.cli("hibernate", "app", "-t", "undo")
    [old] = states(server, "undo")
    add(server, "undo", "mistake")

    server.cli("snapshot", "restore", "app", old["tag"], "-t", "undo")

    restored, replaced = states(server, "undo")
    assert (restored["origin"], notes(server, "undo")) == ("restored", ["one"])
    server.cli("snapshot", "restore", "app", replaced["tag"], "-t", "undo")
    assert notes(server, "undo") == ["one", "mistake"]


def test_an_export_tells_its_age_and_can_be_piped_into_an_import(server):
    add(server, "leaver", "saved")
    assert "hibernate" in server.cli("snapshot", "export", "app", "-t", "leaver", status=1).stderr
    server.cli("hibernate", "app", "-t", "leaver")
    add(server, "leaver", "not saved yet")

    done = server.cli("snapshot", "export", "app", "out.tar.gz", "-t", "leaver")

    assert "is awake, and snapshot" in done.stderr
    with tarfile.open(server.folder / "out.tar.gz", "r:gz") as tar:
        assert tar.getnames() == ["notes.db"]
    pipe = '"$@" export app -t leaver | "$@" import app - -t arriver'
    command = ["sh", "-ec", pipe, "sh", *HOTSEAT, "snapshot"]
    subprocess.run(command, cwd=server.folder, env=server.env, check=True, timeout=60)
    assert notes(server, "arriver") == ["saved"]


def test_an_export_replaces_an_archive_or_an_empty_file_and_nothing_else(server):
    add(server, "careful", "one")
    server.cli("hibernate", "app", "-t", "careful")
    export = "snapshot", "export", "app", "-t", "careful"

    for content in (b"SQLite format 3\0", bytes(20_000) + b"a disk image"):
        (server.folder / "kept.db").write_bytes(content)
        assert "not a tar archive" in server.cli(*export, "kept.db", status=2).stderr
        assert (server.folder / "kept.db").read_bytes() == content
    (server.folder / "again.tgz").touch()
    server.cli(*export, "again.tgz")
    server.cli(*export, "again.tgz")


def test_a_database_is_imported_over_existing_state_only_when_that_is_typed(server):
    arguments = "snapshot", "import", "app", "old.db", "--as", "notes.db", "-t", "mover"
    add(server, "mover", "before")
    with contextlib.closing(sqlite3.connect(server.folder / "old.db")) as db:
        db.executescript(
            "PRAGMA journal_mode = WAL; CREATE TABLE notes (id INTEGER PRIMARY KEY, text);"
            "INSERT INTO notes (text) VALUES ('only in the log')"
        )

        assert "--replace" in server.cli(*arguments, status=1).stderr
        server.cli(*arguments, env={"HOTSEAT_REPLACE": "1"}, status=2)
        assert "notes.db, notes.db-wal" in server.cli(*arguments, "--replace").stdout

    assert len(states(server, "mover")) == 2
    assert notes(server, "mover") == ["only in the log"]


def test_an_import_past_the_limit_is_refused_without_being_sent(server):
    with (server.folder / "huge").open("wb") as file:
        file.truncate(1 << 40)

    done = server.cli("snapshot", "import", "small", "huge", "-t", "big", status=2)

    os.unlink(server.folder / "huge")
    assert "limit of 1 MiB" in done.stderr
    assert not server.items("seats", tenant="big")


def test_an_export_that_meets_damage_fails_and_leaves_no_file(server):
    (server.folder / "noise").write_bytes(random.Random(1).randbytes(20 << 20))
    server.cli("snapshot", "import", "app", "noise", "-t", "damaged")
    layout = Path(states(server, "damaged")[0]["reference"].split(":")[1])
    for blob in layout.glob("blobs/*/*"):
        if blob.stat().st_size > 1 << 20:
            os.truncate(blob, 10)
    before = set(os.listdir(server.folder))

    server.cli("snapshot", "export", "app", "damaged.tar", "-t", "damaged", status=1)

    assert set(os.listdir(server.folder)) == before


def test_deleting_a_sleeping_seat_makes_it_start_empty(server):
    add(server, "forgotten", "one")
    server.cli("hibernate", "app", "-t", "forgotten", "--hold")

    assert "still refuses" in server.cli("delete", "seat", "app", "-t", "forgotten").stderr

    assert phase(server, "forgotten") == states(server, "forgotten") == []
    server.cli("delete", "seat", "app", "-t", "nobody", status=1)
    server.cli("wake", "app", "-t", "forgotten")
    assert notes(server, "forgotten") == []


def test_snapshots_outlive_their_function_until_it_is_purged(server):
    def listed():
        return sorted((s["tenant"], s["phase"]) for s in server.items("seats", function="brief"))

    server.apply(notes_function("brief"))
    add(server, "a", "one", "brief")
    server.cli("fork", "brief", "-t", "a", "--to", "b")
    assert server.api("DELETE", "/api/v1/snapshots?function=brief&tenant=a").status == 400
    server.cli("delete", "function", "brief", env={"HOTSEAT_PURGE": "1"}, status=2)

    server.cli("delete", "function", "brief")
    until(lambda: listed() == [("a", "Hibernated"), ("b", "Hibernated")])
    assert "purged of 2 seats" in server.cli("delete", "function", "brief", "--purge").stdout

    assert listed() == []
    server.cli("delete", "function", "brief", "--purge", status=1)


def test_purging_by_file_takes_awake_seats_too_and_can_be_repeated(server):
    declared = notes_function("filed")
    server.apply(declared)
    add(server, "a", "one", "filed")

    for _ in range(2):
        server.cli("delete", "-f", "-", "--purge", stdin=yaml.safe_dump(declared))

    server.apply(declared)
    assert notes(server, "a", "filed") == []


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("hibernate app", 2, "--tenant"),
        ("hibernate app -t nobody", 1, "no state"),
        ("hibernate nowhere -t a", 1, "nowhere"),
        ("hibernate plain -t a", 2, "state: workspace"),
        ("hibernate plain -t a --hold", 2, "state: workspace"),
        ("wake nowhere -t a", 1, "no function"),
        ("wake app -t a --for soon", 2, "not a duration"),
        ("fork app -t nobody --to somebody", 1, "no snapshot"),
        ("fork app -t a --to a", 2, "another tenant"),
        ("fork app -t a --to a\tb", 2, "control characters"),
        ("fork small -t a --to B", 2, "[a-z]+"),
        ("snapshot list nowhere -t a", 1, "no function"),
        ("snapshot restore app ../1-1 -t nobody", 1, "snapshot list"),
        ("snapshot export app x.tar -t nobody", 1, "no snapshot"),
        ("snapshot export app x.tar -t nobody --tag 9-9", 1, "snapshot list"),
        ("snapshot export app no/x.tar -t nobody --tag 1-1", 2, "cannot be written"),
        ("snapshot export app x.zip -t nobody --tag 1-1", 2, ".tar.gz"),
        ("snapshot import app missing -t a", 2, "No such file"),
        ("snapshot import app hotseat.yaml --as ../x -t a", 2, "--as"),
        ("snapshot import plain hotseat.yaml -t a", 2, "state: workspace"),
        ("get pools --phase Active", 2, "goes with seats"),
    ],
)
def test_a_mistake_is_named(server, line, status, cause):
    assert cause in server.cli(*line.split(" "), status=status).stderr
