"""Walking and packing a function's code."""

import hashlib
import io
import os
import tarfile

import pytest

from hotseat.model.errors import InvalidInput
from hotseat.snapshots import code_pack
from hotseat.snapshots.code_pack import MAX_CODE_BYTES, entries, pack
from hotseat.snapshots.code_unpack import unpack


@pytest.fixture
def code(tmp_path):
    (tmp_path / "code").mkdir()
    return tmp_path / "code"


def fill(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(os.fsencode(name))


def files(path, exclude=(), skip=()):
    return [entry.name for entry in entries(path, exclude, skip) if entry.kind != "folder"]


def packed(path):
    out = io.BytesIO()
    digest = pack(path, (), (), out)
    assert digest == hashlib.sha256(out.getvalue()).hexdigest()
    return out.getvalue()


def round_trip(path, tmp_path):
    (tmp_path / "archive").write_bytes(packed(path))
    (tmp_path / "out").mkdir()
    unpack(tmp_path / "archive", tmp_path / "out", name="unused", strip_root=False)
    return tmp_path / "out"


def test_the_archive_depends_on_neither_times_nor_order_nor_group_bits(tmp_path):
    fill(tmp_path / "a", "x", "y/z")
    fill(tmp_path / "b", "y/z", "x")
    os.utime(tmp_path / "b/x", (1, 1))
    (tmp_path / "b/x").chmod(0o600)
    assert packed(tmp_path / "a") == packed(tmp_path / "b")
    (tmp_path / "b/x").chmod(0o700)
    with tarfile.open(fileobj=io.BytesIO(packed(tmp_path / "b"))) as tar:
        members = [(m.name, m.mode, m.mtime, m.uid, m.uname) for m in tar]
    assert members == [("x", 0o755, 0, 0, ""), ("y", 0o755, 0, 0, ""), ("y/z", 0o644, 0, 0, "")]


def test_any_name_and_an_empty_folder_survive_a_round_trip(code, tmp_path):
    names = ["BZh91AY&SY", "é\n *\\", "x" * 255, os.fsdecode(b"\xff\xfe"), "__MACOSX/a"]
    fill(code, *names)
    (code / "empty").mkdir()
    (code / names[0]).chmod(0o755)
    out = round_trip(code, tmp_path)
    assert packed(out) == packed(code)
    assert [(out / name).read_bytes() for name in names] == list(map(os.fsencode, names))
    assert (out / "empty").is_dir()


def test_an_empty_folder_survives_a_round_trip(code, tmp_path):
    assert os.listdir(round_trip(code, tmp_path)) == []


def test_a_single_file_keeps_the_name_it_was_given(code, tmp_path):
    fill(code, "real.py")
    (code / "app.py").symlink_to("real.py")
    assert (round_trip(code / "app.py", tmp_path) / "app.py").read_text() == "real.py"


@pytest.mark.parametrize(
    ("pattern", "left_out"),
    [
        ("*.log", ["a.log", "src/b.log", "src/deep/c.log"]),
        ("build", ["build/x", "src/build"]),
        ("build/", ["build/x"]),
        ("/a.log", ["a.log"]),
        ("./build", ["build/x"]),
        ("src/*.log", ["src/b.log"]),
        ("src/**/*.log", ["src/b.log", "src/deep/c.log"]),
        ("**/deep/", ["src/deep/c.log"]),
        ("deep/c.log", []),
    ],
)
def test_exclusions_match_as_in_gitignore(code, pattern, left_out):
    fill(code, "a.log", "build/x", "src/b.log", "src/build", "src/deep/c.log")
    assert sorted(set(files(code)) - set(files(code, [pattern]))) == left_out


def test_state_folders_editor_files_and_pipes_are_always_left_out(code, tmp_path):
    fill(code, "a.py", ".a.py.swp", "a.py~", "4913", "state/token", "other/hotseat.db", "other/x")
    fill(tmp_path, "outer/hotseat.db", "outer/token")
    (code / ".#a.py").symlink_to("/me@host.1")
    (code / "token").symlink_to("../outer/token")
    os.mkfifo(code / "pipe")
    assert files(code, skip=[code / "state"]) == ["a.py"]


def test_code_that_is_itself_a_state_folder_is_refused(code):
    with pytest.raises(InvalidInput, match="is a state folder"):
        entries(code, (), [code])


def test_only_an_edit_to_what_is_packed_changes_the_entries(code):
    fill(code, "src/a.py")
    before = entries(code, ["__pycache__"], ())
    fill(code, "src/__pycache__/a.pyc", "src/.a.py.swp")
    assert entries(code, ["__pycache__"], ()) == before
    times = (code / "src/a.py").stat()
    (code / "new").write_text("src/A.py")
    os.utime(code / "new", ns=(times.st_atime_ns, times.st_mtime_ns))
    (code / "new").replace(code / "src/a.py")
    assert entries(code, ["__pycache__"], ()) != before


def test_links_inside_stay_links_and_links_outside_become_copies(code, tmp_path):
    fill(tmp_path, "code/src/a.py", "outside/data", "single")
    (code / "src/absolute").symlink_to(code / "src/a.py")
    (code / "src/root").symlink_to("../../code")
    (code / "later").symlink_to("not-yet")
    (code / "lib").symlink_to("../outside")
    (code / "one").symlink_to("../single")
    (tmp_path / "outside/back").symlink_to(code / "src/a.py")
    out = round_trip(code, tmp_path)
    links = {str(p.relative_to(out)): os.readlink(p) for p in out.rglob("*") if p.is_symlink()}
    assert links == {
        "src/absolute": "a.py",
        "src/root": "..",
        "later": "not-yet",
        "lib/back": "../src/a.py",
    }
    assert [(out / name).read_text() for name in ("lib/data", "one")] == ["outside/data", "single"]


@pytest.mark.parametrize(
    ("target", "cause"), [("..", "a loop"), ("link", "a loop"), ("../gone", "does not exist")]
)
def test_a_link_that_cannot_be_followed_is_named_unless_excluded(code, target, cause):
    (code / "link").symlink_to(target)
    with pytest.raises(InvalidInput, match=f"code/link.*{cause}"):
        entries(code, (), ())
    assert entries(code, ["link"], ()) == []


def test_missing_code_is_named(code):
    with pytest.raises(InvalidInput, match="code/gone does not exist"):
        packed(code / "gone")


def test_an_unreadable_file_is_named(code, monkeypatch):
    def deny(*_):
        raise PermissionError(13, "Permission denied")

    fill(code, "secret")
    # Permissions do not bind root, who may be running the tests.
    with monkeypatch.context() as patch:
        patch.setattr(os, "open", deny)
        with pytest.raises(InvalidInput, match=r"secret cannot be read \(Permission denied\)"):
            packed(code)


@pytest.mark.parametrize("contents", [b"", b"longer", None])
def test_a_file_that_changes_while_being_packed_is_refused(code, contents):
    class Meddler(io.BytesIO):
        def write(self, _):
            (code / "a").unlink(missing_ok=True)
            if contents is not None:
                (code / "a").write_bytes(contents)

    fill(code, "a")
    with pytest.raises(InvalidInput, match="code/a changed while being read"):
        pack(code, (), (), Meddler())


def test_too_many_bytes_are_refused_before_any_is_written(code):
    fill(code, "a", "large")
    os.truncate(code / "large", MAX_CODE_BYTES)
    out = io.BytesIO()
    with pytest.raises(InvalidInput, match="limit of 512 MiB for code at large"):
        pack(code, (), (), out)
    assert out.getvalue() == b""


def test_too_many_entries_or_levels_are_refused(code, monkeypatch):
    fill(code, "d/" * 100 + "a")
    with pytest.raises(InvalidInput, match="limit of 100 levels"):
        entries(code, (), ())
    monkeypatch.setattr(code_pack, "MAX_CODE_ENTRIES", 3)
    with pytest.raises(InvalidInput, match="limit of 3 entries"):
        entries(code, (), ())
