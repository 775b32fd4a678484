import contextlib
import gzip
import io
import json
from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import given, settings, strategies as st

from hotseat.model.errors import InvalidInput
from hotseat.replay.dialect import Dialect
from hotseat.replay.lines import Lines
from hotseat.replay.reading import read_trace

FIRST = datetime(2025, 3, 12, 23, 50, tzinfo=UTC)
CALLS = [(0, "acme", 1.5), (90, "Müller", 0.25), (900, "acme", 1200.0), (48_000, "acme", 2.0)]
STRETCHES = [[(0, 1.5), (900, 2100), (48_000, 48_002)], [(90, 90.25)]]
HEADER = "time,function,tenant,duration"
AZURE = "HashOwner,HashApp,HashFunction,Trigger,1,2,3\no,a,f,http,1,0,1200\no,a,g,timer,0,2,0\n"


def read(content, **dialect):
    data = io.BytesIO(content.encode() if isinstance(content, str) else content)
    return read_trace(Lines(data, "trace"), Dialect(**dialect), 0, 10**6, lambda *_: None)


def stretches(content, **dialect):
    seats = read(content, **dialect).seats
    return sorted([(round(b, 3), round(e, 3)) for b, e, _ in seat.activity] for seat in seats)


def log(header=HEADER, time=datetime.isoformat, duration=str, separator=",", calls=CALLS):
    rows = [(time(FIRST + timedelta(seconds=s)), "f", who, duration(d)) for s, who, d in calls]
    return "".join(separator.join(map(str, row)) + "\n" for row in [header.split(","), *rows])


def json_lines():
    records = (
        {"Tenant": who, "ts": FIRST.timestamp() + s, "function": "f", "durationMs": d * 1000}
        for s, who, d in CALLS
    )
    return "\n".join(map(json.dumps, records))


FILES = {
    "plain": log(),
    "semicolons": log(separator=";"),
    "tabs": log(separator="\t"),
    "bars": log(separator="|"),
    "spaces": log(separator="  "),
    "padding": log(separator=" , "),
    "a byte-order mark": log().encode("utf-8-sig"),
    "UTF-16": log().encode("utf-16"),
    "CRLF": log().replace("\n", "\r\n"),
    "CR": log().replace("\n", "\r"),
    "a title": "Calls by time and tenant\nsep=,\n\n" + log(),
    "quotes": "\n".join(f'"{line}"'.replace(",", '","') for line in log().splitlines()),
    "blank rows and comments": log() + "\n,,,\n# the end\n",
    "two files joined": log(calls=CALLS[:2]) + log(calls=CALLS[2:]),
    "other column order": "\n".join(",".join(x.split(",")[::-1]) for x in log().splitlines()),
    "synonyms": log("Time Stamp,APP,customer_id,Latency (s)"),
    "unsorted rows": log(calls=CALLS[::-1]),
    "gzip": gzip.compress(log().encode()),
    "JSON Lines": json_lines(),
    "decimal commas": log(separator=";", duration=lambda d: str(d).replace(".", ",")),
    "thousands": log(separator=";", duration=lambda d: f"{d:,.3f}"),
    "a unit in the header": log(HEADER + "_ms", duration=lambda d: d * 1000),
    "a unit in the value": log(duration=lambda d: f"{d * 1000:.0f} ms"),
    "durations as clocks": log(duration=lambda d: timedelta(seconds=d)),
    "Unix seconds": log(time=datetime.timestamp),
    "Unix milliseconds": log(time=lambda t: int(t.timestamp() * 1000)),
    "Unix nanoseconds": log(time=lambda t: int(t.timestamp()) * 10**9),
    "zones": log(time=lambda t: t.astimezone(timezone(timedelta(hours=t.hour % 3))).isoformat()),
    "date and time apart": log("date," + HEADER, time=lambda t: f"{t:%Y-%m-%d,%H:%M:%S}"),
    "ends for durations": "start,tenant,end\n"
    + "".join(f"{s},{who},{s + d}\n" for s, who, d in CALLS),
    "ends for starts": "end_timestamp,func,duration\n"
    + "".join(f"{s + d},{who},{d}\n" for s, who, d in CALLS),
}


