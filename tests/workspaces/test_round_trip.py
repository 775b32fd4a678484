import contextlib
import os
import random
import resource
import socket
import stat

import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

from harness.workspaces import MIB, Seat, as_ordinary_user, described
from hotseat.snapshots.workspace import WorkspaceError, WorkspaceTooLarge, limits, listing

NAMES = st.sampled_from([b"a", b"b", b"\xff\n", b"x" * 255]) | st.binary(min_size=1, max_size=6)
STEPS = st.tuples(
    st.sampled_from(["file", "file", "folder", "symlink", "link", "fifo", "hole", "rename", "rm"]),
    st.integers(0, 1000),
    NAMES.filter(lambda name: b"/" not in name and b"\0" not in name and name.strip(b".")),
    st.sampled_from([0, 1, 5000, 65_536, 65_537, 700_000]),
    st.integers(0, 0o777),
    st.integers(-(10**18), 4 * 10**18),
)


def apply(root, action, pick, name, size, mode, mtime_ns):
    root = os.fsencode(root)
    paths = [root, *(os.path.join(root, name) for name in described(root))]
    folders = [path for path in paths if stat.S_ISDIR(os.lstat(path).st_mode)]
    files = [path for path in paths if stat.S_ISREG(os.lstat(path).st_mode)] or [b""]
    path, file = os.path.join(folders[pick % len(folders)], name), files[pick % len(files)]
    if action == "file" and (path in files or path not in paths):
        with open(path, "wb") as out:
            out.write(random.Random(pick % 3).randbytes(size))
        os.chmod(path, mode | 0o600)
    elif action == "folder":
        os.mkdir(path, mode | 0o700)
    elif action == "symlink":
        os.symlink(b"/" * (pick % 2) + name, path)
    elif action == "link":
        os.link(file, path)
    elif action == "fifo":
        os.mkfifo(path, mode)
    elif action == "hole":
        with open(file, "r+b") as out:
            out.truncate(size + pick)
            out.seek(size * 2)
            out.write(name[: pick % 2])
    elif action == "rename":
        os.rename(paths[pick % len(paths)], path)
    elif action == "rm":
        os.unlink(paths[pick % len(paths)])
    os.utime(path, ns=(0, mtime_ns), follow_symlinks=False)


@settings(max_examples=20, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.tuples(st.lists(STEPS, max_size=10), st.booleans()), min_size=1, max_size=4))
def test_any_history_of_edits_saves_and_wakes_keeps_the_tree(folder, history):
    seat, before = Seat(folder), None
    for steps, moves in history:
        for step in steps:
            with contextlib.suppress(OSError):
                apply(seat.workspace, *step)
        now = described(seat.workspace)
        saved = seat.save(still=contextlib.nullcontext if moves else None)
        assert (saved.changed, saved.files) == (now != before, len(now))
        woken = seat.assert_wakes_the_same()
        seat, before = woken if moves else seat, now


def test_an_empty_workspace_is_one_layer_and_a_tiny_one_stays_two(seat):
    assert len(seat.save().layers) == 1
    seat.assert_wakes_the_same()
    for number in range(4):
        seat.write(str(number), random.randbytes(20_000))
        assert len(seat.save().layers) == 2
    seat.assert_wakes_the_same()


def test_what_its_owner_made_read_only_or_unreadable_is_kept(folder):
    modes = {"shut/file": 0, "shut": 0, "blind": 0o400, "read-only/file": 0o444, "read-only": 0o555}
    with as_ordinary_user():
        seat = Seat(folder)
        seat.write("blind/file")
        seat.write("read-only/file")
        os.link(seat.write("shut/file", b"secret"), seat.workspace / "z")
        for name, mode in modes.items():
            (seat.workspace / name).chmod(mode)
        seat.workspace.chmod(0)
        seat.save()
        assert not seat.save().changed
        woken = seat.successor().restore()

    assert stat.S_IMODE(seat.workspace.stat().st_mode) == 0
    for root in (seat.workspace, woken.workspace):
        root.chmod(0o700)
        for name, mode in reversed(modes.items()):
            assert stat.S_IMODE((root / name).stat().st_mode) == mode
            (root / name).chmod(0o700)
    assert described(woken.workspace) == described(seat.workspace)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs two users")
def test_another_users_unreadable_file_fails_the_save_by_name(folder):
    with as_ordinary_user():
        seat = Seat(folder)
    seat.write("data/theirs").chmod(0o600)

    with as_ordinary_user(), pytest.raises(WorkspaceError, match=r'"data/theirs".*readable'):
        seat.save()


@pytest.mark.skipif(os.geteuid() != 0, reason="needs two users")
def test_the_restored_folder_may_belong_to_another_user(folder):
    with as_ordinary_user():
        seat = Seat(folder)
        seat.write("a/b")
        seat.save()
        woken = seat.successor()
    os.chown(woken.workspace, 0, 0)
    woken.workspace.chmod(0o777)

    with as_ordinary_user():
        assert described(woken.restore().workspace) == described(seat.workspace)


