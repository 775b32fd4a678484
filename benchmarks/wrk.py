"""Load from wrk, in which every response must be a 200."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

import msgspec

from benchmarks.calling import FUNCTION
from benchmarks.errors import CannotMeasure
from benchmarks.processes import HOST, pinned, split_cores

CONNECTIONS = 64

_SCRIPT = Path(__file__).with_name("configs") / "requests.lua"
_MARK = "RESULT "


class Load(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    responses: int
    ok: int
    socket_errors: int
    duration_us: int
    p99_us: int


def send_load(wrk: Sequence[str], port: int, tenants: Sequence[str], seconds: int) -> Load:
    options = ["-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "--timeout", "10s", "-s", str(_SCRIPT)]
    command = [*wrk, *options, f"http://{HOST}:{port}", "--", FUNCTION, *tenants]
    with pinned(split_cores()[1]):
        done = subprocess.run(command, capture_output=True, text=True, timeout=seconds + 30)
    # wrk carries on with a request of its own after an error in the script, and only says so here.
    if done.returncode != 0 or done.stderr:
        raise CannotMeasure(f"wrk failed:\n{done.stdout}{done.stderr}")
    return _parse(done.stdout)


def _parse(output: str) -> Load:
    try:
        [line] = [line for line in output.splitlines() if line.startswith(_MARK)]
        load = msgspec.json.decode(line.removeprefix(_MARK), type=Load)
    except (ValueError, msgspec.DecodeError):
        raise CannotMeasure(f"wrk did not print exactly one valid result:\n{output}") from None
    if load.ok != load.responses or load.socket_errors or not load.responses:
        raise CannotMeasure(
            f"{load.ok} of {load.responses} responses were 200, "
            f"with {load.socket_errors} socket errors"
        )
    return load