@pytest.mark.parametrize("variation", FILES)
def test_ordinary_variations_of_a_log_read_alike(variation):
    assert stretches(FILES[variation]) == STRETCHES


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%d %H:%M:%S UTC",
        "%Y/%m/%d %H:%M:%S",
        "%d.%m.%Y %H:%M:%S",
        "%d/%m/%y %H:%M:%S",
        "%m/%d/%Y %I:%M:%S %p",
        "%d/%b/%Y:%H:%M:%S -0530",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%B %d, %Y, %I:%M:%S %p",
        "%b %d, %Y @ %H:%M:%S.000",
        "%Y%m%d%H%M%S",
    ],
)
def test_spellings_of_a_date_read_alike(spelling):
    assert stretches(log(time=lambda t: t.strftime(spelling), separator=";")) == STRETCHES


@pytest.mark.parametrize(
    "content",
    [
        AZURE.replace(",", ";").replace("1200", "1.200"),
        AZURE.replace("1200", '"1,200"').replace(",0,", ",,"),
        AZURE.replace("1,2,3", "481_minute,482_minute,483_minute"),
        "3,2,1,hashfunction,trigger,hashapp,hashowner\n0,2,0,g,Timer,a,o\n1200,0,1.0,f,http,a,o",
    ],
)
def test_variations_of_the_azure_format_read_alike(content):
    assert stretches(content) == stretches(AZURE)
    assert sorted((s.timer, s.activity.calls) for s in read(content).seats) == [(0, 1201), (1, 2)]


def test_each_row_of_the_azure_format_is_a_seat_even_under_one_name():
    assert len(read(AZURE.replace(",g,", ",f,")).seats) == 2


@pytest.mark.parametrize(
    ("content", "message", "dialect", "expected"),
    [
        (
            "time,tenant\n01/02/2025 00:00,a\n02/02/2025 00:00,a",
            "trace:3: .*--date-order",
            {"date_order": "mdy"},
            [(0, 0), (31 * 86_400, 31 * 86_400)],
        ),
        (
            "time;tenant;duration\n0;a;1,250",
            "trace:2: .*--decimal-mark",
            {"decimal_mark": ","},
            [(0, 1.25)],
        ),
        (
            "time,tenant\n45700.5,a\n45700.75,a",
            "trace:2: .*--time-unit",
            {"time_unit": "d"},
            [(0, 0), (21_600, 21_600)],
        ),
        (
            '{"time": 0, "tenant": "a", "Duration": 12000000}',
            'trace:1: column "Duration" names no unit.*--duration-unit',
            {"duration_unit": "ns"},
            [(0, 0.012)],
        ),
        (
            "time,tenant,latency\n0,a,850",
            "trace:1: .*--duration-unit",
            {"duration_unit": "s"},
            [(0, 850)],
        ),
        (
            "time,user,customer\n0,a,c\n9,b,c",
            "trace:1: .*--column tenant=NAME",
            {"columns": {"tenant": "customer"}},
            [(0, 0), (9, 9)],
        ),
    ],
)
def test_what_is_ambiguous_is_refused_until_an_option_says(content, message, dialect, expected):
    with pytest.raises(InvalidInput, match=message):
        read(content)

    assert stretches(content, **dialect) == [expected]


def test_whatever_is_assumed_is_noted(run):
    notes = run("time,user,durations\n0,a,120\n5,a,\n").stderr

    for word in ("--time-unit", "--duration-unit", "without a duration: 1", "no function", "user"):
        assert word in notes
    assert read(log(HEADER + "_s")).notes == []


NESTED = "\n".join(
    json.dumps(
        {
            "ts": s,
            "request": {"host": who, "headers": {"X-Tenant": [who]}},
            "http.response": {"duration": d},
        }
    )
    for s, who, d in CALLS
)