def test_a_tree_deeper_than_any_path_or_limit_on_descriptors_is_kept(seat):
    def bottom(root, make):
        folder = os.open(root, os.O_RDONLY)
        for _ in range(1100):
            if make:
                os.mkdir("level", dir_fd=folder)
            folder, above = os.open("level", os.O_RDONLY, dir_fd=folder), folder
            os.close(above)
        if make:
            os.link(root / "z", "end", dst_dir_fd=folder)
        status = os.stat("end", dir_fd=folder)
        os.close(folder)
        return status

    seat.write("z")
    bottom(seat.workspace, True)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + 100, hard))
    try:
        seat.save()
        woken = seat.successor().restore()
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))

    assert os.path.samestat(bottom(woken.workspace, False), (woken.workspace / "z").stat())


def test_folders_with_more_names_than_memory_holds_are_kept(seat, monkeypatch):
    monkeypatch.setattr(listing, "_HELD_NAMES", 15)
    for number in range(80):
        seat.write(f"{number % 2}/{random.randbytes(100).hex()}")

    seat.save()

    assert not seat.assert_wakes_the_same().save().changed


def test_holes_cost_nothing_and_stay_holes(seat):
    with (seat.workspace / "disk").open("wb") as file:
        file.seek(1 << 39)
        file.write(b"middle")
        file.truncate(1 << 40)

    assert seat.save(max_bytes=MIB).workspace_bytes < MIB
    woken = seat.successor().restore(max_bytes=MIB)

    with (woken.workspace / "disk").open("rb") as file:
        status = os.fstat(file.fileno())
        assert (status.st_size, status.st_blocks < 2048) == (1 << 40, True)
        assert os.pread(file.fileno(), 8, (1 << 39) - 1) == b"\0middle\0"
    assert not woken.save().changed


def test_sockets_and_set_id_bits_are_left_out(seat, monkeypatch):
    monkeypatch.chdir(seat.workspace)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket")
    seat.write("program").chmod(0o6755)

    seat.save()

    woken = described(seat.successor().restore().workspace)
    assert {name: entry[0] for name, entry in woken.items()} == {b"program": "-rwxr-xr-x"}


def test_only_the_links_to_the_code_are_left_out(seat):
    seat.write("replaced")
    seat.write("inner/file")
    links = {"main.py": "main.py", "moved": "other", "own": "own", "inner/main.py": "main.py"}
    for name, target in links.items():
        (seat.workspace / name).symlink_to(f"../code/{target}")

    seat.save(leave_out=["main.py", "replaced", "moved"])

    woken = seat.successor().restore()
    assert described(seat.workspace).keys() - described(woken.workspace).keys() == {b"main.py"}
    (woken.workspace / "new.py").symlink_to("../code/new.py")
    assert not woken.save(leave_out=["new.py"]).changed


def test_too_many_bytes_are_refused_before_anything_is_sent(seat):
    seat.write("a", random.randbytes(MIB))
    seat.save(max_bytes=MIB)
    seat.blobs.pushed.clear()
    seat.write("b", b"1")

    with pytest.raises(WorkspaceTooLarge, match=r"limit of 1 MiB.*maxSize"):
        seat.save(max_bytes=MIB, still=pytest.fail)
    with pytest.raises(WorkspaceTooLarge, match="limit of 1,000 bytes"):
        seat.successor().restore(max_bytes=1000)
    assert not seat.blobs.pushed


@pytest.mark.parametrize(("limit", "named"), [("MAX_FILES", "3 files"), ("MAX_LEVELS", "3 levels")])
def test_too_many_files_or_levels_are_refused(seat, monkeypatch, limit, named):
    monkeypatch.setattr(limits, limit, 3)
    (seat.workspace / "a/b/c").mkdir(parents=True)
    seat.save()
    seat.assert_wakes_the_same()
    (seat.workspace / "a/b/c/d").mkdir()

    with pytest.raises(WorkspaceTooLarge, match=f"limit of {named}"):
        seat.save()


def test_a_folder_that_is_not_empty_is_refused_and_left_alone(seat):
    seat.write("mine")
    seat.save()

    with pytest.raises(WorkspaceError, match='already holds "mine"'):
        seat.restore()
    assert os.listdir(seat.workspace) == ["mine"]


def test_progress_rises_to_the_total(seat):
    seat.write("a", random.randbytes(MIB))
    saving, restoring = [], []

    seat.save(progress=lambda *report: saving.append(report))
    seat.successor().restore(progress=lambda *report: restoring.append(report))

    for reports in (saving, restoring):
        assert reports == sorted(reports)
        assert reports[0] < reports[-1] == (MIB, MIB)
