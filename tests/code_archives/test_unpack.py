"""Unpacking archives that anyone may have made."""

import bz2
import gzip
import io
import itertools
import lzma
import os
import random
import stat
import tarfile
import zipfile
from tarfile import CHRTYPE, DIRTYPE, FIFOTYPE, LNKTYPE, REGTYPE, SYMTYPE

import pytest

from hotseat.model.errors import InvalidInput
from hotseat.snapshots import code_pack
from hotseat.snapshots.code_unpack import unpack


def file(name, data=b"x", mode=0o644):
    return name, REGTYPE, data, mode


def special(name, kind, target=""):
    return name, kind, target.encode(), 0o755


def link(name, target):
    return special(name, SYMTYPE, target)


def tar(*members):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for name, kind, data, mode in members:
            header = tarfile.TarInfo(name)
            header.type, header.mode = kind, mode
            if kind == REGTYPE:
                header.size = len(data)
            else:
                header.linkname = data.decode()
            archive.addfile(header, io.BytesIO(data))
    return out.getvalue()


def zipped(*members, method=zipfile.ZIP_DEFLATED, system=3):
    types = {REGTYPE: stat.S_IFREG, SYMTYPE: stat.S_IFLNK, DIRTYPE: stat.S_IFDIR}
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        for name, kind, data, mode in members:
            header = zipfile.ZipInfo(name + "/" * (kind == DIRTYPE))
            header.external_attr = (types.get(kind, stat.S_IFCHR) | mode) << 16
            header.create_system = system
            archive.writestr(header, data, method)
    return out.getvalue()


FORMATS = {
    "zip": zipped,
    "tar": tar,
    "gz": lambda *members: gzip.compress(tar(*members), mtime=0),
    "bz2": lambda *members: bz2.compress(tar(*members)),
    "xz": lambda *members: lzma.compress(tar(*members), preset=0),
}


@pytest.fixture
def unpacked(tmp_path):
    """Unpacks into a new folder, and checks afterwards that nothing appeared beside it."""
    numbers = itertools.count()

    def run(data, name="main.py", strip_root=False):
        target = tmp_path / str(next(numbers)) / "target"
        target.mkdir(parents=True)
        (tmp_path / "archive").write_bytes(data)
        try:
            unpack(tmp_path / "archive", target, name=name, strip_root=strip_root)
        finally:
            assert os.listdir(target.parent) == ["target"]
        return target

    return run


def listing(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


@pytest.mark.parametrize("make", FORMATS.values(), ids=FORMATS)
def test_every_format_is_known_by_its_content(unpacked, make):
    out = unpacked(
        make(
            file("./src/é.py", b"text", 0o444),
            file("run", mode=0o4755),
            special("empty", DIRTYPE),
            link("src/run", "../run"),
        )
    )
    assert listing(out) == ["empty", "run", "src", "src/run", "src/é.py"]
    assert (out / "src/é.py").read_text() == "text"
    assert os.readlink(out / "src/run") == "../run"
    assert [(out / n).stat().st_mode & 0o7700 for n in ("run", "src/é.py")] == [0o700, 0o600]


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"print(1)",
        b"BZh is text",
        b"#" * 256 + b"mustard",
        bytes(600) + b"a",
        gzip.compress(b"a"),
    ],
    ids=["empty", "script", "like bzip2", "like tar", "zeros first", "gzip"],
)
def test_anything_else_is_one_file(unpacked, data):
    assert (unpacked(data, strip_root=True) / "main.py").read_bytes() == data


@pytest.mark.parametrize(
    ("name", "saved"),
    [("../../a.py", "a.py"), ("..", "main.py"), ("a\0b", "a_b"), ("x" * 300, "x" * 255)],
)
def test_a_single_file_gets_a_safe_name(unpacked, name, saved):
    assert listing(unpacked(b"x", name)) == [saved]


def test_a_single_program_is_executable(unpacked):
    assert (unpacked(b"#!/bin/sh\n", "run") / "run").stat().st_mode & stat.S_IXUSR


@pytest.mark.parametrize("make", FORMATS.values(), ids=FORMATS)
def test_an_empty_archive_gives_an_empty_folder(unpacked, make):
    assert listing(unpacked(make(), strip_root=True)) == []


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["app/app/a", "__MACOSX/app/._a", "._app"], ["app", "app/a"]),
        (["pkg/__init__.py"], ["pkg", "pkg/__init__.py"]),
        (["app/a", "b"], ["app", "app/a", "b"]),
        (["a"], ["a"]),
    ],
)
def test_only_a_sole_folder_that_is_no_package_is_stripped(unpacked, names, expected):
    assert listing(unpacked(zipped(*map(file, names)), strip_root=True)) == expected


def test_links_are_judged_after_the_root_is_stripped(unpacked):
    assert (unpacked(tar(file("r/a"), link("r/b", "a")), strip_root=True) / "b").read_text() == "x"
    archive = tar(file("r/a"), link("r/b", "../r/a"))
    assert listing(unpacked(archive)) == ["r", "r/a", "r/b"]
    with pytest.raises(InvalidInput, match="leads outside"):
        unpacked(archive, strip_root=True)


def test_a_zip_from_windows_may_use_backslashes(unpacked):
    assert listing(unpacked(zipped(file("src\\a.py"), system=0))) == ["src", "src/a.py"]


