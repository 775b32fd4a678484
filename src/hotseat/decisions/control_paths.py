"""The paths at which a foreign runtime takes its assignment, on the port that callers reach.

Servers differ in how they read a path, so this errs towards refusing: a path counts if any of
them might take it for a control path.
"""

import re
import unicodedata
from urllib.parse import unquote

from hotseat.model.pools import Runtime

# What may stand before the telling segment, and that segment.
CONTROL_PATHS: dict[Runtime | None, tuple[tuple[str, ...], str]] = {
    Runtime.FISSION: (("v2",), "specialize"),
    Runtime.SKIPPER: ((), "__skipper"),
}

_MAX_DECODINGS = 4
# URL parsers drop the first three. The last is what folding leaves of a dotted capital I.
_DROPPED = re.compile("[\t\r\n\u0307]")
_BLANK = re.compile(r"[\x00-\x20\x7f]")
_AFTER_NAME = re.compile(r"[^-\w]")


def is_control_path(runtime: Runtime | None, target: bytes) -> bool:
    if runtime not in CONTROL_PATHS:
        return False
    lead, word = CONTROL_PATHS[runtime]
    path = target.partition(b"?")[0].decode(errors="replace")
    for _ in range(_MAX_DECODINGS):
        if _names(path, lead, word):
            return True
        if "%" not in path or path == (path := unquote(path)):
            return False
    return True


def _names(path: str, lead: tuple[str, ...], word: str) -> bool:
    if not path.isascii():
        path = unicodedata.normalize("NFKC", path).upper()
    path = path.lower()
    # Any other blank may be trimmed, or may end the path.
    dropped = _DROPPED.sub("", path)
    readings = {path, dropped, _BLANK.sub("", dropped)}
    return any(word in each and _leads_to(each, lead, word) for each in readings)


def _leads_to(path: str, lead: tuple[str, ...], word: str) -> bool:
    segments = path.replace("\\", "/").split("/")[1:]
    # Without parameters, a format's suffix or a fragment.
    names = [_AFTER_NAME.split(segment, maxsplit=1)[0] for segment in segments]
    # After `//` may come a host, and dots are resolved in several ways.
    if "" in names[:-1]:
        return word in names
    return names[:1] == [word] or names[: len(lead) + 1] == [*lead, word]
