"""Spans through OpenTelemetry's SDK. Imported only when traces are on."""

import contextlib
import logging
import math
import os
import random
import re
import socket
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator

from hotseat import __version__
from hotseat.model.errors import InvalidInput
from hotseat.wire import tracing

_FLUSH_SECONDS = 1
_QUIET_SECONDS = 60
_CONTEXT = re.compile(r"(?!ff)([0-9a-f]{2})-([0-9a-f]{32})-([0-9a-f]{16})-([0-9a-f]{2})(-.*)?")
# What a URL may hide: a login, and a query.
_PRIVATE = re.compile(r"(?<=//)[^/\s]*@|\?\S*")

log = logging.getLogger(__name__)


def _read(context: str) -> trace.SpanContext | None:
    match = _CONTEXT.fullmatch(context)
    if match is None or (match[1] == "00" and match[5]):
        return None
    trace_id, span_id, flags = (int(part, 16) for part in match.group(2, 3, 4))
    read = trace.SpanContext(trace_id, span_id, True, trace.TraceFlags(flags & 3))
    return read if read.is_valid else None


def _spell(context: trace.SpanContext, span_id: int) -> str:
    return f"00-{context.trace_id:032x}-{span_id:016x}-{context.trace_flags:02x}"


class _Ids(RandomIdGenerator):
    reserved = 0  # for the next span

    def generate_span_id(self) -> int:
        reserved, self.reserved = self.reserved, 0
        return reserved or super().generate_span_id()


class _Source(NamedTuple):
    """A span's children share it, so that their times nest in its own."""

    tracer: trace.Tracer
    ids: _Ids
    clock_offset_ns: int

    def wall_clock(self, at: float) -> int:
        return self.clock_offset_ns + int((at or time.monotonic()) * 1e9)

    def start(self, name: str, parent: Context, kind: trace.SpanKind, at: float) -> tracing.Span:
        span = self.tracer.start_span(name, parent, kind, start_time=self.wall_clock(at))
        return _Span(span, self)


class _Span(tracing.Span):
    def __init__(self, span: trace.Span, source: _Source) -> None:
        self._span, self._source = span, source
        self._own = span.get_span_context()
        self.context = _spell(self._own, self._own.span_id)
        self.recording = span.is_recording()

    def reserve(self) -> str:
        return _spell(self._own, random.getrandbits(64) or 1)

    def child(
        self, name: str, at: float = 0, *, reserved: str = "", calls_out: bool = False
    ) -> tracing.Span:
        self._source.ids.reserved = int(reserved[36:52] or "0", 16)
        kind = trace.SpanKind.CLIENT if calls_out else trace.SpanKind.INTERNAL
        parent = trace.set_span_in_context(self._span, Context())
        return self._source.start(name, parent, kind, at)

    def note(self, attributes: tracing.Attributes, *, name: str = "") -> None:
        self._span.set_attributes(attributes)
        if name:
            self._span.update_name(name)

    def link(self, context: str) -> None:
        if other := _read(context):
            self._span.add_link(other)

    def end(self, at: float = 0, *, error: str = "") -> None:
        if error:
            self._span.set_attribute("error.type", error)
            self._span.set_status(trace.StatusCode.ERROR)
        self._span.end(self._source.wall_clock(at))


class _Complaints(logging.Handler):
    """The SDK complains of each retry and each dropped span, and quotes its settings."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._quiet_until = -math.inf

    def emit(self, record: logging.LogRecord) -> None:
        if record.name == "opentelemetry.util.re":
            log.warning("traces: a header is left out; write them as NAME=VALUE, URL-encoded")
        elif time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + _QUIET_SECONDS
            log.warning("traces may be lost: %s", _PRIVATE.sub("", record.getMessage()))


@contextlib.contextmanager
def exporting(role: str) -> Iterator[None]:
    """A thread sends spans in batches from a bounded queue, as the OTEL_* variables say."""
    theirs = logging.getLogger("opentelemetry")
    theirs.propagate, theirs.handlers = False, [_Complaints()]
    ours = {
        "service.name": f"hotseat-{role}",
        "service.version": __version__,
        "service.instance.id": f"{socket.gethostname()}/{os.getpid()}",
    }
    ids = _Ids()
    try:
        resource = Resource.create(ours).merge(OTELResourceDetector().detect())
        provider = TracerProvider(resource=resource, id_generator=ids, shutdown_on_exit=False)
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    except (ValueError, RuntimeError) as error:
        raise InvalidInput(f"an OTEL_* variable is wrong: {error}") from None
    tracer = provider.get_tracer("hotseat", __version__)

    def begin(name: str, parent: str, at: float, serves: bool) -> tracing.Span:
        context = Context()
        if remote := _read(parent):
            context = trace.set_span_in_context(trace.NonRecordingSpan(remote), context)
        kind = trace.SpanKind.SERVER if serves else trace.SpanKind.INTERNAL
        source = _Source(tracer, ids, time.time_ns() - time.monotonic_ns())
        return source.start(name, context, kind, at)

    tracing.install(begin)
    try:
        yield
    finally:
        tracing.install(None)
        # The SDK would wait half a minute for a collector that does not answer.
        flushing = threading.Thread(target=provider.shutdown, daemon=True)
        flushing.start()
        flushing.join(_FLUSH_SECONDS)