def test_a_hard_link_becomes_a_copy(unpacked):
    out = unpacked(tar(file("a", b"text"), special("b", LNKTYPE, "a"), special("a", LNKTYPE, "a")))
    assert [(out / name).read_text() for name in "ab"] == ["text", "text"]
    assert (out / "b").stat().st_nlink == 1


def test_a_later_entry_replaces_a_link_instead_of_following_it(unpacked):
    assert (unpacked(tar(link("a", "../escaped"), file("a", b"new"))) / "a").read_text() == "new"


@pytest.mark.parametrize("make", [tar, zipped])
@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ([file("../escaped")], "outside the code"),
        ([file("a/../../escaped")], "outside the code"),
        ([link("a", ".."), file("a/escaped")], "through the link"),
        ([link("a", "/")], "leads outside"),
        ([link("a", "../target")], "leads outside"),
        ([link("a", "d/up/.."), link("d/up", "..")], "leads outside"),
        ([link("a", "b"), link("b", "a")], "a loop"),
        ([link("a", "")], "not a path"),
        ([file("a/b"), link("a", "..")], "both as a folder and as a link"),
        ([file("a"), file("a/b")], "through the file"),
        ([file(".")], "both as a folder and as a file"),
        ([special("a", CHRTYPE)], "a device"),
        ([special("a", FIFOTYPE)], "special file"),
        ([file("x" * 300)], "name too long"),
        ([file("d/" * 100 + "a")], "limit of 100 levels"),
    ],
)
def test_an_unsafe_entry_is_refused_and_leaves_no_link(unpacked, tmp_path, make, members, cause):
    with pytest.raises(InvalidInput, match=cause):
        unpacked(make(*members))
    assert not any(path.is_symlink() for path in tmp_path.rglob("*"))


def test_nothing_outside_is_reached_by_an_absolute_name_or_a_hard_link(unpacked, tmp_path):
    victim = tmp_path / "victim"
    victim.write_text("mine")
    for member in (file(str(victim)), special("a", LNKTYPE, "../../victim")):
        with pytest.raises(InvalidInput, match="outside the code"):
            unpacked(tar(member))
    with pytest.raises(InvalidInput, match="no earlier file"):
        unpacked(tar(link("up", "../.."), special("a", LNKTYPE, "up/victim")))
    assert victim.read_text() == "mine"


@pytest.mark.parametrize(
    "data",
    [
        zipped(file("a", bytes(600_000)), file("b", bytes(600_000))),
        FORMATS["gz"](file("a", bytes(1_200_000))),
        tar(file("a", bytes(600_000)), special("b", LNKTYPE, "a")),
        b"x" * 1_200_000,
    ],
    ids=["zip", "gz", "hard link", "single file"],
)
def test_unpacked_bytes_are_limited(unpacked, monkeypatch, data):
    monkeypatch.setattr(code_pack, "MAX_CODE_BYTES", 1 << 20)
    with pytest.raises(InvalidInput, match="limit of 1 MiB"):
        unpacked(data)


def test_implied_folders_count_as_entries(unpacked, monkeypatch):
    monkeypatch.setattr(code_pack, "MAX_CODE_ENTRIES", 3)
    assert len(listing(unpacked(tar(file("a/b/c"))))) == 3
    with pytest.raises(InvalidInput, match="limit of 3 entries"):
        unpacked(tar(file("a/b/c/d")))


def test_what_would_have_to_be_held_in_memory_is_refused(unpacked):
    with pytest.raises(InvalidInput, match="a header is too long"):
        unpacked(FORMATS["gz"](file("x" * 1_000_000)))
    with pytest.raises(InvalidInput, match="use deflate"):
        unpacked(zipped(file("a"), method=zipfile.ZIP_BZIP2))


@pytest.mark.parametrize("length", [300, 512, 600, 1024, 1100, 2048])
def test_a_tar_cut_anywhere_is_refused(unpacked, length):
    with pytest.raises(InvalidInput, match="corrupt or truncated"):
        unpacked(tar(file("a"), file("b"))[:length])


@pytest.mark.parametrize("offset", [0, 1024])
def test_a_damaged_tar_header_is_not_taken_for_the_end(unpacked, offset):
    data = bytearray(tar(file("a"), file("b")))
    data[offset] ^= 1
    with pytest.raises(InvalidInput, match="corrupt or truncated"):
        unpacked(data)


@pytest.mark.parametrize("name", ["zip", "gz", "bz2", "xz"])
def test_a_download_missing_its_last_bytes_is_refused(unpacked, name):
    with pytest.raises(InvalidInput, match="corrupt or truncated"):
        unpacked(FORMATS[name](file("a"))[:-3])


@pytest.mark.parametrize("name", ["zip", "gz", "bz2", "xz"])
def test_random_damage_is_refused_or_harmless(unpacked, name):
    intact = FORMATS[name](file("a", b"the contents"))
    rng = random.Random(name)
    for _ in range(60):
        data = bytearray(intact)
        data[rng.randrange(10, len(data))] ^= 1 << rng.randrange(8)
        try:
            out = unpacked(data)
        except InvalidInput:
            continue
        assert {path.name: path.read_bytes() for path in out.iterdir()} == {"a": b"the contents"}


def test_xz_streams_may_follow_one_another(unpacked):
    text = random.Random(0).randbytes(1000) * 3000
    data = tar(file("a", text))
    joined = lzma.compress(data[:100], preset=0) + bytes(8) + lzma.compress(data[100:], preset=0)
    assert (unpacked(joined + bytes(4)) / "a").read_bytes() == text
