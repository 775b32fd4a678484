"""Text as people's editors save it, and as messages show it."""

import codecs
import re

_MAX_QUOTED_CHARS = 80
# UTF-32 comes first, because its little-endian mark begins with that of UTF-16.
_MARKS = (
    (codecs.BOM_UTF32_LE, "UTF-32-LE"),
    (codecs.BOM_UTF32_BE, "UTF-32-BE"),
    (codecs.BOM_UTF16_LE, "UTF-16-LE"),
    (codecs.BOM_UTF16_BE, "UTF-16-BE"),
)
# Without a mark, the zero bytes of a first character in ASCII give the width and the byte order.
_FIRST_CHARACTERS = (
    (re.compile(rb"[^\0]\0\0\0"), "UTF-32-LE"),
    (re.compile(rb"\0\0\0[^\0]"), "UTF-32-BE"),
    (re.compile(rb"[^\0]\0"), "UTF-16-LE"),
    (re.compile(rb"\0[^\0]"), "UTF-16-BE"),
)


def decode_text(data: bytes) -> str:
    """The text in UTF-8, UTF-16 or UTF-32, without its byte-order mark. Line ends are untouched.

    Raises `UndecodableText`, a ValueError that names the line, for other bytes and for NUL.
    """
    encoding = encoding_of(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        before = data[: error.start].decode(encoding, "replace")
        problem = f"byte 0x{data[error.start]:02x} is not valid {encoding}"
        raise UndecodableText(line_at(before, len(before)), problem) from None
    if "\0" in text:
        raise UndecodableText(line_at(text, text.index("\0")), "a NUL character is not text")
    return text.lstrip("\ufeff")


class UndecodableText(ValueError):
    def __init__(self, line: int, problem: str) -> None:
        self.line = line
        self.reason = f"{problem}; save the file as UTF-8"
        super().__init__(f"line {line}: {self.reason}")


def encoding_of(data: bytes) -> str:
    """That of a text which begins with these bytes."""
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    return next((name for start, name in _FIRST_CHARACTERS if start.match(data)), "UTF-8")


def line_at(text: str, index: int) -> int:
    """The line, counted from 1, of the character at this index."""
    ends = text.count("\n", 0, index) + text.count("\r", 0, index) - text.count("\r\n", 0, index)
    return ends + 1


def visible(text: str) -> str:
    """The text on one line, with escapes for whatever a terminal would hide or obey."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def shortened(text: str) -> str:
    return text if len(text) <= _MAX_QUOTED_CHARS else f"{text[:_MAX_QUOTED_CHARS]}..."


def quoted(text: str) -> str:
    """A user's value as a message shows it."""
    return f'"{visible(shortened(text))}"'
