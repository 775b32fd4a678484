"""For tests that stand in for the controller, and call a Keeper themselves."""

import asyncio
import contextlib
import json
import os
import sqlite3
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlencode

from harness.manifests import APPS
from harness.server import send
from hotseat.snapshots.keeping import Terms
from hotseat.snapshots.workspace import restore

TALLY = APPS / "tally"
TERMS = Terms(max_bytes=1 << 30)
OPEN_BANK = f"{sys.executable} {TALLY / 'bank.py'}"


class Facts(dict):
    async def recall(self, name):
        return self.get(name)

    async def remember(self, name, value, *, replacing):
        self[name] = value


def shell_path(script):
    """Where the tally app runs this, and answers with its output as JSON."""
    return f"/?{urlencode({'sh': script})}"


async def call(instance, script=None):
    """The tally app's next count, or what the script prints."""
    path, headers = shell_path(script or ""), {"X-Hotseat-Claim": instance.claim.secret}
    return json.loads((await asyncio.to_thread(send, instance.port, "GET", path, headers)).body)


async def unpacked(history, parent):
    """A new folder with the seat's latest snapshot."""
    folder = Path(tempfile.mkdtemp(dir=parent))
    (target := folder / "workspace").mkdir()
    layers = (await history.latest()).layers
    await restore(layers, history.blobs, target, scratch=folder, max_bytes=sys.maxsize)
    return target


def audit(workspace):
    """Fails unless the bank's database is sound."""
    assert os.path.getsize(workspace / "bank.db-wal")
    with contextlib.closing(sqlite3.connect(workspace / "bank.db")) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert db.execute("SELECT sum(balance), max(balance) > 0 FROM accounts").fetchone() == (
            0,
            1,
        )
