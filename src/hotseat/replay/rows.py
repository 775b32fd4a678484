"""Lines of CSV or JSON as a header and rows of text."""

import csv
import functools
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import NamedTuple

import msgspec

from hotseat.model.errors import InvalidInput
from hotseat.model.text import quoted
from hotseat.replay.columns import is_header, listed, not_found, plain
from hotseat.replay.lines import Lines
from hotseat.replay.nesting import paths_of, value_at

_MAX_TITLE_LINES = 50
_RECORDS_THAT_NAME_COLUMNS = 10_000
_MAX_KEYS = 2000
_SEPARATORS = ",;\t| "
_NO_COLUMNS = (
    "a trace needs columns such as time, function, tenant and duration, or the Azure format's "
    "HashFunction and minutes; name others with --column time=NAME --column tenant=NAME"
)
_ACCESS_LOG = re.compile(r'\[[0-9]{2}/[A-Za-z]{3}/[0-9]{4}:[0-9:]{8} [-+][0-9]{4}\] "')
_NO_ACCESS_LOG = (
    "this is an access log in the common or combined format, which has no header and no "
    "durations; give CSV or JSON Lines with a time and a tenant, as nginx writes with: "
    "log_format calls escape=json "
    """'{"end":"$msec","tenant":"$host","duration_s":"$request_time"}';"""
)

Row = tuple[int, list[str]]  # the number of its line, and as many cells as the header has
_Record = tuple[int, dict[str, object]]


class Table(NamedTuple):
    header_line: int
    header: list[str]
    rows: Iterator[Row]


def table_of(lines: Lines, chosen: Mapping[str, str]) -> Table:
    rest = iter(lines)
    seen: list[tuple[int, str]] = []
    for line in rest:
        if not line.strip():
            continue
        if line.lstrip().startswith("{"):
            return _json_table(lines, chain([line], rest), chosen)
        if not seen and line.strip()[:2] in ("[", "[{", "[]"):
            problem = "this is a JSON array; give one object on each line, as `jq -c '.[]'` does"
            raise lines.mistake(lines.number, problem)
        for separator in _SEPARATORS:
            if header := _header(line, separator, chosen):
                return Table(lines.number, header, _csv_rows(lines, rest, separator, header))
        seen.append((lines.number, line.strip()))
        if len(seen) > _MAX_TITLE_LINES:
            break
    if not seen:
        raise InvalidInput(f"{lines.name}: the trace is empty")
    if _ACCESS_LOG.search(seen[0][1]):
        raise lines.mistake(seen[0][0], _NO_ACCESS_LOG)
    number, text = next((each for each in seen if set(each[1]) & set(",;\t|")), seen[0])
    if missing := _missing(chosen, _names_in(text)):
        raise lines.mistake(number, not_found(*missing, _names_in(text)))
    raise lines.mistake(number, f"{quoted(text)} is not a header that is known; {_NO_COLUMNS}")


def _names_in(line: str) -> list[str]:
    separator = max(",;\t|", key=line.count)
    return [name.strip(' "') for name in line.split(separator if separator in line else None)]


def _missing(chosen: Mapping[str, str], names: Iterable[str]) -> tuple[str, str] | None:
    """The first role whose chosen column is not among the names, and that column."""
    present = set(map(plain, names))
    return next(((role, name) for role, name in chosen.items() if plain(name) not in present), None)


def _header(line: str, separator: str, chosen: Mapping[str, str]) -> list[str] | None:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return None
    while cells and not cells[-1].strip():
        cells.pop()
    # Split at spaces, a title that mentions time and tenant would pass for a header.
    if separator == " " and not is_header(cells[:3], chosen):
        return None
    return cells if is_header(cells, chosen) else None


def _csv_rows(
    lines: Lines, rest: Iterable[str], separator: str, header: list[str]
) -> Iterator[Row]:
    width, number = len(header), lines.number
    try:
        for cells in csv.reader(rest, delimiter=separator, skipinitialspace=True):
            first, number = number + 1, lines.number
            if number > first and any(cell.count(separator) >= width - 1 for cell in cells):
                raise lines.mistake(first, "a quote is never closed; close or remove it")
            if len(cells) != width:
                if not "".join(cells).strip() or cells[0].startswith("#"):
                    continue
                if len(cells) < width or "".join(cells[width:]).strip():
                    cure = "quote any that holds a separator" if len(cells) > width else "fill it"
                    problem = f"the header has {width} fields, but this row {len(cells)}; {cure}"
                    raise lines.mistake(first, f"{problem}, or remove the row")
                del cells[width:]
            if cells != header and (cells[0].strip() or "".join(cells).strip()):
                yield first, cells
    except csv.Error as error:
        raise lines.mistake(number + 1, f"{error}; is a quote never closed?") from None


def _json_table(lines: Lines, text: Iterator[str], chosen: Mapping[str, str]) -> Table:
    records = _with_chosen(lines, _records(lines, text), chosen)
    head = list(islice(records, _RECORDS_THAT_NAME_COLUMNS))
    plain_key = functools.lru_cache(1024)(plain)
    names = {plain_key(key): key for _, record in head for key in record}
    header = list(names.values())
    missing = _missing(chosen, header)
    if missing or not is_header(header, chosen):
        paths = list(dict.fromkeys(path for _, record in head for path in paths_of(record)))
        if missing:
            raise lines.mistake(head[0][0], not_found(*missing, paths[:_MAX_KEYS]))
        raise lines.mistake(head[0][0], f"the keys are {listed(paths)}; {_NO_COLUMNS}")
    if len(header) > _MAX_KEYS:
        raise lines.mistake(head[0][0], f"there are more than {_MAX_KEYS} keys; drop the others")

    def cells(record: dict[str, object]) -> list[str]:
        values = {plain_key(key): value for key, value in record.items() if value is not None}
        return [str(values.get(name, "")) for name in names]

    return Table(head[0][0], header, ((n, cells(record)) for n, record in chain(head, records)))


def _with_chosen(
    lines: Lines, records: Iterable[_Record], chosen: Mapping[str, str]
) -> Iterator[_Record]:
    """Gives each chosen value that is nested a key of its own."""
    for number, record in records:
        for role, path in chosen.items():
            value = value_at(record, path) if "." in path else record.get(path)
            if isinstance(value, dict) and value:
                inner = listed([f"{path}.{each}" for each in paths_of(value)])
                problem = f"--column {role}: {quoted(path)} is an object; choose one of {inner}"
                raise lines.mistake(number, problem)
            if value is not None:
                record[path] = value
        yield number, record


def _records(lines: Lines, text: Iterator[str]) -> Iterator[_Record]:
    decode = msgspec.json.Decoder(dict[str, object]).decode
    record = None
    for line in text:
        if line.strip():
            number = lines.number
            try:
                record = decode(line.rstrip())
            except (msgspec.DecodeError, RecursionError) as error:
                is_cut = line[-1] not in "\r\n" or "truncated" in str(error)
                if record is None or not is_cut or any(map(str.strip, text)):
                    raise lines.mistake(number, f"{error}; give one object a line") from None
                lines.notes.append(f"line {number:,}, the last, is cut short: skipped")
                return
            yield number, record
