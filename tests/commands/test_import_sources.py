"""From what a user names to the workspace that a seat wakes with, without a server."""

import asyncio
import contextlib
import gzip
import io
import os
import shutil
import sqlite3
import subprocess
import tarfile
import tempfile
import zipfile
import zlib
from pathlib import Path

import pytest
import zstandard

from harness.workspaces import MIB, Seat, described
from hotseat.client.sources import STDIN, open_source
from hotseat.client.targets import STDOUT, open_target
from hotseat.model.errors import HotseatError, InvalidInput
from hotseat.snapshots.workspace import export_tar
from hotseat.snapshots.workspace.importing import import_tar


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def imported(tmp_path, monkeypatch, warnings):
    """Gives the workspace. Bytes come by standard input. `meanwhile` runs after the first piece."""
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))

    def run(source, name=None, max_bytes=8 * MIB, meanwhile=lambda: None):
        if isinstance(source, bytes):
            monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(source)))
            source = STDIN
        seat = Seat(tmp_path)
        with open_source(source, name, tmp_path / "data/.hotseat", warnings.append) as opened:

            async def read():
                piece = next(opened.tar, b"")
                meanwhile()
                return piece

            seat.layers = asyncio.run(import_tar(read, seat.blobs, max_bytes=max_bytes)).layers
        return seat.restore().workspace

    yield run
    assert not os.listdir(scratch)


@pytest.fixture
def data(tmp_path):
    (data := tmp_path / "data").mkdir()
    (data / "uploads/empty").mkdir(parents=True)
    (data / "uploads/Zoë.txt").write_text("hello")
    return data


def tar_of(*members):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as tar:
        for name, kind, content in members:
            member = tarfile.TarInfo(name)
            member.type = kind
            if kind == tarfile.REGTYPE:
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
            else:
                member.linkname = content
                tar.addfile(member)
    return out.getvalue()


def zip_of(files, method=zipfile.ZIP_STORED):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", method) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return out.getvalue()


WHOLE = tar_of(("a", tarfile.REGTYPE, b"x" * 2000), ("b", tarfile.REGTYPE, b"y"))


def test_a_folder_and_its_export_arrive_with_all_that_a_snapshot_keeps(imported, tmp_path):
    seat = Seat(tmp_path)
    os.link(seat.write("a/b/tool", b"#!"), seat.workspace / "twin")
    seat.write(os.fsdecode(b"\xff \n" + b"n" * 200)).chmod(0o400)
    (seat.workspace / "link").symlink_to("a/b")
    os.mkfifo(seat.workspace / "pipe")
    os.utime(seat.workspace / "twin", ns=(0, -1_500_000_001))
    (seat.workspace / "a").chmod(0o500)
    assert described(imported(seat.workspace)) == described(seat.workspace)

    with seat.write("sparse").open("r+b") as file:
        file.seek(20 * MIB)
        file.write(b"end")
    asyncio.run(export_tar(seat.save().layers, seat.blobs, exported := io.BytesIO()))
    assert described(imported(exported.getvalue())) == described(seat.workspace)


@pytest.mark.parametrize("form", ["tar", "gztar", "bztar", "xztar", "zip"])
def test_an_archive_is_unpacked_by_its_path_or_from_a_pipe(imported, data, tmp_path, form):
    archive = Path(shutil.make_archive(tmp_path / "backup", form, data))

    for source in (archive, archive.read_bytes()):
        workspace = imported(source)
        assert (workspace / "uploads/Zoë.txt").read_text() == "hello"
        assert (workspace / "uploads/empty").is_dir()


def test_zstandard_and_the_finders_zips_are_understood(imported):
    assert sorted(os.listdir(imported(zstandard.compress(WHOLE)))) == ["a", "b"]
    assert os.listdir(imported(zip_of({"a": "x", "__MACOSX/._a": "y"}))) == ["a"]


