import asyncio
import gzip
import io
import os
import random
import subprocess
import tarfile
import zipfile

import pytest
import zstandard
from fuzzing.archives import member

from harness.workspaces import MIB, described
from hotseat.client.sources import open_source
from hotseat.model.errors import InvalidInput
from hotseat.snapshots.stores.protocol import SnapshotCorrupt
from hotseat.snapshots.workspace import export_tar, limits
from hotseat.snapshots.workspace.importing import import_tar


@pytest.fixture
def varied(seat):
    os.link(seat.write("data/app.db", random.randbytes(700_001)), seat.workspace / "same.db")
    seat.write(os.fsdecode(b"odd \xff\n" + b"x" * 200)).chmod(0o751)
    os.utime(seat.write("old", b""), ns=(0, -1_234_567_891))
    (seat.workspace / "python").symlink_to("/usr/bin/python3")
    (seat.workspace / "empty").mkdir(0o500)
    os.mkfifo(seat.workspace / "pipe")
    with (seat.workspace / "sparse").open("wb") as file:
        for offset in (MIB, 3 * MIB):
            file.seek(offset)
            file.write(random.randbytes(300_000))
        file.truncate(20 * MIB)
    seat.save()
    return seat


def exported(seat):
    out = io.BytesIO()
    asyncio.run(export_tar(seat.layers, seat.blobs, out))
    return out.getvalue()


def imported(seat, source, name="backup"):
    """The workspace that wakes from a path, or from a file with these bytes."""
    if isinstance(source, bytes):
        data, source = source, seat.folder / name
        source.write_bytes(data)
    woken = seat.successor()
    with open_source(source, None, woken.scratch, print) as opened:

        async def read():
            return next(opened.tar, b"")

        woken.layers = asyncio.run(import_tar(read, seat.blobs, max_bytes=2 * MIB)).layers
    return woken.restore().workspace


def tar(*members):
    """Each a name and either bytes, or a type and a target."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for name, content in members:
            info = tarfile.TarInfo(name)
            if isinstance(content, bytes):
                info.size = len(content)
                archive.addfile(info, io.BytesIO(content))
            else:
                info.type, info.linkname = content
                archive.addfile(info)
    return out.getvalue()


@pytest.mark.parametrize("compress", [bytes, gzip.compress, zstandard.compress])
def test_an_export_imports_as_the_same_tree(varied, compress):
    assert described(imported(varied, compress(exported(varied)))) == described(varied.workspace)


def test_gnu_tar_reads_an_export_and_writes_what_can_be_imported(varied):
    if b"GNU" not in subprocess.check_output(["tar", "--version"]):
        pytest.skip("needs GNU tar")
    (out := varied.folder / "out").mkdir()

    subprocess.run(["tar", "-xpC", out], input=exported(varied), check=True)

    assert described(out) == described(varied.workspace)
    exact = subprocess.check_output(["tar", "-cSC", out, "--format=posix", "."])
    assert described(imported(varied, exact)) == described(out)
    usual = subprocess.check_output(["tar", "-cSC", out, "."])
    assert (imported(varied, usual) / "sparse").read_bytes() == (out / "sparse").read_bytes()


def test_an_export_may_go_through_a_coroutine_and_has_no_end_after_damage(varied):
    parts = []

    async def write(data):
        parts.append(data)

    asyncio.run(export_tar(varied.layers, varied.blobs, write))
    assert b"".join(parts) == exported(varied)

    parts.clear()
    varied.blobs.blobs[varied.layers[1].digest] = b"damaged"
    with pytest.raises(SnapshotCorrupt):
        asyncio.run(export_tar(varied.layers, varied.blobs, write))
    assert not parts


def test_a_folder_is_imported_also_through_a_link(varied):
    (varied.workspace / "sparse").unlink()
    (link := varied.folder / "link").symlink_to(varied.workspace)

    assert described(imported(varied, link)) == described(varied.workspace)


def test_a_zip_is_unpacked_unless_it_is_a_document(seat):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("data/a.txt", "text")

    assert (imported(seat, out.getvalue(), "A.ZIP") / "data/a.txt").read_text() == "text"
    assert os.listdir(imported(seat, out.getvalue(), "sheet.xlsx")) == ["sheet.xlsx"]


@pytest.mark.parametrize("data", [b"", b"SQLite format 3\0", bytes(9000)], ids=len)
def test_any_other_file_is_imported_as_itself(seat, data):
    assert described(imported(seat, seat.write("app.db", data))) == described(seat.workspace)


def test_no_member_reaches_outside(seat):
    outside = seat.write("file", b"mine").parent
    before, link = described(outside), ("link", (tarfile.SYMTYPE, str(outside)))
    for members in (
        [("../file", b"theirs")],
        [(f"{outside}/file", b"theirs")],
        [link, ("link/file", b"theirs")],
        [link, ("link", (tarfile.DIRTYPE, ""))],
        [link, ("stolen", (tarfile.LNKTYPE, "link/file"))],
        [("stolen", (tarfile.LNKTYPE, f"{outside}/file"))],
    ):
        with pytest.raises(InvalidInput, match=r"outside the workspace|behind a link"):
            imported(seat, tar(*members))

    woken = imported(
        seat,
        tar(
            ("a", (tarfile.SYMTYPE, f"{outside}/file")),
            ("b", (tarfile.LNKTYPE, "a")),
            ("a", b"theirs"),
        ),
    )

    assert {path.name: path.is_symlink() for path in woken.iterdir()} == {"a": False, "b": True}
    assert described(outside) == before


@pytest.mark.parametrize("compress", [bytes, gzip.compress, zstandard.compress])
def test_an_archive_that_is_cut_short_is_refused(seat, compress):
    data = compress(tar(("a", random.randbytes(300_000)), ("b", b"b")))
    for length in (0, 3, 100, 200_000):
        with pytest.raises(InvalidInput, match=r"not a whole tar|cannot be imported"):
            imported(seat, data[:length], "backup.tar")


def test_an_archive_is_unpacked_no_further_than_the_limits(seat, monkeypatch):
    with pytest.raises(InvalidInput, match="2 MiB"):
        imported(seat, zstandard.compress(tar(("a", bytes(3 * MIB)))))
    with pytest.raises(InvalidInput, match="padding"):
        imported(seat, zstandard.compress(tar(("a", b"")) + bytes(20 * MIB)))
    monkeypatch.setattr(limits, "MAX_FILES", 3)
    with pytest.raises(InvalidInput, match="3 files"):
        imported(seat, tar(("a/b/c/d/e/f", b"")))


@pytest.mark.parametrize("mtime", ["1e30", "-1e999990", "nan"])
def test_an_impossible_time_is_refused(seat, mtime):
    with pytest.raises(InvalidInput, match="impossible time"):
        imported(seat, member("a", mtime=mtime) + bytes(1024))
