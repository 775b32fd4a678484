import asyncio
import contextlib
import json
import ssl
import subprocess
import sys
import time

import pytest
from aiohttp import web

from harness.api_relay import Relay
from harness.backends import eventually, write_kubeconfig
from hotseat.backends.kubernetes import credentials, events
from hotseat.backends.kubernetes.client import Call, Client, Refused, Unreachable
from hotseat.backends.kubernetes.credentials import find_access
from hotseat.backends.kubernetes.objects import NAMESPACES
from hotseat.backends.kubernetes.rate_limit import RateLimit, Urgency
from hotseat.model.errors import HotseatError, InvalidInput
from hotseat.model.reports import Event
from hotseat.model.values import now

pytestmark = pytest.mark.anyio

DEFAULT = NAMESPACES._replace(name="default")
PLUGIN = """
import json, os, sys
assert json.loads(os.environ["KUBERNETES_EXEC_INFO"])["kind"] == "ExecCredential"
with open(os.environ["RUNS"], "a") as runs:
    runs.write(".")
print(json.dumps({"status": json.load(open(sys.argv[1]))}))
"""


@contextlib.asynccontextmanager
async def client_for(kubeconfig, qps=1000, burst=1000):
    client = Client(find_access(kubeconfig), "test", qps, burst)
    try:
        yield client
    finally:
        await client.close()


def results(client):
    return {tally.result: count for tally, count in client.requests.items()}


async def test_requests_keep_to_the_rate_and_are_counted(lab):
    async with client_for(lab.kubeconfig, qps=50, burst=5) as client:
        began = time.monotonic()
        await asyncio.gather(*(client.call("get", DEFAULT) for _ in range(25)))
        assert time.monotonic() - began >= 20 / 50 - 0.01
        assert client.requests == {Call("get", "namespaces", 200): 25}


async def test_a_claim_goes_ahead_of_waiting_statuses_and_events():
    limit, served = RateLimit(qps=0.001, burst=6), []

    async def take(urgency):
        await limit.take(urgency)
        served.append(urgency)

    order = [Urgency.EVENT, Urgency.REPORT] * 10 + [Urgency.CALLER] * 3
    tasks = [asyncio.create_task(take(urgency)) for urgency in order]
    await asyncio.wait_for(asyncio.gather(*tasks[-3:]), 30)
    assert len(served) == 6
    for task in tasks:
        task.cancel()


async def test_a_429_is_tried_again_after_the_time_it_names_but_not_for_ever(relay):
    waits, times = ["1"], []

    async def busy(call):
        times.append(time.monotonic())
        return web.Response(status=429, headers={"Retry-After": waits.pop()}) if waits else None

    relay.before = busy
    async with client_for(relay.kubeconfig) as client:
        await client.call("get", DEFAULT)
        assert times[1] - times[0] >= 0.99
        assert results(client) == {429: 1, 200: 1}
        waits += ["0"] * 100
        with pytest.raises(Refused, match="429"):
            await client.call("get", DEFAULT)
        assert len(waits) > 90


async def test_a_server_that_does_not_answer_is_unreachable(relay):
    relay.before = lambda call: asyncio.Event().wait()
    async with client_for(relay.kubeconfig) as client:
        with pytest.raises(Unreachable, match="did not answer in time"):
            await client.call("get", DEFAULT, seconds=0.1)


async def test_a_token_file_is_read_again_after_a_401(lab, tmp_path):
    (token := tmp_path / "token").write_text("expired\n")
    kubeconfig = write_kubeconfig(tmp_path / "config", lab.server, lab.ca, tokenFile="token")
    async with client_for(kubeconfig) as client:
        with pytest.raises(Refused, match="401"):
            await client.call("get", DEFAULT)
        token.write_text(f"{lab.token}\n")
        await client.call("get", DEFAULT)
        assert results(client) == {401: 3, 200: 1}


async def test_a_token_file_is_read_again_before_it_is_refused(lab, tmp_path, monkeypatch):
    monkeypatch.setattr(credentials, "_REREAD_SECONDS", 0)
    (token := tmp_path / "token").write_text(lab.token)
    kubeconfig = write_kubeconfig(tmp_path / "config", lab.server, lab.ca, tokenFile="token")
    async with client_for(kubeconfig) as client:
        await client.call("get", DEFAULT)
        token.write_text(lab.token_of("default", "default"))
        with pytest.raises(Refused, match="serviceaccount:default:default"):
            await client.call("get", DEFAULT)
        token.unlink()
        with pytest.raises(Refused, match="serviceaccount:default:default"):
            await client.call("get", DEFAULT)


