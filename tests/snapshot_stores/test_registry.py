import asyncio
import json
import os
import threading

import pytest

from harness.pods import reserved_port
from harness.registry import PASSWORD, USER, Registry, docker_config
from harness.registry_relay import Reply, relay
from harness.registry_tokens import token_registry
from harness.snapshot_stores import RegistryPlace, content, history, save
from hotseat.model.values import from_json, to_json
from hotseat.snapshots import credential_helper
from hotseat.snapshots.oci import digest_of
from hotseat.snapshots.sleepers import sleepers
from hotseat.snapshots.stores.protocol import SnapshotCorrupt, SnapshotUnavailable
from hotseat.snapshots.stores.registry import RegistryStore
from hotseat.wire.agent_calls import StoreAccess

PAGE = b"<!doctype html><title>Sign in</title>"


@pytest.fixture(scope="module")
def private_registry(tmp_path_factory):
    with Registry(tmp_path_factory.mktemp("own"), auth=True, tls=True, delete=False) as registry:
        yield registry


@pytest.fixture
def private(private_registry):
    return RegistryPlace(private_registry)


def impatient(place, store):
    place.opened.append(other := RegistryStore(store.access, patience_seconds=0.05))
    return history(other)


async def test_no_answer_but_the_registrys_own_means_no_snapshot(remote):
    replies = [
        (Reply(401), "401"),
        (Reply(403), "403"),
        (Reply(500), "500"),
        (Reply(429, {"Retry-After": "3600"}), "429"),
        (Reply(200, body=PAGE), "web page"),
        (Reply(404, body=PAGE), "web page"),
        (Reply(404, body=b"404 page not found\n"), "web page"),
        (Reply(200, body=b"{}"), "OCI|not Hotseat's"),
    ]
    with relay(remote.registry.port) as front:
        seat = await remote.history(via=front)
        for part in ("/seats/", "/marker/"):
            for reply, cause in replies:
                front.fault = lambda call, r=reply, p=part: r if p in call.target else None
                with pytest.raises(SnapshotUnavailable, match=cause):
                    await seat.latest()


async def test_a_registry_that_is_down_is_named(remote):
    with reserved_port() as port:
        remote.opened.append(store := RegistryStore.at(f"http://127.0.0.1:{port}", marker="0" * 32))
        with pytest.raises(SnapshotUnavailable, match=f"{port} cannot be reached"):
            await history(store).latest()


async def test_a_store_that_is_emptied_during_a_listing_is_not_an_empty_seat(remote):
    shown = threading.Event()

    def emptying(call):
        if "/marker/" in call.target and not shown.is_set():
            shown.set()
            return None
        shown.wait(30)
        return Reply(404)

    with relay(remote.registry.port) as front:
        seat = await remote.history(via=front)
        front.fault = emptying
        with pytest.raises(SnapshotUnavailable, match="was emptied"):
            await seat.latest()


async def test_a_hung_call_ends_in_time_and_holds_up_no_other_seat(remote):
    hanging, over = threading.Event(), threading.Event()

    def hang(call):
        if seat.seat.digest() in call.target:
            hanging.set()
            over.wait(60)

    with relay(remote.registry.port) as front:
        seat = history(store := await remote.store(via=front))
        saved = await save(seat, 1, b"a")
        front.fault = hang
        try:
            waiting = asyncio.create_task(seat.latest())
            await asyncio.to_thread(hanging.wait, 30)
            await save(history(store, "other"), 1, b"a")
            hasty = impatient(remote, store)
            for call in (hasty.latest(), content(hasty, saved), save(hasty, 1, b"b")):
                with pytest.raises(SnapshotUnavailable, match="did not answer within"):
                    await call
        finally:
            over.set()
        assert await waiting == saved


async def test_a_write_that_was_given_up_on_cannot_replace_a_later_one(remote):
    delayed = []

    def delay(call):
        if call.method == "PUT" and "/manifests/" in call.target:
            delayed.append(call)
            return Reply(504)
        return None

    with relay(remote.registry.port) as front:
        seat = await remote.history(via=front)
        front.fault = delay
        with pytest.raises(SnapshotUnavailable):
            await save(seat, 1, b"older")
        front.fault = lambda call: None
        await save(seat, 1, b"confirmed")
        assert delayed[0].relayed().status == 201
        assert await content(seat) == b"confirmed"


def stored_file(place, digest):
    name = digest.removeprefix("sha256:")
    return place.registry.folder / "data/docker/registry/v2/blobs/sha256" / name[:2] / name / "data"


async def test_what_a_full_disk_left_of_a_manifest_is_never_tagged(remote):
    def fill_disk(call):
        if call.method == "PUT" and call.target.endswith("/1-2"):
            (file := stored_file(remote, digest_of(call.body))).parent.mkdir(parents=True)
            file.touch()
            front.fault = lambda call: None
            return Reply(500)
        return None

    with relay(remote.registry.port) as front:
        seat = await remote.history(via=front)
        await save(seat, 1, b"confirmed")
        front.fault = fill_disk
        with pytest.raises(SnapshotUnavailable, match="only a part of the manifest"):
            await save(seat, 1, b"refused")

        assert await content(seat) == b"confirmed"


