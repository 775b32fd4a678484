"""Times as a trace spells them. A mistake raises ValueError, with the cure."""

import contextlib
import functools
import re
from collections.abc import Sequence
from datetime import date, datetime

from hotseat.model.text import quoted
from hotseat.replay.dialect import UNIT_SECONDS
from hotseat.replay.numbers import number

_NUMERIC = re.compile(r"[-+]?[0-9][0-9 ']*(?:[.,][0-9]*)*(?:[eE][-+]?[0-9]+)?")
_COMPACT = re.compile(r"((?:19|20)[0-9]{6})([0-9]{4}|[0-9]{6})")
_WRITTEN = re.compile(
    r"(?:(?P<date>.+?)(?:T|:|_|,?\s+(?:(?:at|@)\s+)?))??"
    r"(?P<hour>[0-9]{1,2}):(?P<minute>[0-5][0-9])(?::(?P<second>[0-6][0-9](?:[.,][0-9]+)?))?"
    r"\s*(?:(?P<half>[ap])\.?m\.?)?"
    r"\s*(?P<zone>(?:Z|UTC|GMT)?(?:(?P<hours>[-+][0-9]{2}):?(?P<minutes>[0-9]{2})?)?)(?: UTC)?",
    re.IGNORECASE,
)
_YEAR_LAST = re.compile(r"([0-9]{1,2})([-/.]) ?([0-9]{1,2})\2 ?([0-9]{4}|[0-9]{2})(?![0-9])")
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=[0-9])(?:st|nd|rd|th)\b")
_DATE_FORMATS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%Y %b %d")
_EPOCH = datetime(1970, 1, 1)
_SPREADSHEET_DAYS = (36_526, 73_051)  # 2000 to 2100
_EPOCH_SECONDS = (5e8, 5e9)  # 1985 to 2128


class Times:
    """Reads one column, whose first values are `samples`, as seconds on one clock.

    `assumed_unit` is set if they are numbers of which nothing tells the unit.
    """

    def __init__(
        self, samples: Sequence[str], unit: str | None, order: str | None, mark: str | None
    ) -> None:
        self.assumed_unit: str | None = None
        self._samples = samples
        self._unit = unit
        self._mark = mark
        self._order = order or _date_order(samples)
        self._only_date: str | None = None
        self._kind: str | None = None
        self._epoch_unit = 0.0  # in seconds, once the column has proved to be Unix time
        self._midnight = functools.lru_cache(1024)(self._read_date)

    def seconds(self, text: str) -> float:
        text = text.strip()
        if self._epoch_unit and text.replace(".", "", 1).isdecimal():
            seconds = float(text) * self._epoch_unit
            if _EPOCH_SECONDS[0] <= seconds < _EPOCH_SECONDS[1]:
                return seconds
        if not text:
            raise ValueError("is missing; fill it, or remove the row")
        kind, seconds = self._read(text)
        if kind != self._kind:
            if self._kind is not None:
                problem = f"{quoted(text)} is {kind}, but the first is {self._kind}"
                raise ValueError(f"{problem}; write all times alike")
            self._kind = kind
        return seconds

    def _read(self, text: str) -> tuple[str, float]:
        if ":" not in text and _NUMERIC.fullmatch(text) and not _YEAR_LAST.fullmatch(text):
            compact = None if self._unit else _COMPACT.fullmatch(text)
            if compact is None:
                return self._read_number(text)
            text = "T".join(compact.groups())
        if len(text) > 10 and text[:4].isdecimal():
            with contextlib.suppress(ValueError):
                moment = datetime.fromisoformat(text)
                if moment.tzinfo is None:
                    return "a date without a time zone", (moment - _EPOCH).total_seconds()
                return "a date with a time zone", moment.timestamp()
        return self._read_written(text)

    def _read_number(self, text: str) -> tuple[str, float]:
        value = number(text, self._mark)
        if "e" in text.lower() and len(text.lower().partition("e")[0]) < 10 and value > 1e8:
            raise ValueError(f"{quoted(text)} has lost its last digits; export it in full")
        if self._unit is not None:
            if abs(seconds := value * UNIT_SECONDS[self._unit]) > 1e11:
                raise ValueError(f"{quoted(text)} is too large for {self._unit}; set --time-unit")
            return "a number", seconds
        for unit in ("s", "ms", "us", "ns"):
            if _EPOCH_SECONDS[0] <= value * UNIT_SECONDS[unit] < _EPOCH_SECONDS[1]:
                self._epoch_unit = UNIT_SECONDS[unit]
                return "a Unix time", value * UNIT_SECONDS[unit]
        if abs(value) >= _EPOCH_SECONDS[0] or (self._kind is None and self._may_be_days()):
            raise ValueError(
                f"the unit of {quoted(text)} is unclear; set --time-unit, to d for the days "
                "that a spreadsheet counts"
            )
        self.assumed_unit = "s"
        return "a number", value

    def _may_be_days(self) -> bool:
        first, last = _SPREADSHEET_DAYS
        try:
            values = [number(text, self._mark) for text in self._samples]
        except ValueError:
            return False
        return all(first <= value < last for value in values) and max(values) - min(values) < 366

    def _read_written(self, text: str) -> tuple[str, float]:
        match = _WRITTEN.fullmatch(text) if len(text) < 80 else None
        if match is None or int(match["hour"]) > (12 if match["half"] else 23):
            raise ValueError(
                f"{quoted(text)} is not a date with a time of day; "
                "write it like 2025-01-31T09:30:00Z, or as Unix time"
            )
        hour = int(match["hour"])
        if match["half"]:
            hour = hour % 12 + (12 if match["half"].lower() == "p" else 0)
        seconds = hour * 3600 + int(match["minute"]) * 60
        if match["hours"]:
            ahead = abs(int(match["hours"])) * 3600 + int(match["minutes"] or 0) * 60
            seconds -= -ahead if match["hours"].startswith("-") else ahead
        exact = seconds + float((match["second"] or "0").replace(",", "."))
        if match["date"] is None:
            return "a time of day", exact
        kind = f"a date {'with' if match['zone'] else 'without'} a time zone"
        return kind, self._midnight(match["date"]) + exact

    def _read_date(self, text: str) -> float:
        words = _WEEKDAY.sub("", text.lower()).strip(" ,")
        formats: Sequence[str] = _DATE_FORMATS
        if match := _YEAR_LAST.fullmatch(words):
            order = self._order or ("dmy" if match[2] == "." else self._any_order(words))
            year = "%Y" if len(match[4]) == 4 else "%y"
            formats = [f"%d %m {year}" if order == "dmy" else f"%m %d {year}"]
        for form in formats:
            with contextlib.suppress(ValueError):
                day = datetime.strptime(re.sub(r"[-/., ]+", " ", words), form).date()
                return (day - date(1970, 1, 1)).total_seconds()
        raise ValueError(f"{quoted(text)} is not a date; write it like 2025-01-31")

    def _any_order(self, text: str) -> str:
        """The order does not matter while all calls are on one day."""
        if self._only_date not in (None, text):
            raise ValueError(
                f"in {quoted(self._only_date or '')} and {quoted(text)}, the day may be first or "
                "second; say which with --date-order dmy or mdy"
            )
        self._only_date = text
        return "dmy"


def _date_order(samples: Sequence[str]) -> str | None:
    for text in samples:
        if match := _YEAR_LAST.match(_WEEKDAY.sub("", text.lower()).strip(" ,")):
            if int(match[1]) > 12:
                return "dmy"
            if int(match[3]) > 12:
                return "mdy"
    return None
