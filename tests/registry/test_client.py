import os
import time

import pytest

from harness.artifacts import client
from harness.pods import reserved_port
from harness.registry import PASSWORD, USER
from harness.registry_relay import Reply, relay
from harness.registry_tokens import token_registry
from hotseat.snapshots import registry_transport
from hotseat.snapshots.oci import MAX_MANIFEST_BYTES, Descriptor, digest_of
from hotseat.snapshots.registry_transport import ATTEMPTS, AccessDenied, RegistryError
from hotseat.wire.agent_calls import Login

DATA = os.urandom(3_000_000)
BLOB = Descriptor("application/octet-stream", digest_of(DATA), len(DATA))
LOGIN = Login(username=USER, password=PASSWORD)


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(registry_transport, "_FIRST_PAUSE_SECONDS", 0.001)


async def store(oci, repository="a", tag="t", content=DATA):
    await oci.put_blob(repository, BLOB, content)
    return await oci.put_artifact(repository, tag, "application/x.test", (BLOB,))


async def read(oci, repository="a", blob=BLOB):
    return b"".join([piece async for piece in oci.blob(repository, blob)])


@pytest.mark.parametrize("which", ["registry", "private"])
async def test_what_is_pushed_comes_back(request, which, tmp_path):
    (path := tmp_path / "data").write_bytes(DATA)
    async with client(request.getfixturevalue(which)) as oci:
        assert (await oci.manifest("back", "t"), await oci.tags("back")) == (None, [])
        digest = await store(oci, "back", content=path)
        found = await oci.manifest("back", "t")
        assert found == await oci.manifest("back", digest)
        assert (found.digest, found.manifest.layers) == (digest, (BLOB,))
        assert await read(oci, "back") == DATA


async def test_deleting_a_manifest_removes_all_its_tags_and_can_be_repeated(registry):
    async with client(registry) as oci:
        (digest,) = {await store(oci, "gone", tag) for tag in "ab"}
        assert sorted(await oci.tags("gone")) == ["a", "b"]
        await oci.delete_manifest("gone", digest)
        await oci.delete_manifest("gone", digest)
        assert (await oci.tags("gone"), await oci.manifest("gone", "a")) == ([], None)


async def test_a_registry_that_cannot_delete_says_so(private):
    async with client(private) as oci:
        with pytest.raises(RegistryError, match="does not allow deleting"):
            await oci.delete_manifest("a", await store(oci))


async def test_a_blob_that_the_registry_has_is_not_sent_again(registry):
    with relay(registry.port) as front:
        async with client(registry, host=front.host) as oci:
            for _ in range(2):
                await oci.put_blob("first", BLOB, DATA)
            assert await oci.mount_blob("second", BLOB.digest, "first")
            assert not await oci.mount_blob("third", BLOB.digest, "nowhere")
            assert await read(oci, "second") == DATA
    assert [call.body for call in front.calls].count(DATA) == 1


async def test_tags_are_read_to_the_last_page(registry):
    def pages(call):
        if "last" in call.target:
            return Reply(200, body=b'{"tags": ["b"]}')
        return Reply(200, {"Link": '</v2/a/tags/list?last=a>; rel="next"'}, b'{"tags": ["a"]}')

    with relay(fault=pages) as front:
        async with client(registry, host=front.host) as oci:
            assert await oci.tags("a") == ["a", "b"]


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"login": None}, AccessDenied, "Docker config"),
        ({"login": Login(username=USER, password="wrong")}, AccessDenied, "check its credentials"),
        ({"ca": None}, RegistryError, "not trusted"),
    ],
)
async def test_a_closed_door_never_reads_as_nothing_there(private, changes, error, words):
    async with client(private, **changes) as oci:
        with pytest.raises(error, match=words):
            await oci.manifest("a", "t")


async def test_plain_http_is_tried_unasked_only_on_loopback(registry, monkeypatch):
    async with client(registry, plain_http=False) as oci:
        await store(oci)
    monkeypatch.setattr(registry_transport, "is_loopback", lambda host: False)
    async with client(registry, plain_http=False) as oci:
        with pytest.raises(RegistryError, match="does not speak TLS"):
            await oci.tags("a")


@pytest.mark.parametrize(
    "spoil",
    [lambda body: body[:-1] + bytes([body[-1] ^ 1]), lambda body: body[:-1], lambda b: b + b" "],
    ids=["changed", "shorter", "longer"],
)
async def test_damaged_bytes_are_refused(registry, spoil):
    def damage(call):
        reply = call.relayed()
        return Reply(200, reply.headers, spoil(reply.body)) if call.method == "GET" else reply

    with relay(registry.port, damage) as front:
        async with client(registry, host=front.host) as oci:
            digest = await store(oci)
            for reading in (read(oci), oci.manifest("a", digest), oci.manifest("a", "t")):
                with pytest.raises(RegistryError, match="not match"):
                    await reading


async def test_an_upload_that_is_damaged_is_not_stored(registry):
    def damage(call):
        call.body = call.body[::-1]

    with relay(registry.port, damage) as front:
        async with client(registry, host=front.host) as oci:
            with pytest.raises(RegistryError, match="400"):
                await oci.put_blob("damaged", BLOB, DATA)
            assert not await oci.has_blob("damaged", BLOB.digest)


async def test_an_endless_manifest_is_refused(registry):
    with relay(fault=lambda call: Reply(200, body=b" " * (MAX_MANIFEST_BYTES + 1))) as front:
        async with client(registry, host=front.host) as oci:
            with pytest.raises(RegistryError, match="more than"):
                await oci.manifest("a", "t")