async def test_a_manifest_that_the_registry_cannot_read_is_corrupt_and_can_be_left_behind(remote):
    seat = await remote.history()
    older = await save(seat, 1, b"older")
    stored_file(remote, (await save(seat, 1, b"damaged")).digest).write_bytes(b"")

    with pytest.raises(SnapshotCorrupt, match="restore an older snapshot"):
        await seat.latest()
    await seat.restore(older.tag)
    assert await content(seat) == b"older"
    assert await seat.prune(keep=1)
    await seat.delete()
    assert await seat.latest() is None


async def test_a_write_that_is_acknowledged_and_dropped_is_not_confirmed(remote):
    with relay(remote.registry.port) as front:
        seat = await remote.history(via=front)
        front.fault = lambda c: Reply(201) if c.method == "PUT" and "/1-1" in c.target else None
        with pytest.raises(SnapshotUnavailable, match="does not read back"):
            await save(seat, 1, b"a")


async def test_a_save_needs_neither_the_index_nor_the_alias(remote):
    with relay(remote.registry.port) as front:
        seat = await remote.history(via=front)
        parts = ("/index/", "/hibernate")
        front.fault = lambda call: Reply(500) if any(p in call.target for p in parts) else None
        assert await save(seat, 1, b"a") == await seat.latest()


@pytest.mark.parametrize("mounts", [True, False])
async def test_a_fork_sends_data_only_where_the_registry_cannot_mount(remote, mounts):
    def no_mount(call):
        call.target = call.target.partition("?mount=")[0]

    with relay(remote.registry.port, (lambda _: None) if mounts else no_mount) as front:
        store, data = await remote.store(via=front), os.urandom(1000)
        await save(history(store, "a"), 1, data)
        await history(store, "b").fork_from(history(store, "a"))
        assert await content(history(store, "b")) == data
    assert [call.body for call in front.calls].count(data) == (1 if mounts else 2)


async def test_an_agent_saves_to_a_private_registry_that_deletes_nothing(private):
    controller = await private.store()
    private.opened.append(
        agent := RegistryStore(from_json(to_json(controller.access), StoreAccess))
    )
    seat = history(agent)
    for data in (b"a", b"b"):
        await save(seat, 1, data)

    assert not await seat.prune(1)
    assert await content(history(controller)) == b"b"
    assert not await seat.delete()
    assert (await seat.latest(), await seat.list()) == (None, [])
    assert (await sleepers(controller)).items == []
    assert PASSWORD not in repr(controller.access)


async def test_wrong_credentials_and_an_unknown_authority_are_named(private):
    wrong = docker_config(private.registry.host, password="hunter2")
    for options, cause in (({"docker_config": wrong}, "401"), ({"ca": None}, "not trusted")):
        with pytest.raises(SnapshotUnavailable, match=cause) as caught:
            await private.open(**options).marker()
        assert "hunter2" not in str(caught.value)


async def test_every_call_works_with_bearer_tokens(tmp_path):
    with token_registry(tmp_path) as (registry, _):
        place = RegistryPlace(registry)
        try:
            store = await place.store()
            await save(history(store, "a"), 1, b"a")
            await history(store, "b").fork_from(history(store, "a"))
            assert await history(store, "a").delete()
            assert [s.seat.tenant for s in (await sleepers(store)).items] == ["b"]
        finally:
            await place.close()


@pytest.fixture
def helper(tmp_path, monkeypatch):
    """Writes the script of `docker-credential-tests`, which is then the only one on PATH."""
    monkeypatch.setenv("PATH", str(tmp_path))

    def write(script):
        (program := tmp_path / "docker-credential-tests").write_text(f"#!/bin/sh\n{script}\n")
        program.chmod(0o755)

    return write


def answering(host, secret):
    answer = json.dumps({"Username": USER, "Secret": secret})
    return f"read -r host; [ \"$1 $host\" = 'get {host}' ] && echo '{answer}'"


@pytest.mark.parametrize("key", ["credsStore", "credHelpers"])
async def test_a_helper_is_asked_again_for_a_password_that_expired(
    private, helper, monkeypatch, key
):
    monkeypatch.setattr(credential_helper, "_REMEMBER_SECONDS", 0)
    host = private.registry.host
    config = json.dumps({key: "tests" if key == "credsStore" else {host: "tests"}}).encode()
    store = private.open(docker_config=config, run_helpers=True)
    helper(answering(host, "expired"))
    with pytest.raises(SnapshotUnavailable, match="401"):
        await store.marker()
    helper(answering(host, PASSWORD))
    assert await store.marker() is None
    with pytest.raises(SnapshotUnavailable, match="401"):
        await private.open(docker_config=config).marker()


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (None, "put it on PATH"),
        ("echo hunter2; exit 3", "status 3"),
        ("echo hunter2", "printed no credentials"),
        ("exec /bin/sleep 60", "did not answer"),
        ("echo credentials not found in native keychain; exit 1", "401"),
    ],
)
async def test_a_helper_that_fails_is_named_and_not_quoted(
    private, helper, monkeypatch, script, cause
):
    if script:
        helper(script)
    if "sleep" in (script or ""):
        monkeypatch.setattr(credential_helper, "_TIMEOUT_SECONDS", 0.05)
    store = private.open(docker_config=b'{"credsStore": "tests"}', run_helpers=True)
    with pytest.raises(SnapshotUnavailable, match=cause) as caught:
        await store.marker()
    assert "hunter2" not in str(caught.value)
