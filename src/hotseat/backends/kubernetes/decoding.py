"""Decoding the API server's answers, which hold whatever anyone was allowed to store."""

import re
from typing import TypeVar

import msgspec

T = TypeVar("T")

_KEPT_LEVELS = 100
_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]|\\.)*+"|[\[\]{}]')


def decode(decoder: msgspec.json.Decoder[T], data: bytes | msgspec.Raw) -> T:
    """Kubernetes takes deeper nesting than Python does, and one object must not spoil a list."""
    try:
        return decoder.decode(data)
    except RecursionError:
        return decoder.decode(_shallow(bytes(data)))


def _shallow(data: bytes) -> bytes:
    """With null for what lies too deep. That is still over any manifest's limit."""
    pieces, level, start = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(data):
        if token[0] in (b"[", b"{"):
            level += 1
            if level == _KEPT_LEVELS:
                pieces += [data[start : token.start()], b"null"]
        elif token[0] in (b"]", b"}"):
            if level == _KEPT_LEVELS:
                start = token.end()
            level -= 1
    return b"".join((*pieces, data[start:]))