async def test_a_plugin_runs_once_for_many_calls_and_again_after_a_401(lab, tmp_path):
    issued, runs = tmp_path / "issued", tmp_path / "runs"
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": sys.executable,
        "args": ["-c", PLUGIN, str(issued)],
        "env": [{"name": "RUNS", "value": str(runs)}],
    }
    async with client_for(
        write_kubeconfig(tmp_path / "c", lab.server, lab.ca, exec=plugin)
    ) as client:
        with pytest.raises(HotseatError, match=r"(?s)plugin .* failed.*No such file"):
            await client.call("get", DEFAULT)
        issued.write_text(json.dumps({"token": "expired"}))
        with pytest.raises(Refused, match="401"):
            await client.call("get", DEFAULT)
        runs.unlink()
        issued.write_text(json.dumps({"token": lab.token}))
        await asyncio.gather(*(client.call("get", DEFAULT) for _ in range(10)))
        assert runs.read_text() == "."


async def test_a_client_certificate_is_presented_and_followed_as_it_changes(
    lab, tmp_path, monkeypatch
):
    def issue(name):
        command = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes"]
        files = ["-keyout", tmp_path / "key", "-out", tmp_path / "crt"]
        signer = ["-CA", lab.ca, "-CAkey", lab.state / "ca.key"]
        subprocess.run([*command, "-subj", f"/CN={name}", *files, *signer], check=True)

    async def note(call):
        names.append(call.request.get_extra_info("peercert")["subject"][0][0][1])

    monkeypatch.setattr(credentials, "_REREAD_SECONDS", 0)
    tls, names = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=lab.ca), []
    tls.load_cert_chain(lab.state / "server.crt", lab.state / "server.key")
    tls.verify_mode = ssl.CERT_REQUIRED
    user = {"client-certificate": "crt", "client-key": "key", "token": lab.token}
    async with Relay(lab).running(tls) as relay:
        relay.before = note
        async with client_for(
            write_kubeconfig(tmp_path / "c", relay.server, lab.ca, **user)
        ) as client:
            for name in ("first", "second"):
                issue(name)
                await client.call("get", DEFAULT)
    assert names == ["first", "second"]


async def test_a_server_that_another_authority_signed_is_sent_nothing(lab, tmp_path):
    stranger = lab.state / "kubelet-client.crt"
    kubeconfig = write_kubeconfig(tmp_path / "config", lab.server, stranger, token=lab.token)
    async with client_for(kubeconfig) as client:
        with pytest.raises(Unreachable, match="certificate verify failed"):
            await client.call("get", DEFAULT)


@pytest.mark.parametrize("text", [None, "", "[]", "token: {secret", "clusters: []\ncontexts: []"])
def test_a_bad_kubeconfig_is_named_and_not_quoted(tmp_path, text):
    if text is not None:
        (tmp_path / "config").write_text(text)
    with pytest.raises(InvalidInput, match="kubeconfig") as error:
        find_access(tmp_path / "config")
    assert "secret" not in str(error.value)


def test_an_ambient_kubeconfig_is_never_used(tmp_path, monkeypatch):
    ambient = write_kubeconfig(tmp_path / "config", "https://127.0.0.1:1", "ca", token="t")
    monkeypatch.setenv("KUBECONFIG", str(ambient))
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    with pytest.raises(InvalidInput, match="--kubeconfig"):
        find_access(None)


async def test_of_too_many_events_the_newest_are_kept(lab, namespace, connect, monkeypatch):
    monkeypatch.setattr(events, "MAX_QUEUED", 3)
    controller = await connect()
    await controller.create()
    about = {"type": "Normal", "reason": "Test", "namespace": namespace, "pool": "python"}
    for number in range(50):
        controller.store.record(Event(time=now(), message=f"number {number}", **about))

    async def kept():
        return [event.message[-2:] for _, event in await controller.store.events()] == [
            "47",
            "48",
            "49",
        ]

    await eventually(kept)
    assert "number 49" in lab.kubectl("describe", "pool", "python", "-n", namespace)
