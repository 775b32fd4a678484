import asyncio

import pytest
from aiohttp import web

from harness.backends import eventually, on_kubernetes
from hotseat.backends.kubernetes import events
from hotseat.model.keys import Key, SeatKey
from hotseat.model.reports import Event
from hotseat.model.values import now

pytestmark = pytest.mark.anyio


def event(namespace, message, tenant="acme"):
    about = {"namespace": namespace, "function": "app", "tenant": tenant}
    return Event(time=now(), type="Normal", reason="Test", message=message, **about)


async def until_kept(store, expected, seat=None):
    async def kept():
        return [event.message for _, event in await store.events(seat)] == expected

    await eventually(kept)


async def test_a_seats_events_are_found_however_many_came_after(namespace, connect, monkeypatch):
    monkeypatch.setattr(events, "MAX_LISTED", 2)
    writer, reader = await connect(), await connect()
    for message, tenant in (("mine", 'a "b"/ü'), ("1", "other"), ("2", "other")):
        writer.store.record(event(namespace, message, tenant))
    await until_kept(reader.store, ["1", "2"])
    await until_kept(reader.store, ["mine"], SeatKey(Key(namespace, "app"), 'a "b"/ü'))


async def test_an_event_outlasts_a_fault_and_is_stored_once(namespace, connect, relay, monkeypatch):
    monkeypatch.setattr(events, "_RETRY_SECONDS", (0, 0, 0))

    async def refuse_the_first(call):
        if call.is_a("POST", "events") and relay.count("POST", "events") == 1:
            return web.json_response({"kind": "Status", "message": "down"}, status=500)
        return None

    async def lose_the_second(call):
        if call.is_a("POST", "events") and relay.count("POST", "events") == 2:
            call.hang_up()

    relay.before, relay.after = refuse_the_first, lose_the_second
    store = (await connect(relay.kubeconfig)).store
    for message in ("first", "second"):
        store.record(event(namespace, message))
    await until_kept(store, ["first", "second"])


async def test_a_controller_that_stops_stores_its_last_events(
    namespace, connect, relay, monkeypatch
):
    monkeypatch.setattr(events, "_FLUSH_SECONDS", 60)

    async def dawdle(call):
        await asyncio.sleep(0.1 if call.is_a("POST", "events") else 0)

    relay.before = dawdle
    async with on_kubernetes(relay.kubeconfig, namespace) as (store, _, _):
        for message in "abc":
            store.record(event(namespace, message))
    kept = await (await connect()).store.events()
    assert [event.message for _, event in kept] == [*"abc"]


async def test_those_who_ask_for_all_of_many_events_share_one_reading(
    namespace, connect, relay, monkeypatch
):
    writer, reader = (await connect()).store, (await connect(relay.kubeconfig)).store
    for message in "ab":
        writer.record(event(namespace, message))
    await until_kept(writer, [*"ab"])
    await reader.events()
    calls = relay.count("GET", "events")
    monkeypatch.setattr(events, "_FEW", 1)
    monkeypatch.setattr(events, "_LEAST_REST_SECONDS", 60)

    answers = [*await asyncio.gather(reader.events(), reader.events()), await reader.events()]

    assert [len(answer) for answer in answers] == [2, 2, 2]
    assert relay.count("GET", "events") == 2 * calls
