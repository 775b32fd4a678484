import asyncio
import contextlib
import signal
import threading

import psutil
import pytest
from msgspec.structs import replace

from harness import function, pool, until
from hotseat.backends.local import logs as module
from hotseat.backends.local.logs import Logs, rotate, tail
from hotseat.model.instances import Claim, Instance, Phase, Start
from hotseat.model.keys import Key, SeatKey
from hotseat.model.pools import Runtime
from hotseat.model.values import now

APP = Key("default", "app")


@pytest.fixture
def logs(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "MAX_LOG_BYTES", 1000)
    monkeypatch.setattr(module, "_FOLLOW_SECONDS", 0)
    return Logs(tmp_path)


def instance(name, tenant="acme"):
    claim = Claim(seat=SeatKey(APP, tenant), revision="r", secret="s", start=Start.CLAIMED)
    return Instance(
        name=name,
        pool=Key("default", "python"),
        pool_revision="r",
        runtime=Runtime.PYTHON,
        phase=Phase.SERVING,
        since=now(),
        created_at=now(),
        host="127.0.0.1",
        port=1,
        claim=claim,
    )


def write(path, *lines, end="\n"):
    path.parent.mkdir(exist_ok=True)
    with path.open("a") as file:
        file.write("".join(line + end for line in lines))


def numbered(start, stop):
    return [f"line {number:04}" for number in range(start, stop)]  # Ten bytes with the newline.


def read(logs, tenant=None):
    async def run():
        return [line.text async for lines in logs.read(APP, tenant, follow=False) for line in lines]

    return asyncio.run(run())


@pytest.fixture
def follow(logs):
    """Each call gives the lines that are new to one follower."""
    batches = logs.read(APP, None, follow=True)

    async def news():
        texts = []
        while lines := await anext(batches):
            texts += [line.text for line in lines]
        return texts

    with asyncio.Runner() as runner:
        yield lambda: runner.run(news())


def test_a_log_begins_while_warm_outlives_its_instance_and_survives_a_restart(logs, tmp_path):
    mine, other = instance("a"), instance("b", "../globex")
    write(logs.path(replace(mine, claim=None)), "warming")
    logs.claimed(mine)
    write(logs.path(mine), "no newline", end="")
    write(logs.path(other), "another's")
    logs.ended(mine)

    (again := Logs(tmp_path)).recover([])

    assert read(again, "acme") == ["warming", "no newline"]
    assert sorted(read(again)) == ["another's", "no newline", "warming"]


def test_a_log_is_found_again_if_the_controller_died_during_the_claim(logs):
    write(logs.path(replace(instance("a"), claim=None)), "kept")
    logs.recover([instance("a")])
    assert read(logs) == ["kept"]


def test_the_log_of_an_instance_that_was_never_claimed_goes_with_it(logs, tmp_path):
    warm = replace(instance("a"), claim=None)
    write(logs.path(warm), "warming")
    logs.ended(warm)
    assert list(tmp_path.glob("*/*")) == []


@pytest.mark.parametrize(("bound", "value"), [("MAX_ENDED_LOGS", 3), ("MAX_ENDED_BYTES", 30)])
def test_past_a_bound_the_oldest_ended_logs_go(logs, monkeypatch, bound, value):
    monkeypatch.setattr(module, bound, value)
    write(logs.path(instance("living")), "living")
    for number, line in enumerate(numbered(0, 6)):
        write(logs.path(instance(f"i{number}")), line)
        logs.ended(instance(f"i{number}"))

    assert sorted(read(logs)) == [*numbered(3, 6), "living"]


def test_rotation_keeps_the_newest_lines_within_a_bound_and_says_what_it_dropped(logs):
    path = logs.path(instance("a"))
    write(path, *numbered(0, 1000))
    rotate(path)
    write(path, "after")

    assert read(logs) == [
        "[hotseat: 8010 bytes of output were dropped]",
        *numbered(801, 1000),
        "after",
    ]


@pytest.mark.parametrize("seen", [0, 50, 150])
def test_a_follower_sees_each_line_once_across_rotations(logs, follow, seen):
    path = logs.path(instance("a"))
    texts = []
    for start in (0, 150, 300):
        write(path, *numbered(start, start + seen))
        texts += follow()
        write(path, *numbered(start + seen, start + 150))
        rotate(path)
        texts += follow()
    assert texts == numbered(0, 450)


def test_a_follower_that_kept_up_loses_nothing_when_a_rotation_drops_lines(logs, follow):
    path = logs.path(instance("a"))
    write(path, *numbered(0, 900))
    texts = follow()
    write(path, *numbered(900, 1000))
    rotate(path)
    assert texts + follow() == numbered(0, 1000)


