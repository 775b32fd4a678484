"""A server that knows nothing of Hotseat, and says whose it is and whom it has served."""

import json
import os
import signal
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

callers = set()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        callers.add(self.headers.get("X-Hotseat-Tenant", ""))
        answer = {
            "tenant": os.environ.get("HOTSEAT_TENANT"),
            "callers": sorted(callers),
            "code": sorted(os.listdir(os.environ["HOTSEAT_CODE"])),
            "env": dict(os.environ),
        }
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())


# As a container's first process, it would otherwise ignore the signal.
signal.signal(signal.SIGTERM, lambda *_: sys.exit())
ThreadingHTTPServer(("", int(os.environ["PORT"])), Handler).serve_forever()
