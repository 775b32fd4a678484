"""An environment server of Fission's kind. It loads code as often as it is told to."""

import json
import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

USERFUNC = Path(os.environ.get("USERFUNC", "/userfunc"))
orders = []


def load(path, entry_point):
    module_name, _, name = (entry_point or "main.main").rpartition(".")
    file = path / f"{module_name}.py" if path.is_dir() else path
    module = ModuleType("user")
    SourceFileLoader("user", str(file)).exec_module(module)
    return getattr(module, name)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    function = None

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path in ("/specialize", "/v2/specialize"):
            self.specialize(json.loads(body) if body else {"filepath": str(USERFUNC / "user")})
            return
        headers = [(k.lower(), v) for k, v in self.headers.items() if "fission" in k.lower()]
        seen = {"path": self.path, "headers": sorted(headers), "orders": orders}
        self.answer(200, json.dumps({**seen, "result": Handler.function()}))

    do_POST = do_GET

    def specialize(self, order):
        orders.append({"at": self.path, **order})
        try:
            Handler.function = load(Path(order["filepath"]), order.get("functionName"))
        except Exception as error:
            self.answer(500, repr(error))
        else:
            self.answer(202, "")

    def answer(self, status, text):
        self.send_response(status)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())


host, port = os.environ.get("LISTEN", "0.0.0.0:8888").split(":")
ThreadingHTTPServer((host, int(port)), Handler).serve_forever()
