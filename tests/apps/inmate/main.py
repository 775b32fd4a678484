"""Runs the Python that it is sent, and answers with its `result` or the error's name.

`app` is for the python runtime. As a script it is a server.
"""

import errno
import json
import os
import signal
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

if os.environ.get("HOTSEAT_TENANT") == "broken":
    raise RuntimeError("told to fail")


def answer(source):
    names = {}
    try:
        exec(b"import os, socket, subprocess, sys\n" + source, names)
    except OSError as error:
        return json.dumps({"error": errno.errorcode.get(error.errno, str(error))}).encode()
    return json.dumps({"result": names.get("result")}).encode()


def say_goodbye():
    time.sleep(0.2)  # So that a stop which does not wait is seen.
    print("goodbye", flush=True)
    if os.path.exists("diary"):
        with open("diary", "a") as diary:
            diary.write("goodbye;")


async def app(scope, receive, send):
    if scope["type"] == "lifespan":
        await receive()
        await send({"type": "lifespan.startup.complete"})
        await receive()
        say_goodbye()
        return await send({"type": "lifespan.shutdown.complete"})
    source, more = b"", True
    while more:
        message = await receive()
        source, more = source + message["body"], message["more_body"]
    body = answer(source)
    await send({"type": "http.response.start", "status": 200, "headers": []})
    return await send({"type": "http.response.body", "body": body})


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = answer(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: (say_goodbye(), sys.exit()))
    ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
