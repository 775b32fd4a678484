"""Whether the state folder can be written, has room, and keeps its secrets."""

import os
import shlex
import shutil
import stat
import tempfile
from pathlib import Path

from hotseat.backends.local.state_folder import StateFolder
from hotseat.doctor.rounds import failed, passed, warning
from hotseat.model.checks import Check

_LEAST_FREE_BYTES = 100 << 20
_AMPLE_FREE_BYTES = 1 << 30
_SECRETS = ("*token", "signing-key*", "skipper-key*", "hotseat.db*")
_OTHERS = stat.S_IRWXG | stat.S_IRWXO


def check_folder(root: Path) -> list[Check]:
    """It blocks. For a folder that does not exist yet, the one in which it would be made counts."""
    nearest = next(path for path in (root, *root.parents) if os.path.lexists(path))
    if not os.path.isdir(nearest):
        return [failed("state-folder", f"{nearest} is no folder", "choose another --state-dir")]
    checks = [_writing(root, nearest), _space(nearest)]
    if nearest == root and os.access(root, os.R_OK | os.X_OK):
        checks.append(_secrets(root))
    return checks


def _writing(root: Path, nearest: Path) -> Check:
    try:
        with tempfile.TemporaryFile(dir=nearest, buffering=0) as file:
            file.write(b"hotseat")
            os.fsync(file.fileno())
        state = StateFolder(root)
        for folder in (state.instances, state.logs, state.code, state.snapshots, state.workspaces):
            if folder.is_dir():
                tempfile.TemporaryFile(dir=folder).close()
        # Not by opening it: closing a file drops the locks that SQLite has on it.
        if state.database.exists() and not os.access(state.database, os.W_OK):
            raise PermissionError(0, f"{state.database.name} is read-only")
    except OSError as error:
        return failed(
            "state-folder",
            f"{nearest} cannot be written: {error.strerror}",
            f"let the user {os.getuid()} write all of it, or choose another --state-dir",
        )
    return passed("state-folder", f"{root} can be {'written' if nearest == root else 'made'}")


def _space(folder: Path) -> Check:
    free = shutil.disk_usage(folder).free
    if free >= _AMPLE_FREE_BYTES:
        return passed("disk-space", f"{free / (1 << 30):,.1f} GiB are free")
    return (failed if free < _LEAST_FREE_BYTES else warning)(
        "disk-space",
        f"only {free >> 20} MiB are free for code, logs, workspaces and snapshots",
        f"free some space in {folder}, or move the state folder to a larger disk",
    )


def _secrets(root: Path) -> Check:
    files = sorted({path for pattern in _SECRETS for path in root.glob(pattern)})
    if exposed := [path for path in files if _mode(path) & _OTHERS]:
        return failed(
            "file-modes",
            "open to other users: " + ", ".join(f"{p.name} ({_mode(p):04o})" for p in exposed),
            f"run: chmod 600 {shlex.join(map(str, exposed))}\n"
            "replace a token or a key that somebody may have read",
        )
    if (mode := _mode(root)) & _OTHERS:
        writable = mode & (stat.S_IWGRP | stat.S_IWOTH)
        return (failed if writable else warning)(
            "file-modes",
            f"other users can {'write' if writable else 'look into'} the state folder ({mode:04o})",
            f"run: chmod 700 {shlex.quote(str(root))}",
        )
    return passed("file-modes", "the folder, its tokens and its keys are private")


def _mode(path: Path) -> int:
    try:
        return stat.S_IMODE(path.stat().st_mode)
    except FileNotFoundError:
        return 0
