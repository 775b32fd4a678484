"""Says whose it is, and counts its requests. An ASGI app, or a server when it is run.

Its process is named after its tenant, and a snapshot shows its record in plain text.
"""

import contextlib
import json
import os
import threading
from pathlib import Path

TENANT = os.environ["HOTSEAT_TENANT"]
RECORD = Path(os.environ["HOTSEAT_WORKSPACE"], "record")


def record(tenant, count):
    """Of one length, so a full disk can take it. The noise makes each save need room."""
    return f"<witness {tenant} {count:09}>".encode() + os.urandom(6000)


if not RECORD.exists():
    (draft := RECORD.with_suffix(".draft")).write_bytes(record(TENANT, 0))
    draft.rename(RECORD)
descriptor, turn = os.open(RECORD, os.O_RDWR), threading.Lock()
Path("/proc/self/comm").write_text(f"={TENANT}")


def answer():
    with turn:
        _, owner, count = os.pread(descriptor, 100, 0).partition(b">")[0].decode().split()
        os.pwrite(descriptor, record(owner, count := int(count) + 1), 0)
    with contextlib.suppress(OSError):
        os.write(1, b"counted %d\n" % count)
    return json.dumps({"tenant": TENANT, "owner": owner, "count": count}).encode()


async def app(scope, receive, send):
    if scope["type"] == "http":
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": answer()})


def serve():
    import signal
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.send_response_only(200)
            self.send_header("Content-Length", len(body := answer()))
            self.end_headers()
            self.wfile.write(body)

    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    ThreadingHTTPServer(("", int(os.environ["PORT"])), Handler).serve_forever()


if __name__ == "__main__":
    serve()
