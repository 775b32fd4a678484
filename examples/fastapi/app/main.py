"""Written for one customer. Each host name gets a copy of it, with notes of its own."""

import os

from fastapi import FastAPI
from pydantic import BaseModel

app = FastAPI()
notes: list[str] = []


class Note(BaseModel):
    text: str


@app.get("/")
def read_notes():
    return {"tenant": os.environ["HOTSEAT_TENANT"], "notes": notes}


@app.post("/")
def add_note(note: Note):
    notes.append(note.text)
    return read_notes()
