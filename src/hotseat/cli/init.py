"""`hotseat init`"""

import shlex
from pathlib import Path

import click

from hotseat.model.errors import HotseatError

_MANIFEST = """\
apiVersion: hotseat.dev/v1
kind: Pool
metadata:
  name: python
spec:
  runtime: python
  warm: {min: 2}
  # python: .venv        # the environment that has your app's packages
  # preload: [fastapi]   # imported once, before any tenant asks
---
apiVersion: hotseat.dev/v1
kind: Function
metadata:
  name: hello
spec:
  pool: python
  code: {path: ./app}
  handler: main:app
  idleTimeout: 90s
"""

_APP = '''\
"""Each tenant has a process of its own, so this counter is that tenant's alone.

Any ASGI or WSGI application can stand here: FastAPI, Django, Flask.
"""

import json
import os

TENANT = os.environ["HOTSEAT_TENANT"]
requests = 0


async def app(scope, receive, send):
    global requests
    if scope["type"] != "http":
        return
    requests += 1
    print(scope["method"], scope["path"])
    body = json.dumps({"tenant": TENANT, "pid": os.getpid(), "requests": requests}) + "\\n"
    headers = [(b"content-type", b"application/json")]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": body.encode()})
'''


@click.command()
@click.argument("folder", metavar="[DIR]", type=click.Path(path_type=Path), default=".")
def init(folder: Path) -> None:
    """Write a small working project."""
    files = {folder / "hotseat.yaml": _MANIFEST, folder / "app" / "main.py": _APP}
    for path in files:
        if path.exists():
            raise HotseatError(f"{path} exists, so nothing was written; choose another folder")
    (folder / "app").mkdir(parents=True, exist_ok=True)
    for path, text in files.items():
        path.write_text(text)
        click.echo(f"wrote {path}")
    change_folder = "" if folder == Path() else f"cd {shlex.quote(str(folder))} && "
    click.echo(f"Serve it with: {change_folder}hotseat up")
