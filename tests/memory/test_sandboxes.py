"""A sandbox with `state: memory`, through the SDK."""

import hotseat
from harness import pool, until
from harness.memory import COUNTER

SANDBOX = {
    "apiVersion": "hotseat.dev/v1",
    "kind": "Function",
    "metadata": {"name": "sandbox"},
    "spec": {"pool": "python", "state": "memory", "idleTimeout": "never"},
}
BEGIN = """
import os, random, threading, time
import numpy.random
rounds, ticks = 0, 0
file = open("rounds", "w")

def tick():
    global ticks
    while True:
        ticks += 1
        time.sleep(0.01)

threading.Thread(target=tick, daemon=True).start()
random.random(), numpy.random.random()
"""


def evaluate(box, code):
    result = box.python(code)
    assert result.error is None, result
    return result.value


def counts(box):
    return int(box.run("cat /tmp/count").stdout or 0), evaluate(box, "ticks")


def await_counting(box, before):
    """Gives both counts, once each is above what it first finds, which is no less than `before`."""
    first = counts(box)
    assert first[0] >= before[0]
    assert first[1] >= before[1]
    until(lambda: all(now > then for now, then in zip(counts(box), first, strict=True)))
    return counts(box)


def test_a_sandbox_keeps_its_processes_through_ten_sleeps_and_its_forks_diverge(up, criu_env):
    server = up(pool(runtime="sandbox", memorySnapshots=True), SANDBOX, env=criu_env)
    with hotseat.Client(state_dir=server.state) as client, client.sandbox("first") as box:
        evaluate(box, BEGIN)
        assert box.run(COUNTER).exit_code == 0
        seen = await_counting(box, (0, 0))

    for number in range(1, 11):
        with hotseat.Client(state_dir=server.state) as client, client.sandbox("first") as box:
            box.hibernate()
        if number in (3, 7):
            assert server.stop() == 0
            server.start()
        with hotseat.Client(state_dir=server.state) as client, client.sandbox("first") as box:
            assert evaluate(box, "rounds += 1; file.write(f'{rounds} '); rounds") == number
            assert box.memory == "restored"
            seen = await_counting(box, seen)

    assert server.stop() == 0  # This time it is awake.
    server.start()
    with hotseat.Client(state_dir=server.state) as client, client.sandbox("first") as box:
        assert evaluate(box, "rounds") == 10
        draws = set()
        for tenant in ("left", "right"):
            box.fork(tenant)
            with client.sandbox(tenant) as fork:
                evaluate(fork, "file.write(os.environ['HOTSEAT_TENANT']); file.flush()")
                assert fork.run("echo $HOTSEAT_TENANT").stdout == f"{tenant}\n"
                draws |= set(evaluate(fork, "[random.random(), float(numpy.random.random())]"))
                await_counting(fork, seen)
        assert len(draws) == 4
        evaluate(box, "file.flush()")
        for tenant, tail in (("first", ""), ("left", "left"), ("right", "right")):
            with client.sandbox(tenant) as each:
                assert each.run("cat rounds").stdout == f"1 2 3 4 5 6 7 8 9 10 {tail}"
    assert not server.messages("MemoryLost")


def test_locks_of_multiprocessing_and_unreadable_temporary_files_cost_no_memory(up, criu_env):
    server = up(pool(runtime="sandbox", memorySnapshots=True), SANDBOX, env=criu_env)
    with hotseat.Client(state_dir=server.state) as client, client.sandbox("first") as box:
        evaluate(box, "import multiprocessing as mp; lock = mp.Lock(); lock.acquire()")
        evaluate(box, "workers = mp.Pool(1); mp.RLock(); held = open('/var/tmp/held', 'w')")
        assert box.run("mkdir /tmp/d; echo x >/tmp/d/f; chmod 0 /tmp/d/f /tmp/d").exit_code == 0

        box.hibernate()

        assert evaluate(box, "[lock.acquire(False), workers.map(abs, [-1, -2])]") == [False, [1, 2]]
        assert box.memory == "restored"
        shown = box.run("stat -c %a /tmp/d; chmod -R u+rX /tmp/d; cat /tmp/d/f; ls /var/tmp")
        assert shown.stdout == "0\nx\nheld\n"
