"""Reads a trace of either format."""

from itertools import chain, islice

from hotseat.model.errors import InvalidInput
from hotseat.replay.calls import Calls
from hotseat.replay.columns import TIMED, minutes_of, roles_of
from hotseat.replay.counts import Counts
from hotseat.replay.dialect import Dialect
from hotseat.replay.lines import Lines
from hotseat.replay.rows import table_of
from hotseat.replay.trace import Progress, Trace

MAX_CALLS = 5_000_000

# The first cells settle how numbers and dates are spelled.
_CELLS_THAT_SETTLE = 200_000
_MAX_YEARS = 10


def read_trace(
    lines: Lines, dialect: Dialect, seed: int, max_calls: int, progress: Progress
) -> Trace:
    table = table_of(lines, dialect.columns)
    try:
        roles = roles_of(table.header, dialect.columns)
    except ValueError as error:
        raise lines.mistake(table.header_line, error) from None
    head = list(islice(table.rows, max(1, _CELLS_THAT_SETTLE // len(table.header))))
    line = table.header_line
    try:
        reader = (
            Calls(roles, head, dialect, seed, max_calls)
            if roles.keys() & TIMED and len(minutes_of(table.header)) < 3
            else Counts(table, roles, head, dialect, seed, max_calls)
        )
        every = max(1, 20_000 // len(table.header))
        for done, (line, cells) in enumerate(chain(head, table.rows)):
            reader.add(cells)
            if not done % every:
                progress(f"reading line {line:,}", lines.fraction_read())
    except ValueError as error:
        raise lines.mistake(line, error) from None
    trace = reader.trace(progress)
    trace.notes.extend(lines.notes)
    if not trace.seats:
        raise InvalidInput(f"{lines.name}: the trace has no calls")
    if trace.seconds > _MAX_YEARS * 365 * 86400:
        problem = f"the calls span more than {_MAX_YEARS} years; look for a wrong time"
        raise InvalidInput(f"{lines.name}: {problem}, or set --time-unit")
    return trace
