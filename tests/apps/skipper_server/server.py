"""A server as Skipper wants one. It verifies the token itself, without a PASETO library.

The public key is PUBLIC_KEY, or in the file PUBLIC_KEY_FILE. Metadata such as `answer 403` makes it
refuse its assignment with that status.
"""

import base64
import json
import os
import signal
import struct
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from time import sleep

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.serialization import load_pem_public_key

PEM = os.environ.get("PUBLIC_KEY") or Path(os.environ["PUBLIC_KEY_FILE"]).read_text()
KEY = load_pem_public_key(PEM.encode())
PURPOSE = b"v2.public."

assignment = {}


def claims_of(token):
    if not token.startswith(PURPOSE):
        raise InvalidSignature
    body = base64.urlsafe_b64decode(token.removeprefix(PURPOSE) + b"==")
    message, signature = body[:-64], body[-64:]
    pieces = (struct.pack("<Q", len(piece)) + piece for piece in (PURPOSE, message, b""))
    KEY.verify(signature, struct.pack("<Q", 3) + b"".join(pieces))
    return json.loads(message)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def do_GET(self):
        if self.path.startswith("/sleep/"):
            sleep(float(self.path.removeprefix("/sleep/")))
        about = {"version": os.environ.get("VERSION"), "headers": dict(self.headers)}
        self.answer(200 if assignment else 503, assignment | about)

    def do_POST(self):
        if self.path == "/__skipper/assign":
            self.answer(self.assign(), {})
        else:
            self.do_GET()

    def assign(self):
        if assignment:
            return 409
        try:
            claims = claims_of(self.headers.get("X-Skipper-Token", "").encode())
        except InvalidSignature:
            return 401
        function = json.loads(self.headers["X-Skipper-Function"].encode("latin-1"))
        begins, ends = (datetime.fromisoformat(claims[name]) for name in ("nbf", "exp"))
        if claims["sub"] != function["tenant"] or not begins <= datetime.now(UTC) < ends:
            return 401
        if function.get("metadata", "").startswith("answer "):
            return int(function["metadata"].removeprefix("answer "))
        assignment.update(function=function, claims=claims)
        return 200

    def answer(self, status, content):
        body = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


# At once, so that a request that is still open fails.
signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
print("listening", flush=True)
ThreadingHTTPServer((os.environ["HOST"], int(os.environ["PORT"])), Handler).serve_forever()
