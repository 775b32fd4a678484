"""Has this release write what every later one must open.

`PYTHONPATH=tests .venv/bin/python -m releases.storing NAME` adds `stored/NAME`. Do that when a
stored format changes. What is there is never written again.
"""

import hashlib
import io
import json
import sys
import tarfile
import tempfile
from pathlib import Path

from harness import Up, function, group, hibernation, pool, until
from harness.sleepers import Seat
from hotseat.backends.local.state_folder import StateFolder
from hotseat.model.keys import Key, SeatKey
from hotseat.wire.passes import Issuer, SeatPass

STORED = Path(__file__).with_name("stored")
KINDS = ("pools", "functions", "hibernations", "groups")
TENANTS = ("acme", "Zoë/東京 1", "held", "forked", "team/main", "team/agent-1")

# A POST adds files of every kind that a snapshot keeps. Any request tells what is there.
APP = """\
import hashlib, json, os, pathlib

def app(environ, start_response):
    if environ["REQUEST_METHOD"] == "POST":
        folder = pathlib.Path(f"round-{len(os.listdir())}")
        (folder / "empty").mkdir(parents=True)
        (folder / "tënant").write_text(os.environ["HOTSEAT_TENANT"])
        (folder / "large").write_bytes(b"%s\\n" % str(folder).encode() * 300_000)
        (folder / "tool").touch(0o750)
        (folder / "link").symlink_to("../nowhere")
        os.link(folder / "tënant", folder / "twin")
    files = {}
    for path in pathlib.Path().glob("round-*/*"):
        stat = path.lstat()
        content = os.readlink(path) if path.is_symlink() else None
        if path.is_file():
            content = hashlib.sha256(path.read_bytes()).hexdigest(), stat.st_nlink
        files[str(path)] = stat.st_mode, stat.st_mtime_ns, content
    start_response("200 OK", [])
    return [json.dumps(files).encode()]
"""


def store(target):
    target.mkdir()
    with tempfile.TemporaryDirectory() as folder:
        server = Up(Path(folder)).start()
        try:
            expected = _fill(server)
            assert server.stop() == 0
        finally:
            server.close()
        _pack(server.state, target / "state-folder.tar.gz")
        repository = expected["snapshots"]["acme"][0]["reference"].split(":")[1]
        _pack(Path(repository), target / "snapshot.tar.gz")
    for snapshots in expected["snapshots"].values():
        for snapshot in snapshots:
            del snapshot["reference"]
    (target / "expected.json").write_text(json.dumps(expected, indent=1, ensure_ascii=False) + "\n")


def _fill(server):
    server.apply_now(
        pool(warm={"min": 1, "max": 3}, env={"OF": "the pool"}),
        function(code={"inline": APP}, state="workspace", idleTimeout="auto"),
        function(
            "guarded",
            code={"path": "/app", "sha256": _upload(server)},
            auth="token",
            routes=[{"host": "guarded.example.com"}],
        ),
        group(replicas=1),
    )
    until(lambda: server.items("groups")[0]["status"]["phase"] == "Running")
    seats = {tenant: Seat(server, tenant) for tenant in (*TENANTS, "deleted")}
    first = seats["acme"].call(method="POST").json
    seats["acme"].hibernate()
    assert seats["acme"].command("POST", "seats/fork", to="forked").status == 200
    files = {tenant: seat.call(method="POST").json for tenant, seat in seats.items()}
    assert seats["deleted"].delete().status == 200
    server.apply_now(hibernation(tenant="held"), group(replicas=1, suspend=True))
    for tenant in ("acme", "Zoë/東京 1", "forked"):
        seats[tenant].hibernate()
    until(lambda: server.items("groups")[0]["status"]["phase"] == "Suspended")
    until(lambda: server.items("hibernations")[0]["status"]["phase"] == "Hibernated")
    # The API issues none that lasts for more than a year.
    lasting = SeatPass(SeatKey(Key("default", "guarded"), "acme"), 2.0**33, 0)
    return {
        "resources": {kind: server.items(kind) for kind in KINDS},
        "files": {tenant: files[tenant] for tenant in TENANTS},
        "firstFilesOfAcme": first,
        "snapshots": {t: server.items("snapshots", function="app", tenant=t) for t in TENANTS},
        "callersToken": Issuer(StateFolder(server.state).signer).issue(lasting),
        "events": server.items("events"),
    }


def _upload(server):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as archive:
        member = tarfile.TarInfo("main.py")
        member.size = len(APP.encode())
        archive.addfile(member, io.BytesIO(APP.encode()))
    sha256 = hashlib.sha256(data.getvalue()).hexdigest()
    assert server.api("PUT", f"/api/v1/code/{sha256}", data.getvalue()).status == 200
    return sha256


def _pack(folder, target):
    def anonymous(member):
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(target, "w:gz") as archive:
        archive.add(folder, ".", filter=anonymous)


if __name__ == "__main__":
    store(STORED / sys.argv[1])
