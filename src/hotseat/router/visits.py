"""What the access log and traces say of one request. Of a caller's text, they keep the method,
the tenant, and the path without its query and tokens."""

import logging
import re
from dataclasses import dataclass
from time import monotonic
from urllib.parse import quote_from_bytes

from hotseat.model.keys import SeatKey
from hotseat.model.redaction import HIDDEN
from hotseat.model.text import quoted
from hotseat.proxy.exchange import Exchange
from hotseat.router.queue import Place
from hotseat.wire import tracing

# As other proxies say that the caller left before the response began.
CALLER_LEFT = 499

_MAX_PATH_BYTES = 512
_AS_THEY_ARE = "/%:@!$&'()*+,;=<>"
_TOKEN = re.compile(rb"(?i)(/_hotseat/+[^/]*/+)[^/]+|v\d\.(?:public|local)\.[^/]*")
_PATH_END = re.compile(rb"[?#]")
_OWN_HEADER = re.compile(rb"X-Hotseat-(Instance|Start|Error): ([^\r]*)")
_LENGTH = re.compile(rb"(?i)\ncontent-length: (\d+)")

access_log = logging.getLogger("hotseat.access")


def public_path(target: bytes) -> str:
    path = _PATH_END.split(target[:_MAX_PATH_BYTES], 1)[0]
    return quote_from_bytes(_TOKEN.sub(rb"\1" + HIDDEN.encode(), path), safe=_AS_THEY_ARE)


@dataclass(slots=True)
class Visit:
    """`target` is as the caller sent it. Contexts are empty while traces are off."""

    target: bytes
    began: float
    seat: SeatKey | None = None
    span: tracing.Span = tracing.NO_SPAN
    queue_context: str = ""
    instance_context: str = ""


class Outcome:
    """Of an exchange that has ended."""

    def __init__(self, exchange: Exchange, visit: Visit) -> None:
        self._exchange, self._visit, self._ended = exchange, visit, monotonic()
        self._method = exchange.request.method.decode()
        self._path = public_path(visit.target)
        self._bytes: int | None = None
        headers = exchange.response_headers
        if reply := exchange.own_reply:
            self._status, self._bytes, headers = reply.status, len(reply.body), reply.headers
        elif exchange.head:
            length = _LENGTH.search(exchange.head)
            self._status, self._bytes = int(exchange.head[9:12]), int(length[1]) if length else None
        else:
            self._status = CALLER_LEFT
        own = {name: value.decode() for name, value in _OWN_HEADER.findall(headers)}
        self._instance, self._start = own.get(b"Instance"), own.get(b"Start")
        self._error = own.get(b"Error")
        place: Place | None = exchange.memo
        self._left_queue = (place and self._instance and place.sent_at) or self._ended
        self._waited = place if place and place.waited else None

    def log(self) -> None:
        seat, began = self._visit.seat, self._visit.began
        taken = round((self._ended - began) * 1000, 1)
        client = self._exchange.caller.address
        fields = {
            "client": client,
            "method": self._method,
            "path": self._path,
            "status": self._status,
            "bytes": self._bytes,
            "ms": taken,
            "queueMs": round((self._left_queue - began) * 1000, 1) if self._waited else None,
            "namespace": seat and seat.function.namespace,
            "function": seat and seat.function.name,
            "tenant": seat and seat.tenant,
            "instance": self._instance,
            "start": self._start,
            "reason": self._error,
            "traceId": tracing.trace_id(self._visit.span.context) or None,
        }
        subject = f"{seat.function} {quoted(seat.tenant)}: " if seat else ""
        how = " ".join(filter(None, (self._error or self._start, self._instance)))
        asked = f"{subject}{client} {self._method} {self._path}"
        text = f"{asked} {self._status} {taken} ms {how}".strip()
        # Not by `info`, which searches the stack for its caller.
        record = logging.LogRecord(access_log.name, logging.INFO, "", 0, text, None, None)
        record.fields = fields
        access_log.handle(record)

    def trace(self) -> None:
        visit, ended = self._visit, self._ended
        if not visit.span.recording:
            return
        error = (self._error or str(self._status)) if self._status >= 500 else ""
        served = {"hotseat.instance": self._instance, "hotseat.start": self._start}
        if self._waited:
            queue = visit.span.child("queue", visit.began, reserved=visit.queue_context)
            queue.link(self._waited.claim_context)
            queue.end(self._left_queue)
        if self._instance:
            sent = self._left_queue if self._exchange.memo else self._exchange.taken_at
            call = visit.span.child(
                "instance", sent, reserved=visit.instance_context, calls_out=True
            )
            call.note({"hotseat.instance": self._instance})
            call.end(ended, error=error)
        attributes: dict[str, str | int | None] = {
            "http.request.method": self._method,
            "http.response.status_code": self._status,
            "url.path": self._path,
            "client.address": self._exchange.caller.address,
            "hotseat.error": self._error,
            **served,
            **(tracing.of_seat(visit.seat) if visit.seat else {}),
        }
        visit.span.note({name: value for name, value in attributes.items() if value is not None})
        visit.span.end(ended, error=error)
