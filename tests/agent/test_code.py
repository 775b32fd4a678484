import asyncio
import functools
import http.server
import threading

import pytest
from msgspec.structs import replace

from harness.artifacts import APP, archive, push_code, push_snapshot
from harness.pods import POOL, pod_agents, program
from harness.registry import PASSWORD, Registry, docker_config
from harness.registry_relay import Reply, relay
from hotseat.controller.agents import CodeNotUploaded
from hotseat.model.errors import HotseatError, InvalidInput, StartFailed
from hotseat.model.functions import Code
from hotseat.model.values import to_json
from hotseat.snapshots.code_artifact import CodeRegistry


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with Registry(tmp_path_factory.mktemp("registry"), auth=True, tls=True) as registry:
        yield registry


@pytest.fixture(scope="module")
def oci(registry):
    return push_code(registry, {"main.py": APP, "data/text": "pulled"})


@pytest.fixture
def site(tmp_path):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def installation(registry, config):
    return CodeRegistry(registry.url, config, registry.ca)


def test_a_pod_pulls_its_code_and_the_app_gets_no_credential(pod, registry, oci):
    one = pod()
    one.assign(program(code={"oci": oci}), registry=installation(registry, registry.docker_config))
    assert one.get().body == b"pulled"
    files = [path for path in one.folder.parent.rglob("*") if path.is_file()]
    assert not any(PASSWORD.encode() in path.read_bytes() for path in files)
    assert [path.name for path in one.private.rglob("*") if path.is_file()] == ["assigned"]
    # Any uid may use them.
    for name, mode in (("code/data", 0o777), ("code/data/text", 0o666), ("control.sock", 0o777)):
        assert (one.folder / name).stat().st_mode & 0o777 == mode


def test_an_order_that_is_sent_again_holds_no_credential(pod, registry, oci):
    one = pod()

    def lose_first(call):
        reply = call.relayed()
        return Reply(200, body=b"lost", cut=0) if len(front.calls) == 1 else reply

    with relay(one.agent_port, lose_first) as front:
        one.assign(
            program(code={"oci": oci}),
            instance=replace(one.instance(), agent_port=front.server_port),
            registry=installation(registry, registry.docker_config),
        )
    assert [PASSWORD.encode() in call.body for call in front.calls] == [True, False]
    assert one.get().body == b"pulled"


def test_a_namespaces_own_credentials_come_first(pod, registry, oci):
    wrong = installation(registry, docker_config(registry.host, password="old"))
    one = pod()
    one.assign(program(code={"oci": oci}), registry=wrong, own=registry.docker_config)
    assert one.get().body == b"pulled"


def test_credentials_travel_only_for_the_registry_that_they_belong_to(pod, registry, oci):
    agents = pod_agents(
        registry=installation(registry, registry.docker_config), own=registry.docker_config
    )
    instance = pod(start=False).instance()

    def sent(**code):
        return to_json(asyncio.run(agents._order(instance, program(code=code), {}))).decode()

    assert PASSWORD in sent(oci=oci)
    assert PASSWORD not in sent(oci=oci.replace(registry.host, "127.0.0.1:1"))
    assert PASSWORD not in sent(inline="app = None")


def test_a_pod_refuses_a_snapshot_as_code(pod, registry):
    reference, layer = push_snapshot(registry)
    one, own = pod(), installation(registry, registry.docker_config)
    with pytest.raises(StartFailed) as failure:
        one.assign(program(code={"oci": reference}), registry=own)
    assert failure.value.summary == "its code cannot be put in place"
    assert "is not code" in failure.value.detail
    assert f"GET /v2/hotseat/seat/blobs/{layer}" not in registry.log


def test_a_download_runs_only_with_its_digest(pod, site, tmp_path):
    sha256 = archive(tmp_path / "app.tar", {"app/main.py": APP, "app/data/text": "downloaded"})
    one = pod()
    one.assign(program(code={"url": f"{site}/app.tar", "sha256": sha256}))
    assert one.get().body == b"downloaded"
    other = pod()
    with pytest.raises(StartFailed, match=f"sha256 is {sha256}, not 0000"):
        other.assign(program(code={"url": f"{site}/app.tar", "sha256": "0" * 64}))
    assert not any((other.folder / "code").iterdir())


def test_preparing_checks_what_code_oci_names(registry, oci):
    def prepare(reference, own=registry.docker_config):
        agents = pod_agents(registry=installation(registry, None), own=own)
        asyncio.run(agents.prepare(Code(oci=reference), POOL.namespace))

    prepare(oci)
    with pytest.raises(InvalidInput, match="is not code"):
        prepare(push_snapshot(registry)[0])
    with pytest.raises(HotseatError, match="does not exist"):
        prepare(oci[:-64] + "0" * 64)
    with pytest.raises(HotseatError, match="401"):
        prepare(oci, own=None)


def test_a_path_is_reported_as_not_uploaded(pod):
    with pytest.raises(CodeNotUploaded, match="hotseat apply"):
        asyncio.run(pod_agents().prepare(Code(path="./app"), POOL.namespace))
    with pytest.raises(StartFailed, match="has not been uploaded"):
        pod(start=False).assign(program(code={"path": "./app"}))
