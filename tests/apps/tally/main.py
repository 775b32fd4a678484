"""Counts in SQLite, notes its lifespan, and runs what a test sends it."""

import json
import os
import sqlite3
import subprocess
from urllib.parse import parse_qsl


def note(event):
    with open("lifespan", "a") as file:
        file.write(f"{event}\n")


def count():
    os.close(os.open("tally.db", os.O_CREAT, 0o600))
    db = sqlite3.connect("tally.db", isolation_level=None)
    try:
        db.execute("CREATE TABLE IF NOT EXISTS visits (at)")
        return db.execute("INSERT INTO visits VALUES (0)").lastrowid
    finally:
        db.close()


async def app(scope, receive, send):
    if scope["type"] == "lifespan":
        await receive()
        note("up")
        await send({"type": f"lifespan.startup.{os.environ.get('STARTUP', 'complete')}"})
        await receive()
        note("down")
        await send({"type": "lifespan.shutdown.complete"})
        return
    if script := dict(parse_qsl(scope["query_string"].decode())).get("sh"):
        answer = subprocess.run(["sh", "-c", script], stdout=subprocess.PIPE, text=True).stdout
    else:
        answer = count()
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": json.dumps(answer).encode()})
