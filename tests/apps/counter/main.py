"""Counts its POSTs in SQLite, and its shutdowns in a file. A GET only tells.

With SPOIL set to a pattern that its tenant matches, it writes to its workspace and fails to start.
"""

import json
import os
import re
import sqlite3
from pathlib import Path
from urllib.parse import parse_qsl

db = sqlite3.connect("counter.db", isolation_level=None)
db.executescript(
    "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; CREATE TABLE IF NOT EXISTS hits (n)"
)
if re.fullmatch(os.environ.get("SPOIL", ""), os.environ["HOTSEAT_TENANT"]):
    db.execute("DELETE FROM hits")
    raise RuntimeError("told to fail")


async def app(scope, receive, send):
    stops = Path("stops")
    if scope["type"] == "lifespan":
        await receive()
        await send({"type": "lifespan.startup.complete"})
        await receive()
        with stops.open("a") as file:
            file.write(".")
        await send({"type": "lifespan.shutdown.complete"})
        return
    query = dict(parse_qsl(scope["query_string"].decode()))
    if scope["method"] == "POST":
        db.execute("INSERT INTO hits VALUES (1)")
    if "ballast" in query:
        Path("ballast").write_bytes(os.urandom(int(query["ballast"])))
    answer = {
        "count": db.execute("SELECT count(*) FROM hits").fetchone()[0],
        "stops": stops.stat().st_size if stops.exists() else 0,
        "version": os.environ.get("VERSION"),
        "pid": os.getpid(),
    }
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": json.dumps(answer).encode()})