@pytest.mark.parametrize("method", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_zip_may_use_any_usual_method_and_its_checksums_count(imported, method):
    files = {"empty": b"", "large": os.urandom(1000) * 3000}
    archive = zip_of(files, method)

    assert {path.name: path.read_bytes() for path in imported(archive).iterdir()} == files

    checksum = zlib.crc32(files["large"]).to_bytes(4, "little")
    with pytest.raises(InvalidInput, match='"large" is damaged'):
        imported(archive.replace(checksum, bytes(4)))


def test_a_spreadsheet_and_anything_that_is_given_a_name_stay_one_file(imported, tmp_path):
    (sheet := tmp_path / "prices.xlsx").write_bytes(zip_of({"xl/a.xml": "x"}))

    assert os.listdir(imported(sheet)) == ["prices.xlsx"]
    assert (imported(WHOLE, "old/b.tar") / "old/b.tar").read_bytes() == WHOLE


def test_a_database_brings_the_commits_that_are_only_in_its_log(imported, data, tmp_path, warnings):
    def rows(path):
        with contextlib.closing(sqlite3.connect(path)) as copy:
            return copy.execute("SELECT * FROM t").fetchall()

    (link := tmp_path / "link.db").symlink_to(data / "old.db")
    with contextlib.closing(sqlite3.connect(data / "old.db")) as db:
        db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (x); INSERT INTO t VALUES (7)")

        assert rows(imported(link, "new.db") / "new.db") == [(7,)]
        assert rows(imported(data) / "old.db") == [(7,)]
        assert not warnings
        imported((data / "old.db").read_bytes(), "new.db")
    assert "-wal" in warnings[0]


def test_a_file_that_is_written_meanwhile_fails_the_import(imported, data):
    (data / "a.db").write_text("sent first")
    (data / "b").write_bytes(bytes(3 * MIB))

    with pytest.raises(HotseatError, match=r'"a\.db" changed while it was read'):
        imported(data, meanwhile=lambda: (data / "a.db").write_text("and then changed"))


def test_the_state_folder_stays_behind_and_a_link_that_leaves_is_named(imported, data, warnings):
    (data / ".hotseat").mkdir()
    (data / "db").symlink_to("../elsewhere")

    assert sorted(os.listdir(imported(data))) == ["db", "uploads"]
    assert '"db" stays a link' in warnings[0]


REFUSALS = {
    "empty": (b"", "no tar or zip"),
    "text": (b"some text", "--as"),
    "compressed text": (gzip.compress(b"text"), "compressed but no tar"),
    "cut in a file": (WHOLE[:1000], "ends early"),
    "cut between files": (WHOLE[:2560], "its end is missing"),
    "two in one": (WHOLE + WHOLE, "data after its end"),
    "cut gzip": (gzip.compress(WHOLE)[:-6], "cannot be imported"),
    "damaged zip": (zip_of({"a": "hello"}).replace(b"hello", b"jello"), "CRC"),
    "climbing zip": (zip_of({"../a": "x"}), "outside the workspace"),
    "absolute": (tar_of(("/a", tarfile.REGTYPE, b"")), "outside the workspace"),
    "device": (tar_of(("a", tarfile.CHRTYPE, "")), "is a device"),
    "long name": (tar_of(("a" * 300, tarfile.REGTYPE, b"")), "cannot be made"),
    "link to nothing": (tar_of(("a", tarfile.LNKTYPE, "b")), "links to no file"),
    "bomb": (gzip.compress(tar_of(("a", tarfile.REGTYPE, bytes(9 * MIB)))), "limit of 8 MiB"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_what_is_no_whole_workspace_is_refused_with_the_cause(imported, case):
    source, cause = REFUSALS[case]

    with pytest.raises(InvalidInput, match=cause):
        imported(source)


def test_no_entry_reaches_through_a_link(imported, data):
    before = described(data)
    door = ("door", tarfile.SYMTYPE, str(data))
    for entry in (
        ("door/new", tarfile.REGTYPE, b"x"),
        ("door", tarfile.DIRTYPE, ""),
        ("stolen", tarfile.LNKTYPE, "door/uploads/Zoë.txt"),
    ):
        with pytest.raises(InvalidInput, match="behind a link"):
            imported(tar_of(door, entry))

    door = ("door", tarfile.SYMTYPE, str(data / "uploads/Zoë.txt"))
    assert not (imported(tar_of(door, ("door", tarfile.REGTYPE, b"x"))) / "door").is_symlink()
    assert described(data) == before


def fail_to_export(path):
    with contextlib.suppress(HotseatError), open_target(path) as target:
        target.write(WHOLE[:2560])
        raise HotseatError("cut short")


def test_a_failed_export_leaves_the_file_that_was_there_and_no_other(tmp_path):
    (backup := tmp_path / "backup.tgz").write_text("yesterday's")

    fail_to_export(backup)

    assert (os.listdir(tmp_path), backup.read_text()) == (["backup.tgz"], "yesterday's")


def test_a_failed_export_empties_a_redirection_and_fails_the_tar_behind_a_pipe(
    tmp_path, monkeypatch
):
    with (tmp_path / "out").open("w") as file:
        monkeypatch.setattr("sys.stdout", file)
        fail_to_export(STDOUT)
    with subprocess.Popen(["tar", "-tf", "-"], stdin=subprocess.PIPE, text=True) as tar:
        monkeypatch.setattr("sys.stdout", tar.stdin)
        fail_to_export(STDOUT)

    assert (tmp_path / "out").read_bytes() == b""
    assert tar.returncode != 0
