"""A trace: InvalidInput, or calls that replay to costs that JSON can hold."""

import gzip
import io
import json

from hotseat.model.errors import InvalidInput
from hotseat.model.values import Duration
from hotseat.replay import charts, report
from hotseat.replay.comparing import cheapest, compare
from hotseat.replay.dialect import Dialect
from hotseat.replay.lines import Lines
from hotseat.replay.policy import Policy
from hotseat.replay.reading import read_trace

WORDS = [
    *b"time date end function tenant duration duration_ms trigger timer HashFunction".split(),
    *b'nan inf 1e308 1e-320 -1 null true [] {} "" \\ud800 9999 0000 +23:59 PM 1h30m sep=;'.split(),
    *(b"9" * 30, b"\r\n", b"\t", b"\xef\xbb\xbf", b"\xd9\xa3", b"\xc2\xb2", b"\xc2\xb5s"),
]

_MAX_CALLS = 200
_POLICIES = (Policy.of("10m"), Policy.of("auto"))
_DIALECTS = (
    Dialect(),
    Dialect(time_unit="d", duration_unit="ns", decimal_mark=",", default_duration=1),
    Dialect({"tenant": "request.host"}, date_order="dmy"),
)


def seeds():
    log = b"time,function,tenant,duration\n1700000000,f,a,0.25\n1700000900.5,f,a,1m30s\n"
    for data in (
        log,
        gzip.compress(log, mtime=0),
        log.decode().encode("utf-16"),
        b'A title\ndate;time;app;latency_ms\n13.03.2025;09:00;"f";0,25\n14.03.2025;09:00;g;1\n',
        b"timestamp\tcustomer\tend\n2025-03-12T09:00:00Z\ta\t2025-03-12T10:00:01+01:00\n",
        b"time|app|duration\n12/Mar/2025:09:00:00 +0000|f|00:01:30\n",
        b'time,app\n3/13/2025 9:00 AM,f\n"Mar 12, 2025 @ 09:00:00.000",f\n',
        b'{"time": 1700000000000, "tenant": "a", "duration": 1}\n{"time": 1700000001000, "ten',
        b"HashOwner,HashFunction,Trigger,1,2,3,4\no,f,timer,1,0,1,0\no,g,http,0,40,0,2\n",
    ):
        yield b"\0" + data
    yield b'\1time;app;duration\n45728,375;f;5\n45728,5;f;"1.000"\n'
    yield b'\2{"ts": "01/02/2025 09:00", "request": {"host": "a"}}\n'


def run(data):
    if not data:
        return False
    lines, dialect = Lines(io.BytesIO(data[1:]), "trace"), _DIALECTS[data[0] % len(_DIALECTS)]
    try:
        trace = read_trace(lines, dialect, 0, _MAX_CALLS, _unshown)
    except InvalidInput as error:
        assert str(error).startswith("trace:")  # noqa: PT017
        assert str(error).isprintable()  # noqa: PT017
        return False
    results = compare(trace, _POLICIES, 1, 0, _unshown)
    for result in results:
        assert result.total.cold_starts >= len(trace.seats)
        assert result.total.idle_minutes >= 0
    whole = report.Report(trace, results, cheapest(results), 0, Duration("1s"), Duration("10m"))
    json.dumps(report.as_data(whole), allow_nan=False)
    shown = [*whole.notes, *report.tables(whole), *report.settings(whole), *charts.as_text(results)]
    assert all(line.isprintable() for text in shown for line in text.split("\n"))
    return True


def _unshown(activity, fraction):
    pass