def test_a_follower_that_looks_during_a_rotation_loses_nothing(logs, follow, monkeypatch):
    path = logs.path(instance("a"))
    write(path, *numbered(0, 5))
    texts = follow()
    write(path, *numbered(5, 150))
    truncate, looking = module.os.truncate, threading.Thread(target=lambda: texts.extend(follow()))

    def truncate_then_let_others_run(*arguments):
        truncate(*arguments)
        write(path, *numbered(150, 170))
        looking.start()
        looking.join(0.2)  # It ends this early only if it does not wait for the rotation.

    monkeypatch.setattr(module.os, "truncate", truncate_then_let_others_run)
    rotate(path)
    looking.join()

    assert texts + follow() == numbered(0, 170)


def test_a_follower_carries_on_when_the_app_truncates_its_own_log(logs, follow):
    path = logs.path(instance("a"))
    write(path, *numbered(0, 5))
    follow()
    path.write_text("anew\n")
    assert follow() == ["anew"]


def test_reading_ends_though_the_app_prints_faster_than_it_is_read(logs):
    write(path := logs.path(instance("a")), *numbered(0, 10))

    async def read_slowly():
        texts = []
        async for lines in logs.read(APP, None, follow=False):
            texts += [line.text for line in lines]
            write(path, "more")
        return texts

    assert asyncio.run(read_slowly()) == numbered(0, 10)


def test_a_flood_does_not_hide_another_instance_from_a_follower(logs):
    write(loud := logs.path(instance("loud")), "noise")

    async def quiet_is_heard():
        batches = logs.read(APP, None, follow=True)
        for number in range(1000):
            if "psst" in [line.text for line in await anext(batches)]:
                return True
            write(loud, "noise")
            if not number:
                write(logs.path(instance("quiet")), "psst")
        return False

    assert asyncio.run(quiet_is_heard())


def test_the_tail_is_whole_lines_whatever_the_bytes(tmp_path):
    write(path := tmp_path / "a.log", *numbered(0, 1000))
    path.write_bytes(path.read_bytes() + b"\xff\n")
    assert tail(path).split("\n") == [*numbered(591, 1000), "\ufffd"]


def test_the_tail_reaches_back_past_a_rotation(logs):
    write(path := logs.path(instance("a")), *numbered(0, 150))
    rotate(path)
    write(path, "after")
    assert tail(path).split("\n") == [*numbered(0, 150), "after"]


FLOOD = """
import os, threading, time
from wsgiref.simple_server import demo_app as app

def flood():
    while not os.path.exists(os.environ["BEGIN"]):
        time.sleep(0.01)
    for megabyte in range(10_000):
        print(f"{megabyte:999}\\n" * 1000, end="", flush=True)
        time.sleep(0.02)

threading.Thread(target=flood, daemon=True).start()
"""


def stand_ins(server):
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            found += [process] if process.cmdline()[-1:] == [str(server.state)] else []
    return found


def test_a_log_is_rotated_while_up_is_dead_by_a_process_that_ends_when_it_is_back(up, tmp_path):
    flooding = function(code={"inline": FLOOD}, env={"BEGIN": str(tmp_path / "begin")})
    server = up(pool(warm={"min": 1}), flooding)
    assert server.call().status == 200
    [first] = stand_ins(server)
    server.stop(signal.SIGKILL)
    (tmp_path / "begin").touch()

    def oldest_kept():
        lines = (
            old.read_bytes()[:2000].split(b"\n")[1] for old in server.state.glob("logs/*/*.old")
        )
        return int(next(lines, 0))

    until(lambda: oldest_kept() > 20)
    server.start()
    until(lambda: first not in stand_ins(server))
    assert server.stop() == 0
    until(lambda: not stand_ins(server))


def test_a_running_instances_log_is_rotated_and_outlives_it(up):
    loud = "print(('x' * 999 + '\\n') * 5000)\nfrom wsgiref.simple_server import demo_app as app\n"
    loud += "import atexit\natexit.register(print, 'last words')"
    server = up(pool(warm={"min": 1}), function(code={"inline": loud}))
    assert server.call().status == 200

    until(lambda: list(server.state.glob("logs/*/*.old")))
    assert server.stop() == 0

    (log,) = server.state.glob("logs/*/*.log")
    assert log.read_text() == "last words\n"
    assert b"last words" in server.start().api("GET", "/api/v1/logs?function=app").body


def test_a_sweep_finds_the_logs_in_use_without_working_out_their_paths(logs, monkeypatch):
    adopted, claimed, gone = map(instance, ("adopted", "claimed", "gone"))
    logs.recover([adopted])
    logs.claimed(claimed)
    logs.claimed(gone)
    logs.ended(gone)
    write(warm := logs.unclaimed_path(Key("default", "warm")), "hello")
    wanted = {str(path) for path in (logs.path(adopted), logs.path(claimed), warm)}

    monkeypatch.delattr(SeatKey, "digest")

    assert set(map(str, logs.in_use())) == wanted