@pytest.mark.parametrize("ranges", [True, False])
async def test_a_download_that_breaks_goes_on(registry, ranges):
    cuts = [2_000_000, 500_000]

    def cut(call):
        if not ranges:
            call.headers.pop("Range", None)
        reply = call.relayed()
        reply.cut = cuts.pop() if cuts and call.method == "GET" else None
        return reply

    with relay(registry.port, cut) as front:
        async with client(registry, host=front.host) as oci:
            await store(oci)
            assert await read(oci) == DATA
    assert not cuts


async def test_a_fault_at_any_step_is_tried_again(registry, tmp_path):
    seen = set()

    def once(call):
        step = call.method, call.target.partition("uploads/")[0]
        return None if step in seen else seen.add(step) or Reply(503)

    (path := tmp_path / "data").write_bytes(DATA)
    with relay(registry.port, once) as front:
        async with client(registry, host=front.host) as oci:
            digest = await store(oci, "retried", content=path)
            assert (await oci.manifest("retried", "t")).digest == digest
            assert await read(oci, "retried") == DATA


@pytest.mark.parametrize(
    ("reply", "calls"),
    [
        (Reply(503), ATTEMPTS),
        (Reply(429, {"Retry-After": "soon"}), ATTEMPTS),
        (Reply(429, {"Retry-After": "3600"}), 1),
        (Reply(503, {"Retry-After": "Fri, 31 Dec 2100 23:59:59 GMT"}), 1),
        (Reply(400), 1),
        (Reply(307, {"Location": "/again"}), 6),
    ],
)
async def test_tries_are_bounded(registry, reply, calls):
    with relay(fault=lambda call: reply) as front:
        async with client(registry, host=front.host) as oci:
            with pytest.raises(RegistryError):
                await oci.manifest("a", "t")
    assert len(front.calls) == calls


async def test_retry_after_is_waited_out(registry):
    times = []

    def busy(call):
        times.append(time.monotonic())
        return Reply(429, {"Retry-After": "1"}) if len(times) == 1 else None

    with relay(registry.port, busy) as front:
        async with client(registry, host=front.host) as oci:
            await oci.tags("a")
    assert times[1] - times[0] >= 1


async def test_a_registry_that_is_down_is_named(registry):
    with reserved_port() as port:
        async with client(registry, host=f"127.0.0.1:{port}") as oci:
            with pytest.raises(RegistryError, match=f"{port} cannot be reached"):
                await oci.tags("a")


@pytest.mark.parametrize("status", [200, 401])
async def test_a_redirect_keeps_its_signature_and_carries_no_credentials(registry, status):
    def storing(call):
        challenge = f'Bearer realm="http://{storage.host}/token"'
        return Reply(status, {"WWW-Authenticate": challenge}, DATA)

    def redirecting(call):
        if "Authorization" not in call.headers:
            return Reply(401, {"WWW-Authenticate": 'Basic realm="r"'})
        return Reply(307, {"Location": f"http://{storage.host}/b?signature=a%2Fb%3D"})

    with relay(fault=storing) as storage, relay(fault=redirecting) as front:
        async with client(registry, host=front.host, login=LOGIN) as oci:
            for _ in range(2):
                if status == 200:
                    assert await read(oci) == DATA
                else:
                    with pytest.raises(AccessDenied):
                        await read(oci)
    seen = {(call.target, call.headers.get("Authorization")) for call in storage.calls}
    assert seen == {("/b?signature=a%2Fb%3D", None)}


async def test_a_registry_with_tls_cannot_send_us_to_plain_http(private):
    with relay(fault=lambda call: Reply(404)) as plain:
        for reply in (
            Reply(307, {"Location": f"http://{plain.host}/"}),
            Reply(401, {"WWW-Authenticate": f'Bearer realm="http://{plain.host}/"'}),
        ):
            with relay(fault=lambda _, r=reply: r, tls=private.server_context()) as front:
                async with client(private, host=front.host) as oci:
                    with pytest.raises(RegistryError, match="away from HTTPS"):
                        await oci.manifest("a", "t")
    assert not plain.calls


@pytest.mark.parametrize("login", [LOGIN, Login(identity_token="mine")], ids=["password", "token"])
async def test_bearer_tokens_are_fetched_once_for_each_scope(tmp_path, login):
    with token_registry(tmp_path) as (registry, tokens):
        async with client(registry, login=login) as oci:
            digest = await store(oci)
            assert await read(oci) == DATA
            assert len(tokens.calls) == 2
            assert await oci.mount_blob("b", BLOB.digest, "a")
            await oci.delete_manifest("a", digest)
        async with client(registry, login=Login(username=USER, password="no")) as oci:
            with pytest.raises(AccessDenied):
                await oci.tags("a")


async def test_a_token_that_has_expired_is_replaced(registry):
    current = 1

    def expiring(call):
        if call.target.startswith("/token"):
            return Reply(200, body=b'{"token": "%d"}' % current)
        if call.headers.get("Authorization") != f"Bearer {current}":
            return Reply(401, {"WWW-Authenticate": f'Bearer realm="http://{front.host}/token"'})
        return None

    with relay(registry.port, expiring) as front:
        async with client(registry, host=front.host) as oci:
            await store(oci)
            assert await read(oci) == DATA
            current = 2
            assert await read(oci) == DATA
