import hashlib
import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from harness import Traffic, until
from harness.diary import CODE, KINDS, answer_on, connect_to, head, until_counted

GATES = ("asgi", "exec")


@pytest.fixture(scope="module")
def server(module_up, diary):
    return module_up(
        *diary.pools(),
        *(diary.function(kind) for kind in KINDS),
        diary.function("asgi", "wide", concurrency=2, scale={"min": 2, "max": 2}),
        arguments=["--workers", "3"],
    )


def ask(server, router, *request, **more):
    connection = connect_to(server, router)
    connection.sendall(head(*request, **more))
    return connection


def test_no_instance_runs_more_than_its_limit_while_a_router_is_killed(server, diary):
    limits = dict.fromkeys(KINDS, 1) | {"wide": 2}
    names = list(limits)
    for name in names:
        assert server.call(tenant=name, function=name).status == 200
    until(lambda: len(server.instances("Serving", function="wide")) == 2)

    def call(number):
        name = names[number % len(names)]
        return server.call("/?work=0.02", name, function=name, method="POST", body=b"once")

    with Traffic(call, callers=6 * len(names)) as traffic:
        traffic.let_through(100)
        busiest = max(server.routers(), key=lambda router: router.num_fds())
        server.kill(busiest.pid)
        traffic.let_through(150)

    assert traffic.were_only_cut_off, traffic.failures
    assert len(traffic.failures) <= 6 * len(names)
    for name, limit in limits.items():
        most = diary.most_at_once(name)
        assert (len(most), max(most.values())) == (limit, limit), name
    until(lambda: len(server.routers()) == 3)


@pytest.mark.parametrize("kind", KINDS)
def test_long_bodies_arrive_whole_however_often_they_are_refused(server, diary, tenant, kind):
    sizes = [0, 65_000, 66_000, 3_000_000] * 2
    bodies = [random.Random(n).randbytes(size) for n, size in enumerate(sizes)]

    def upload(number):
        body = bodies[number]
        sent = iter([body]) if number >= 4 and body else body
        return server.call("/?work=0.01", tenant, function=kind, method="POST", body=sent)

    with ThreadPoolExecutor(len(bodies)) as threads:
        answers = list(threads.map(upload, range(len(bodies))))

    assert [a.json.get("sha256") for a in answers] == [
        hashlib.sha256(b).hexdigest() for b in bodies
    ]
    assert list(diary.most_at_once(tenant).values()) == [1]
    assert len(diary.entries(tenant)) == 2 * len(bodies)


@pytest.mark.parametrize("kind", GATES)
def test_a_refused_upload_waits_with_its_body_intact(server, diary, tenant, release, kind):
    first, second, _ = server.routers()
    body = os.urandom(2_000_000)
    running = ask(server, first, kind, tenant, f"name=a&until={release}")
    diary.until_begun(tenant, "a")
    length = f"Content-Length: {len(body)}\r\n"
    upload = connect_to(server, second)

    with ThreadPoolExecutor(1) as thread:
        thread.submit(upload.sendall, head(kind, tenant, "name=b", length, "POST") + body)
        try:
            until_counted(server, tenant, 1, 1)
        finally:
            release.touch()

    assert answer_on(running).status == 200
    assert answer_on(upload).json["sha256"] == hashlib.sha256(body).hexdigest()


@pytest.mark.parametrize("kind", GATES)
def test_a_router_with_one_request_does_not_wait_behind_anothers_whole_queue(
    server, diary, tenant, release, kind
):
    crowded, quiet, _ = server.routers()
    callers = [connect_to(server, crowded) for _ in range(6)]
    callers[0].sendall(head(kind, tenant, f"name=first&until={release}"))
    diary.until_begun(tenant, "first")
    for caller in callers[1:]:
        caller.sendall(head(kind, tenant, "name=crowd"))
    callers.append(ask(server, quiet, kind, tenant, "name=one"))
    until_counted(server, tenant, 1, 6)

    release.touch()

    assert {answer_on(caller).status for caller in callers} == {200}
    assert diary.story(tenant).endswith("+crowd -crowd +crowd -crowd")


def test_a_router_that_freezes_on_a_reservation_keeps_nobody_out(server, diary, release, tmp_path):
    first, sleepy, third = server.routers()
    body = os.urandom(100_000)
    length = f"Content-Length: {len(body)}\r\n"
    running, frozen, awake = {}, {}, {}
    for kind in GATES:
        tenant = f"frozen-{kind}"
        running[kind] = ask(server, first, kind, tenant, f"name=a&until={release}")
        diary.until_begun(tenant, "a")
        frozen[kind] = ask(server, sleepy, kind, tenant, "name=b", length, "POST")
        frozen[kind].sendall(body)
        awake[kind] = connect_to(server, third)
    for kind in GATES:
        until_counted(server, f"frozen-{kind}", 1, 1)
    later = tmp_path / "later"

    try:
        with server.frozen(sleepy.pid):
            release.touch()
            for kind in GATES:
                assert answer_on(running[kind]).status == 200
                awake[kind].sendall(head(kind, f"frozen-{kind}", f"name=c&until={later}"))
            for kind in GATES:
                diary.until_begun(f"frozen-{kind}", "c")
        # It wakes to a reservation that has gone, and a slot that is taken.
        for kind in GATES:
            until_counted(server, f"frozen-{kind}", 1, 1)
    finally:
        later.touch()

    for kind in GATES:
        assert answer_on(awake[kind]).status == 200
        assert answer_on(frozen[kind]).json["sha256"] == hashlib.sha256(body).hexdigest()
        assert diary.story(f"frozen-{kind}") == "+a -a +c -c +b -b"


def test_a_changed_limit_replaces_no_instance_and_fails_no_request(server, diary):
    code = {"inline": (CODE / "main.py").read_text()}

    def set_limit(limit):
        functions = [diary.function(k, f"live-{k}", concurrency=limit, code=code) for k in GATES]
        assert server.api("POST", "/api/v1/apply", yaml.safe_dump_all(functions)).status == 200

    def call(number):
        kind = GATES[number % 2]
        return server.call("/?work=0.03", f"live-{kind}", function=f"live-{kind}", method="POST")

    def most_at_once_from_now(kind):
        tenant = f"live-{kind}"
        skipped = len(diary.entries(tenant))
        until(lambda: len(diary.entries(tenant)) > skipped + 16)
        return diary.most_at_once(tenant, skipped).most_common(1)[0][1]

    set_limit(0)
    until(lambda: call(0).status == call(1).status == 200)
    with Traffic(call, callers=12) as traffic:
        for limit, expected in ((1, {1}), (4, {4}), (0, {5, 6})):
            set_limit(limit)
            for kind in GATES:
                until(lambda k=kind, e=expected: most_at_once_from_now(k) in e)

    assert not traffic.failures
    assert len({answer.instance for answer in traffic.answers}) == len(GATES)
    assert {answer.start for answer in traffic.answers} == {"reused"}
