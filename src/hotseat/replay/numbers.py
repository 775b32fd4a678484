"""Numbers and durations as a trace spells them. A mistake raises ValueError, with the cure."""

import math
import re
from collections.abc import Iterable

from hotseat.model.text import quoted
from hotseat.model.values import Duration
from hotseat.replay.columns import UNITS
from hotseat.replay.dialect import UNIT_SECONDS

_SPACERS = re.compile(r"(?<=[0-9])[ '\u2019\u00a0\u202f](?=[0-9]{3}(?![0-9]))")
_EITHER = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_SPELLINGS = {
    ".": re.compile(r"[-+]?(?:[0-9]*|[1-9][0-9]{0,2}(?:,[0-9]{2,3})*,[0-9]{3})(?:\.[0-9]*)?"),
    ",": re.compile(r"[-+]?(?:[0-9]*|[1-9][0-9]{0,2}(?:\.[0-9]{3})+)(?:,[0-9]*(?:[eE]-?[0-9]+)?)?"),
}
_WITH_UNIT = re.compile(r"([0-9.,' ]*[0-9.])\s*([^\W\d]+)")
_CLOCK = re.compile(r"([0-9]{1,4}):([0-5][0-9]):([0-5][0-9](?:[.,][0-9]+)?)")
_MAX_DURATION_SECONDS = 366 * 86400


def decimal_mark(samples: Iterable[str]) -> str | None:
    """The mark, if these numbers can be read with only one."""
    marks: set[str] = set()
    for text in samples:
        if "," in text or "." in text:
            text = _SPACERS.sub("", re.sub(r"\s*[^\W\d]+$", "", text.strip()))
            fitting = [mark for mark, spelling in _SPELLINGS.items() if spelling.fullmatch(text)]
            marks.update(fitting if len(fitting) == 1 else ())
    return marks.pop() if len(marks) == 1 else None


def number(text: str, mark: str | None) -> float:
    """Without a `mark`, a point is decimal, and so is a comma that cannot part thousands."""
    try:
        value = float(text) if mark != "," else math.nan
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        value = _spelled(text.strip(), mark)
    return value


def _spelled(text: str, mark: str | None) -> float:
    bare = _SPACERS.sub("", text)
    if mark is None and _EITHER.fullmatch(bare):
        raise ValueError(
            f"the comma in {quoted(text)} may part thousands or decimals; "
            "say which mark is decimal with --decimal-mark point or comma"
        )
    for each in mark or ".,":
        if _SPELLINGS[each].fullmatch(bare) and bare.strip("+-.,") and len(bare) < 50:
            value = float(bare.replace("," if each == "." else ".", "").replace(",", "."))
            if math.isfinite(value):
                return value
    known = {".": " with a decimal point", ",": " with a decimal comma", None: ""}[mark]
    raise ValueError(f"{quoted(text)} is not a number{known}")


def count(text: str, mark: str | None) -> int:
    if text.isdecimal() and len(text) < 16:
        return int(text)
    if not text.strip():
        return 0
    if mark is None and _EITHER.fullmatch(text.strip()) and not text.strip().endswith("000"):
        return int(re.sub("[.,]", "", text))
    value = number(text, mark)
    if not 0 <= value < 1e15 or value % 1:
        raise ValueError(f"{quoted(text)} is not a number of calls")
    return int(value)


def duration(text: str, mark: str | None, unit_seconds: float) -> float:
    """In seconds. `unit_seconds` is for a number that has no unit of its own."""
    text = text.strip()
    if text[-1].isalpha():
        seconds = _with_unit(text, mark)
    elif ":" in text and (match := _CLOCK.fullmatch(text)):
        seconds = int(match[1]) * 3600 + int(match[2]) * 60 + float(match[3].replace(",", "."))
    else:
        seconds = number(text, mark) * unit_seconds
    if not 0 <= seconds <= _MAX_DURATION_SECONDS:
        cause = "negative" if seconds < 0 else "longer than a year; check --duration-unit"
        raise ValueError(f"{quoted(text)} is {cause}")
    return seconds


def _with_unit(text: str, mark: str | None) -> float:
    match = _WITH_UNIT.fullmatch(text)
    if match and match[2].lower() in UNITS:
        return number(match[1], mark) * UNIT_SECONDS[UNITS[match[2].lower()]]
    try:
        return Duration(text.lower().removeprefix("pt")).seconds
    except ValueError:
        raise ValueError(f"{quoted(text)} is not a duration; write 0.25, 250ms or 1m30s") from None
