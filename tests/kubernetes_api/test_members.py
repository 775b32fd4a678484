import asyncio

import pytest
from aiohttp import web

from harness.backends import changes_of, eventually
from hotseat.backends.kubernetes import members
from hotseat.backends.kubernetes.objects import LEASES
from hotseat.model.members import Member

pytestmark = pytest.mark.anyio

A = Member(name="a", host="10.0.0.1", port=1)
B = Member(name="Not_A.valid name", host="10.0.0.2", port=2)
ROUNDS_TO_EXPIRY = 10


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr(members, "RENEW_SECONDS", 0.1)
    monkeypatch.setattr(members, "EXPIRY_SECONDS", 0.1 * ROUNDS_TO_EXPIRY)


async def joined(connect, member, *kubeconfig):
    group = (await connect(*kubeconfig, name=member.name)).members
    await group.join(member)
    return group


async def renewals(relay, count):
    wanted = relay.count("PATCH", "leases") + count
    await eventually(lambda: relay.count("PATCH", "leases") >= wanted)


async def test_members_see_each_other_and_one_that_leaves_goes_at_once(lab, namespace, connect):
    a = await joined(connect, A)
    assert dict(a.watch()) == {"a": A}
    b = await joined(connect, B)
    await eventually(lambda: dict(a.watch()) == dict(b.watch()) == {"a": A, B.name: B})
    await b.leave()
    await b.leave()
    assert list(b.watch()) == ["a"]
    assert len(lab.items(LEASES.within(namespace).path)) == 1
    await eventually(lambda: list(a.watch()) == ["a"])


async def test_a_silent_member_is_removed_and_comes_back_when_it_can(
    lab, namespace, connect, relay, quick
):
    observer = (await connect()).members
    changes = changes_of(observer.watch())
    await joined(connect, A, relay.kubeconfig)
    await renewals(relay, 2 * ROUNDS_TO_EXPIRY)
    assert changes == [(None, A)]

    async def refuse(call):
        return web.Response(status=503)

    relay.before = refuse
    await eventually(lambda: not observer.watch())
    assert not lab.items(LEASES.within(namespace).path)
    relay.before = None
    await eventually(observer.watch)


async def test_an_outage_drops_nobody(connect, relay, quick):
    a = await joined(connect, A, relay.kubeconfig)
    await joined(connect, B, relay.kubeconfig)
    await eventually(lambda: len(a.watch()) == 2)
    changes, down = changes_of(a.watch()), {"a", B.name}

    async def refuse(call):
        return web.Response(status=503) if call.query.get("fieldManager") in down else None

    relay.before = refuse
    await renewals(relay, 4 * ROUNDS_TO_EXPIRY)
    down.remove("a")
    await renewals(relay, 4)
    down.clear()
    await renewals(relay, 4)
    assert len(changes) == 2


async def test_a_lagging_watch_drops_nobody(connect, relay, quick):
    a = await joined(connect, A, relay.kubeconfig)
    await joined(connect, B)
    await eventually(lambda: len(a.watch()) == 2)
    changes = changes_of(a.watch())
    relay.hold_watches()
    await eventually(lambda: relay.count("DELETE", "leases"))
    await renewals(relay, 2)
    assert len(changes) == 2


async def test_a_renewal_under_way_does_not_undo_a_leave(lab, namespace, connect, relay, quick):
    a, held, go = await joined(connect, A, relay.kubeconfig), asyncio.Event(), asyncio.Event()

    async def hold(call):
        if call.is_a("PATCH", "leases"):
            held.set()
            await go.wait()

    relay.before = hold
    await held.wait()
    leaving = asyncio.create_task(a.leave())
    await asyncio.wait([leaving], timeout=0.2)  # It must not end; if it does, the Lease shows it.
    go.set()
    await leaving
    await eventually(lambda: relay.count("list", "leases") > 1)
    assert not lab.items(LEASES.within(namespace).path)
