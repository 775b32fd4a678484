"""Where an export is written. What a failed one leaves never passes for a whole archive."""

import contextlib
import gzip
import os
import re
import stat
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast

from hotseat.model.errors import InvalidInput
from hotseat.model.text import quoted

STDOUT = Path("-")

# GNU tar takes a stream that stops between two entries for a whole one, but not one with this.
_SPOILER = b"This export failed. " * 128


@contextlib.contextmanager
def open_target(path: Path) -> Iterator[IO[bytes]]:
    """A file is replaced only when the block ends well. `.gz` and `.tgz` are compressed."""
    if re.fullmatch(r"\.(zip|xz|txz|bz2|zst|7z)", path.suffix, re.IGNORECASE):
        raise InvalidInput(f"{quoted(str(path))}: an export is a .tar or a .tar.gz; name it so")
    with contextlib.ExitStack() as stack:
        try:
            if path == STDOUT:
                file = stack.enter_context(_stream(sys.stdout.buffer))
            elif path.exists() and not path.is_file():
                file = stack.enter_context(_stream(stack.enter_context(path.open("wb"))))
            else:
                file = stack.enter_context(_replacing(path.resolve()))
        except OSError as error:
            raise InvalidInput(f"{quoted(str(path))} cannot be written: {error.strerror}") from None
        if path.suffix.lower() in (".gz", ".tgz"):
            file = cast(IO[bytes], stack.enter_context(gzip.GzipFile("", "wb", 3, file)))
        yield file


@contextlib.contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    descriptor, partial = tempfile.mkstemp(prefix=".hotseat-", suffix=".partial", dir=path.parent)
    try:
        with open(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        os.replace(partial, path)
    except BaseException:
        os.unlink(partial)
        raise


@contextlib.contextmanager
def _stream(file: IO[bytes]) -> Iterator[IO[bytes]]:
    if file.isatty():
        raise InvalidInput("a terminal cannot show an archive; name a file, or pipe it")
    size = None
    with contextlib.suppress(OSError):
        if stat.S_ISREG((status := os.fstat(file.fileno())).st_mode):
            size = status.st_size
    try:
        yield file
        file.flush()
    except BaseException:
        with contextlib.suppress(OSError):
            if size is None:
                file.write(_SPOILER)
                file.flush()
            else:
                file.truncate(size)
        raise
