"""A group's member. It keeps a list of notes, and passes `/via/PATH` to its group's URL.

Files in the folder CONTROL steer its start: `TENANT.wait` holds it, and `TENANT.fail` fails it.
"""

import json
import os
import time
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

NOTES = Path("notes")

if "CONTROL" in os.environ:
    stem = os.path.join(os.environ["CONTROL"], os.environ["HOTSEAT_TENANT"].replace("/", "."))
    with open(f"{stem}.starts", "a") as starts:
        print(time.time(), file=starts)
    while os.path.exists(f"{stem}.wait"):
        time.sleep(0.01)
    if os.path.exists(f"{stem}.fail"):
        raise RuntimeError("told to fail")
if os.environ.get("HOTSEAT_ROLE") == "main" and not NOTES.exists():
    NOTES.write_text("begun ")


def app(environ, start_response):
    path = environ["PATH_INFO"]
    while path.startswith("/via") and environ["QUERY_STRING"] and os.path.exists(f"{stem}.wait"):
        time.sleep(0.01)
    if path.startswith("/via"):
        try:
            with urlopen(os.environ["HOTSEAT_GROUP_URL"] + path.removeprefix("/via")) as passed:
                answer = json.load(passed)
        except HTTPError as error:
            answer = json.load(error)
    else:
        with NOTES.open("a") as notes:
            notes.write(f"{path[1:]} ")
        answer = {
            name: os.environ.get(f"HOTSEAT_{name.upper()}")
            for name in ("group", "member", "role", "group_url")
        }
        answer |= {"notes": NOTES.read_text().split(), "pid": os.getpid()}
    start_response("200 OK", [])
    return [json.dumps(answer).encode()]
