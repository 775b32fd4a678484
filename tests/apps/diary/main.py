"""One app as ASGI (`app`), as WSGI (`wsgi`) and as a server (run this file).

It notes in the folder DIARY, in a file named after the tenant, when each request begins and ends.
The query may have `name`, `work` (seconds), `until` (a file to wait for), `endless`, `forge`,
`deaf` (reads no body) and, for the server, `hang-up`.
"""

import asyncio
import base64
import contextlib
import hashlib
import json
import os
import signal
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl


class Visit(contextlib.AbstractContextManager):
    def __init__(self, query, headers):
        self.query = dict(parse_qsl(query))
        self.headers = {name.lower(): value for name, value in headers}
        self.digest = hashlib.sha256()
        self._done_at = time.monotonic() + float(self.query.get("work", 0))
        self._note("+")

    def __exit__(self, *_):
        self._note("-")

    def _note(self, sign):
        if "DIARY" in os.environ:
            with open(f"{os.environ['DIARY']}/{self.headers['x-hotseat-tenant']}", "a") as diary:
                diary.write(f"{sign} {os.getpid()} {self.query.get('name', '?')}\n")

    def busy(self):
        return time.monotonic() < self._done_at or not os.path.exists(self.query.get("until", "/"))

    def answer(self):
        body = json.dumps({"sha256": self.digest.hexdigest(), "headers": self.headers}).encode()
        headers = [("Content-Length", str(len(body)))]
        if "forge" in self.query:
            return 503, [*headers, ("X-Hotseat-Refused", self.query["forge"])], body
        return 200, headers, body


async def app(scope, receive, send):
    if scope["type"] == "lifespan":
        return
    headers = [(name.decode(), value.decode()) for name, value in scope["headers"]]
    with Visit(scope["query_string"].decode(), headers) as visit:
        if scope["type"] == "websocket":
            await receive()
            await send({"type": "websocket.accept"})
            await receive()
            return
        more = "deaf" not in visit.query
        while more:
            message = await receive()
            visit.digest.update(message.get("body", b""))
            more = message.get("more_body", False)
        if "endless" in visit.query:
            await send({"type": "http.response.start", "status": 200})
            await send({"type": "http.response.body", "body": b".", "more_body": True})
            await receive()
            return
        while visit.busy():
            await asyncio.sleep(0.005)
    status, headers, body = visit.answer()
    headers = [(name.encode(), value.encode()) for name, value in headers]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})


def wsgi(environ, start_response):
    headers = [(k[5:].replace("_", "-"), v) for k, v in environ.items() if k[:5] == "HTTP_"]
    with Visit(environ["QUERY_STRING"], headers) as visit:
        if "deaf" not in visit.query:
            visit.digest.update(environ["wsgi.input"].read())
        if "endless" in visit.query:
            start_response("200 OK", [])
            while True:
                yield b"."
                time.sleep(0.01)
        while visit.busy():
            time.sleep(0.005)
    status, headers, body = visit.answer()
    start_response(f"{status} Whatever", headers)
    yield body


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        with Visit(self.path.partition("?")[2], self.headers.items()) as visit:
            if "Sec-WebSocket-Key" in self.headers:
                return self._hold_websocket()
            if "deaf" not in visit.query:
                visit.digest.update(self._body())
            if "hang-up" in visit.query:
                self.close_connection = True
                return None
            if "endless" in visit.query:
                self._begin(200, [])
                while True:
                    self.wfile.write(b".")
                    time.sleep(0.01)
            while visit.busy():
                time.sleep(0.005)
        status, headers, body = visit.answer()
        self._begin(status, headers)
        return self.wfile.write(body)

    do_POST = do_GET

    def _body(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        while "Transfer-Encoding" in self.headers:
            size = int(self.rfile.readline(), 16)
            body += self.rfile.read(size + 2)[:-2]
            if not size:
                break
        return body

    def _begin(self, status, headers):
        self.send_response_only(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()

    def _hold_websocket(self):
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        accept = base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
        upgrade = [("Connection", "Upgrade"), ("Upgrade", "websocket")]
        self._begin(101, [*upgrade, ("Sec-WebSocket-Accept", accept)])
        self.rfile.read(1)
        self.close_connection = True


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    ThreadingHTTPServer.request_queue_size = 128
    ThreadingHTTPServer(
        (os.environ.get("HOST", ""), int(os.environ["PORT"])), Handler
    ).serve_forever()
