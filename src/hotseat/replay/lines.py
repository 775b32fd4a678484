"""A trace's bytes as lines of text, never all at once."""

import gzip
import io
import os
import re
import stat
import zlib
from collections.abc import Iterator
from typing import IO, Any

from hotseat.model.errors import InvalidInput
from hotseat.model.text import encoding_of

_MAX_LINE_CHARS = 1 << 20
_HALF_CHARACTER = re.compile(r"[\udc80-\udcff]{1,3}$")
_PACKED = {
    b"PK\x03\x04": "a zip archive or a workbook; unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "a workbook; save it as CSV",
    b"\xfd7zX": "packed with xz; unpack it",
    b"\x28\xb5\x2f\xfd": "packed with zstd; unpack it",
    b"BZh9": "packed with bzip2; unpack it",
    b"PAR1": "in Parquet; export it as CSV",
}


class Lines:
    """Can be read once. `number` is that of the line last given; `notes` say what was skipped."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self.name = name
        self.number = 0
        self.notes: list[str] = []
        self._file = file

    def mistake(self, line: int, problem: object) -> InvalidInput:
        return InvalidInput(f"{self.name}:{line}: {problem}")

    def fraction_read(self) -> float | None:
        try:
            status = os.fstat(self._file.fileno())
            return self._file.tell() / status.st_size if stat.S_ISREG(status.st_mode) else None
        except (OSError, ZeroDivisionError):
            return None

    def __iter__(self) -> Iterator[str]:
        try:
            text = self._text()
            while line := text.readline(_MAX_LINE_CHARS):
                self.number += 1
                if len(line) == _MAX_LINE_CHARS:
                    problem = "the line is longer than 1 MiB; give one call on each line"
                    raise self.mistake(self.number, problem)
                if not line.isascii() or "\0" in line:
                    line = self._checked(line)
                yield line
        except UnicodeDecodeError as error:
            problem = f"not valid {error.encoding} from about here; save the file as UTF-8"
            raise self.mistake(self.number + 1, problem) from None
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise self.mistake(self.number + 1, f"the gzip data is damaged: {error}") from None

    def _text(self) -> io.TextIOWrapper:
        start, data = _peeked(self._file)
        if start.startswith(b"\x1f\x8b"):
            start, data = _peeked(gzip.GzipFile(fileobj=data))
        if start in _PACKED:
            raise InvalidInput(f"{self.name}: the file is {_PACKED[start]}")
        return io.TextIOWrapper(data, encoding_of(start), "surrogateescape", newline="")

    def _checked(self, line: str) -> str:
        if "\0" in line:
            raise self.mistake(self.number, "a NUL character is not text; give CSV or JSON Lines")
        if line.startswith("{") and line[-1] not in "\r\n}":
            # A log that is still being written may end within a character.
            line = _HALF_CHARACTER.sub("", line)
        try:
            line.encode()
        except UnicodeEncodeError as error:
            byte = ord(line[error.start]) & 0xFF
            problem = f"byte 0x{byte:02x} is not valid UTF-8; save the file as UTF-8"
            raise self.mistake(self.number, problem) from None
        return line.lstrip("\ufeff")


def _peeked(stream: IO[bytes] | gzip.GzipFile) -> tuple[bytes, IO[bytes]]:
    """The first bytes, and the whole stream. A pipe's own `peek` may give only one."""
    start = stream.read(4)
    return start, io.BufferedReader(_Resumed(start, stream))


class _Resumed(io.RawIOBase):
    def __init__(self, start: bytes, rest: IO[bytes] | gzip.GzipFile) -> None:
        self._start = start
        self._rest = rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data, self._start = self._start or self._rest.read(len(buffer)), b""
        buffer[: len(data)] = data
        return len(data)
