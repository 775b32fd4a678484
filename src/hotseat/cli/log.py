"""What a server process prints."""

import contextlib
import logging
import os
import queue
import textwrap
import threading
from collections.abc import Iterator

from hotseat.model.text import visible

_MAX_PENDING_LINES = 10_000
_FLUSH_SECONDS = 1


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
        first, *rest = map(visible, super().format(record).splitlines() or [""])
        level = "" if record.levelno < logging.WARNING else f"{record.levelname.lower()}: "
        head = f"{self.formatTime(record, '%H:%M:%S')} {level}{first}"
        return "\n".join([head, *(textwrap.indent(line, " " * 9) for line in rest)])


class _Handler(logging.Handler):
    """Writes from a thread and drops what does not fit: a terminal that has stopped reading must
    not stop the server."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: queue.Queue[str | None] = queue.Queue(_MAX_PENDING_LINES)
        self.writer = threading.Thread(target=self._write, daemon=True)

    def emit(self, record: logging.LogRecord) -> None:
        with contextlib.suppress(queue.Full):
            self.lines.put_nowait(self.format(record))

    def _write(self) -> None:
        while (line := self.lines.get()) is not None:
            _write_line(2, line)


@contextlib.contextmanager
def logging_to_stderr() -> Iterator[None]:
    handler = _Handler()
    handler.setFormatter(_Formatter())
    logging.getLogger().addHandler(handler)
    logging.getLogger("hotseat").setLevel(logging.INFO)
    handler.writer.start()
    try:
        yield
    finally:
        logging.getLogger().removeHandler(handler)
        with contextlib.suppress(queue.Full):
            handler.lines.put_nowait(None)
        handler.writer.join(_FLUSH_SECONDS)
