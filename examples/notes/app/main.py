"""A notebook for each tenant, in a SQLite database of its own.

The app starts in its tenant's workspace, and `state: workspace` keeps that folder. Nothing here
knows about tenants or snapshots.
"""

import json
import sqlite3
from contextlib import closing

MAX_NOTE_BYTES = 64 * 1024

with closing(sqlite3.connect("notes.db")) as setup:
    setup.execute("PRAGMA journal_mode = WAL")
    setup.execute("CREATE TABLE IF NOT EXISTS notes (id INTEGER PRIMARY KEY, text TEXT NOT NULL)")


def app(environ, start_response):
    """POST adds its body as a note. Every answer lists the notes."""

    def answer(status, **body):
        start_response(status, [("Content-Type", "application/json")])
        return [json.dumps(body).encode() + b"\n"]

    with closing(sqlite3.connect("notes.db")) as db:
        if environ["REQUEST_METHOD"] == "POST":
            note = environ["wsgi.input"].read(MAX_NOTE_BYTES + 1)
            if not 0 < len(note) <= MAX_NOTE_BYTES:
                return answer("400 Bad Request", error=f"a note has 1 to {MAX_NOTE_BYTES} bytes")
            with db:
                db.execute("INSERT INTO notes (text) VALUES (?)", [note.decode(errors="replace")])
        notes = [text for (text,) in db.execute("SELECT text FROM notes ORDER BY id")]
    return answer("200 OK", notes=notes)
