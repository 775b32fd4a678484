"""What a server process prints."""

import contextlib
import json
import logging
import os
import queue
import re
import textwrap
import threading
import time
from collections.abc import Iterator
from datetime import UTC, datetime

from hotseat.model.log_fields import fields_of
from hotseat.model.redaction import redacted
from hotseat.model.text import visible

FORMATS = ("text", "json")
LEVELS = ("debug", "info", "warning", "error")

_ACCESS = "hotseat.access"
_MAX_PENDING_LINES = 10_000
_FLUSH_SECONDS = 1
_GATHER_SECONDS = 0.01


def _write_line(descriptor: int, line: str) -> None:
    """Past sys.stdout and sys.stderr, whose locks a stuck writer would hold for ever."""
    data = f"{line}\n".encode(errors="backslashreplace")
    with contextlib.suppress(OSError):
        while data:
            data = data[os.write(descriptor, data) :]


def print_without_waiting(text: str) -> None:
    threading.Thread(target=_write_line, args=(1, text), daemon=True).start()


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        first, *rest = map(visible, re.split("\r?\n", redacted(super().format(record)).rstrip()))
        level = "" if record.levelno < logging.WARNING else f"{record.levelname.lower()}: "
        head = f"{self.formatTime(record, '%H:%M:%S')} {level}{first}"
        return "\n".join([head, *(textwrap.indent(line, " " * 9) for line in rest)])


class _JsonFormatter(logging.Formatter):
    """In ASCII, so that no reader finds the end of a line, or a terminal's command, in a value."""

    def __init__(self, fields: dict[str, str]) -> None:
        super().__init__()
        self._fields = fields

    def format(self, record: logging.LogRecord) -> str:
        stamp = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {
            "time": stamp.replace("+00:00", "Z"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": record.getMessage(),
            **self._fields,
            **fields_of(record),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps({k: redacted(v) if isinstance(v, str) else v for k, v in line.items()})


class _Handler(logging.Handler):
    """Writes from a thread and drops what does not fit: a terminal that has stopped reading must
    not stop the server."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self.writer = threading.Thread(target=self._write, daemon=True)
        self._dropped = 0  # only `emit` writes it, and only `_write` the next
        self._admitted = 0
        self._of_request = False  # the last line

    def emit(self, record: logging.LogRecord) -> None:
        self._of_request = record.name == _ACCESS
        # A flood of requests leaves room for what else there is to say.
        room = _MAX_PENDING_LINES // 2 if self._of_request else _MAX_PENDING_LINES
        if self.lines.qsize() < room:
            self.lines.put_nowait(self.format(record))
        else:
            self._dropped += 1

    def _write(self) -> None:
        while (line := self.lines.get()) is not None:
            _write_line(2, line)
            if self._dropped > self._admitted and self.lines.empty():
                count = self._dropped - self._admitted
                self._admitted += count
                text = f"{count} lines were dropped, because the log is read too slowly"
                notice = logging.LogRecord(__name__, logging.WARNING, "", 0, text, None, None)
                _write_line(2, self.format(notice))
            if self._of_request and self.lines.empty():
                # To be woken for each request would cost the router as much as its line does.
                time.sleep(_GATHER_SECONDS)


@contextlib.contextmanager
def logging_to_stderr(form: str = "text", level: str = "info", **fields: str) -> Iterator[None]:
    """`fields` are those of every line."""
    handler = _Handler()
    handler.setFormatter(_JsonFormatter(fields) if form == "json" else _Formatter())
    logging.getLogger().addHandler(handler)
    logging.getLogger().setLevel(logging.ERROR if level == "error" else logging.WARNING)
    logging.getLogger("hotseat").setLevel(level.upper())
    logging.getLogger(_ACCESS).setLevel(logging.INFO)
    logging.captureWarnings(True)
    handler.writer.start()
    try:
        yield
    finally:
        logging.getLogger().removeHandler(handler)
        handler.lines.put_nowait(None)
        handler.writer.join(_FLUSH_SECONDS)
