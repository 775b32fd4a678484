"""Tells standard error how a long command is getting on."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass

import click

_QUIET_SECONDS = 2.0
_TERMINAL_SECONDS = 0.2
_LOG_SECONDS = 10.0


class ProgressLine:
    """Redraws one line on a terminal, and elsewhere adds a line now and then."""

    def __init__(self) -> None:
        self._terminal = sys.stderr.isatty()
        self._due = time.monotonic() + _QUIET_SECONDS
        self._drawn = False

    def show(self, doing: str, fraction: float | None) -> None:
        now = time.monotonic()
        if now < self._due:
            return
        text = doing if fraction is None else f"{doing}: {fraction:.0%}"
        click.echo(f"\r{text}\x1b[K" if self._terminal else text, nl=not self._terminal, err=True)
        self._due = now + (_TERMINAL_SECONDS if self._terminal else _LOG_SECONDS)
        self._drawn = self._terminal

    def close(self) -> None:
        if self._drawn:
            click.echo("\r\x1b[K", nl=False, err=True)


@dataclass
class Work:
    doing: str
    fraction: float | None = None


@contextlib.contextmanager
def working(doing: str) -> Iterator[Work]:
    """On a terminal, show the work and its age while the block runs, even if that only waits."""
    work, line, begun, done = Work(doing), ProgressLine(), time.monotonic(), threading.Event()

    def draw() -> None:
        while sys.stderr.isatty() and not done.wait(_TERMINAL_SECONDS):
            line.show(f"{time.monotonic() - begun:.0f} s  {work.doing}", work.fraction)

    drawing = threading.Thread(target=draw, daemon=True)
    drawing.start()
    try:
        yield work
    finally:
        done.set()
        drawing.join()
        line.close()