@pytest.mark.parametrize("path", ["request.host", "request.headers.x-tenant"])
def test_a_dotted_path_names_a_value_in_nested_json(path):
    columns = {"tenant": path, "duration": "http.response.duration"}

    assert stretches(NESTED, columns=columns) == STRETCHES


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (NESTED, "request.hots", 'no column is named "request.hots"; did you mean "request.host"'),
        (NESTED, "who", 'no column is named "who"; choose one of ts, request.host, '),
        (NESTED, "request", '"request" is an object; choose one of request.host, '),
        ("time,host\n0,a", "who", 'no column is named "who"; choose one of time, host'),
    ],
)
def test_a_named_column_that_is_not_found_is_refused_with_those_there_are(content, name, message):
    with pytest.raises(InvalidInput, match=f"trace:1: --column tenant: {message}"):
        read(content, columns={"tenant": name})


def test_a_last_line_of_json_is_skipped_with_a_note_wherever_it_is_cut():
    last = '{"ts": 1.5e9, "ok": true, "Tenant": "Zoë"}'.encode()

    for cut in [b'{"ts": "20\n', *(last[:length] for length in range(1, len(last)))]:
        content = json_lines().encode() + b"\n" + cut
        assert stretches(content) == STRETCHES
        assert read(content).notes == ["line 5, the last, is cut short: skipped"]


REFUSALS = {
    "trace: the trace is empty": "",
    "trace: the trace has no calls": HEADER,
    "trace:2: .* not a header": "Title\nfoo,bar\n1,2",
    "trace:3: byte 0xfc is not valid UTF-8": log().encode("latin-1"),
    "gzip data is damaged": gzip.compress(log().encode())[:-12],
    "trace: the file is a zip": b"PK\x03\x04...",
    "trace:1: the line is longer": "x" * 2**21,
    "trace:6: the header has 4 fields, but this row 2": log() + "0,f",
    "trace:2: the header has 4 fields, but this row 5": HEADER + "\n0,f,a,1,5",
    "trace:2: a quote is never closed": HEADER + '\n0,f,a,"1\n1,f,a,1\n',
    'trace:2: column "time": "noon" is not a date': HEADER + "\nnoon,f,a,1",
    'trace:2: column "time": "2025-01-31" is not a date with a time': HEADER + "\n2025-01-31,f,a,1",
    'trace:2: column "time": "2025-02-30" is not a date': HEADER + "\n2025-02-30 10:00,f,a,1",
    "trace:2: .* lost its last digits": HEADER + "\n1.74E+09,f,a,1",
    "trace:6: .* without a time zone": log() + "2025-03-12 10:00,f,a,1",
    'trace:2: column "duration": "-1" is negative': HEADER + "\n0,f,a,-1",
    "trace: the calls span more than 10 years": log() + "1970-01-01T00:00Z,f,a,1",
    "trace:5: JSON is malformed": json_lines() + "\n{time\n",
    "trace:2: Input data was truncated": '{"t":0,"fn":"f"}\n{"t":1,\n{"t":2,"fn":"f"}',
    "trace:1: Input data was truncated": '{"time":',
    "trace:1: .* combined format.*log_format": '::1 - a [12/Mar/2025:09:00:00 +0000] "GET /" 200',
    "trace:1: this is a JSON array": '[{"time": 0}]',
    'trace:2: column "2": "-1" is not a number of calls': AZURE.replace("1,0,", "1,-1,"),
    "trace:1: after minute 2 comes 5": AZURE.replace("2,3", "2,5"),
    "trace:4: .* if it is a total": AZURE + "Total,,,,1,2,1200",
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_refusal_names_the_file_the_line_and_the_cause(message):
    with pytest.raises(InvalidInput, match=message):
        read(REFUSALS[message])


@settings(max_examples=100, deadline=None)
@given(
    st.sampled_from([*FILES.values(), AZURE]),
    st.floats(0, 1),
    st.integers(0, 8),
    st.binary(max_size=4) | st.text('0123456789,.;:"-/eT \n²', max_size=12).map(str.encode),
)
def test_a_damaged_file_is_read_or_refused_but_never_crashes(content, where, lost, inserted):
    data = content.encode() if isinstance(content, str) else content
    at = int(where * len(data))

    with contextlib.suppress(InvalidInput):
        read(data[:at] + inserted + data[at + lost :])
