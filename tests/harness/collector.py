"""An OTLP receiver over HTTP, on loopback."""

import contextlib
import gzip
import secrets
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from harness.waiting import until

PROMPTLY = {"OTEL_BSP_SCHEDULE_DELAY": "20"}


@dataclass
class Span:
    name: str
    trace: str
    id: str
    parent: str
    resource: dict
    attributes: dict
    links: list
    began: int
    ended: int
    failed: bool


def new_context(flags="01"):
    """A caller's trace id, its span id, and the header that names them."""
    trace, span = secrets.token_hex(16), secrets.token_hex(8)
    return trace, span, {"traceparent": f"00-{trace}-{span}-{flags}"}


def _plain(attributes):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in attributes}


def _spans(body):
    for of_resource in ExportTraceServiceRequest.FromString(body).resource_spans:
        for span in (s for scope in of_resource.scope_spans for s in scope.spans):
            yield Span(
                span.name,
                span.trace_id.hex(),
                span.span_id.hex(),
                span.parent_span_id.hex(),
                _plain(of_resource.resource.attributes),
                _plain(span.attributes),
                [link.span_id.hex() for link in span.links],
                span.start_time_unix_nano,
                span.end_time_unix_nano,
                span.status.code == span.status.STATUS_CODE_ERROR,
            )


class Collector(ThreadingHTTPServer):
    """While `answering` is clear, it takes each export and says nothing."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.spans, self.exports = [], []
        self.answering = threading.Event()
        self.answering.set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.answering.set()
        self.shutdown()
        self.server_close()

    def of(self, trace):
        return [span for span in self.spans if span.trace == trace]

    def trace(self, trace, *names):
        """Its spans by name, once it has these."""
        until(lambda: set(names) <= {span.name for span in self.of(trace)})
        return {span.name: span for span in self.of(trace)}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["Content-Encoding"] == "gzip":
            body = gzip.decompress(body)
        self.server.exports.append((self.path, self.headers, body))
        self.server.spans += _spans(body)
        self.server.answering.wait()
        with contextlib.suppress(OSError):
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

    def log_message(self, *arguments):
        pass
