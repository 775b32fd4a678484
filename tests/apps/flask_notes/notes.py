import contextlib
import hashlib
import os
import sqlite3
import time
from pathlib import Path

from flask import Flask, render_template, request


def create_app(config=None):
    app = Flask(__name__)
    seen = []

    @app.post("/notes")
    def add():
        with contextlib.closing(sqlite3.connect("notes.db")) as db, db:
            db.execute("CREATE TABLE IF NOT EXISTS notes (text)")
            db.execute("INSERT INTO notes VALUES (?)", [request.get_data(as_text=True)])
            notes = [text for (text,) in db.execute("SELECT text FROM notes")]
        return render_template("notes.html", tenant=os.environ["HOTSEAT_TENANT"], notes=notes)

    @app.get("/source")
    def source():
        return Path("templates/notes.html").read_text()

    @app.post("/upload")
    def upload():
        seen.append("upload began")
        try:
            data = request.get_data()
        except Exception:
            seen.append("upload failed")
            raise
        seen.append("upload ended")
        return hashlib.sha256(data).hexdigest()

    @app.route("/endless", methods=["GET", "POST"])
    def endless():
        def ticks():
            try:
                while True:
                    yield "tick\n"
                    time.sleep(0.01)
            finally:
                seen.append("generator closed")

        return ticks()

    @app.get("/seen")
    def show():
        return seen

    return app


app = create_app()
