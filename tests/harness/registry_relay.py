"""An HTTP server in front of a real registry, which goes wrong as a test asks."""

import contextlib
import http.server
import threading
from dataclasses import dataclass, field

from harness.server import send


@dataclass
class Reply:
    """With `cut`, the connection ends after that many bytes of the body."""

    status: int
    headers: dict = field(default_factory=dict)
    body: bytes = b""
    cut: int | None = None


@dataclass
class Call:
    method: str
    target: str
    headers: dict
    body: bytes
    port: int | None

    def relayed(self):
        answer = send(self.port, self.method, self.target, self.headers, self.body)
        headers = {k: v for k, v in answer.headers.items() if k != "Transfer-Encoding"}
        return Reply(answer.status, headers, answer.body)


class _Handler(http.server.BaseHTTPRequestHandler):
    def answer(self):
        relay = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        relay.calls.append(
            call := Call(self.command, self.path, dict(self.headers), body, relay.to)
        )
        reply = relay.fault(call) or call.relayed()
        self.send_response_only(reply.status)
        for name, value in (reply.headers | {"Content-Length": len(reply.body)}).items():
            self.send_header(name, value)
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            self.wfile.write(reply.body[: reply.cut])

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = answer


@contextlib.contextmanager
def relay(to=None, fault=lambda call: None, tls=None):
    """`fault(call)` gives a Reply, or None to pass the call on to the port `to`."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.to, server.fault, server.calls = to, fault, []
        server.host = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()
