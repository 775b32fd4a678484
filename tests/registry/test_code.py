import asyncio
import json

import pytest

from harness import function, pool
from harness.artifacts import APP, archive, closing, push_code, push_snapshot
from harness.registry import Registry, docker_config
from hotseat.agent.code_store import CodeStore
from hotseat.model.errors import HotseatError, InvalidInput
from hotseat.model.functions import Code
from hotseat.model.references import parse_reference
from hotseat.snapshots.code_artifact import ARTIFACT_TYPE, LAYER_TYPE, CodeRegistry
from hotseat.snapshots.docker_config import login_for
from hotseat.snapshots.vault import RegistrySite
from hotseat.wire.agent_calls import Login

DIGEST = "sha256:" + "a" * 64


async def test_an_archive_is_found_once_pushed_and_always_has_one_name(private, tmp_path):
    sha256 = archive(path := tmp_path / "code.tar", {"main.py": "found"})
    code = CodeRegistry(private.url, private.docker_config, private.ca)
    async with closing(code):
        assert await code.find(sha256) is None
        reference = await code.push(sha256, path)
        assert reference == await code.find(sha256) == await code.push(sha256, path)
        with pytest.raises(HotseatError, match="400"):
            await code.push("0" * 64, path)
        with pytest.raises(InvalidInput):
            await code.find("../tags/list")
    assert parse_reference(reference)[:2] == (private.host, "hotseat/code")


@pytest.mark.parametrize(
    "artifact",
    [
        {},
        {"kind": ARTIFACT_TYPE, "layers": ["application/vnd.hotseat.snapshot.layer.v1"]},
        {"kind": ARTIFACT_TYPE, "layers": [LAYER_TYPE, LAYER_TYPE]},
    ],
    ids=["type", "layer", "layers"],
)
async def test_no_layer_is_read_of_what_is_not_code(registry, tmp_path, artifact):
    reference, layer = await asyncio.to_thread(push_snapshot, registry, **artifact)
    async with closing(CodeStore(tmp_path)) as store:
        with pytest.raises(InvalidInput, match="is not code"):
            await store.prepare(Code(oci=reference))
    assert f"HEAD /v2/hotseat/seat/blobs/{layer}" in registry.log
    assert f"GET /v2/hotseat/seat/blobs/{layer}" not in registry.log


async def test_one_machine_pulls_once_and_keeps_the_code_while_it_is_in_use(tmp_path):
    with Registry(tmp_path, auth=True) as registry:
        code = Code(oci=await asyncio.to_thread(push_code, registry, {"only/a": "kept"}))
        site = RegistrySite(registry.url, registry.docker_config)
        async with closing(CodeStore(tmp_path, site)) as store:
            with pytest.raises(InvalidInput, match=r"code\.sha256"):
                await store.prepare(Code(oci=code.oci, sha256="0" * 64))
            await store.prepare(code)
            registry.close()
            await store.sweep([code])
            (target := tmp_path / "target").mkdir()
            await store.place(code, str(target))
            assert (target / "only/a").read_text() == "kept"
            await store.sweep([])
            assert not list((tmp_path / "unpacked").rglob("only"))


def test_up_serves_code_from_a_registry(up, registry):
    oci = push_code(registry, {"main.py": APP, "data/text": "pulled"})
    assert up(pool(), function(code={"oci": oci})).call().body == b"pulled"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("r.example/app:latest", "a tag can move"),
        (f"team/app@{DIGEST}", "registry's host"),
        (f"user:word@r.example/app@{DIGEST}", "registry's host"),
        (f"r.example:70000/app@{DIGEST}", "registry's host"),
        (f"https://r.example/app@{DIGEST}", "has a scheme"),
        (f"r.example/a/../b@{DIGEST}", "no valid repository"),
        (f"r.example/a?b@{DIGEST}", "no valid repository"),
        (f"r.example/app@{DIGEST}\n", "no valid digest"),
    ],
)
def test_a_reference_names_a_host_a_repository_and_a_digest(text, words):
    with pytest.raises(ValueError, match=words):
        parse_reference(text)


def test_a_tag_beside_the_digest_does_not_count():
    assert parse_reference(f"[::1]:5000/a/b:v1@{DIGEST}") == ("[::1]:5000", "a/b", DIGEST)


@pytest.mark.parametrize(
    ("url", "host", "plain"),
    [
        ("http://r.example:5000/hotseat/", "r.example:5000", True),
        ("http://registry", "registry:80", True),
        ("https://registry/a", "registry:443", False),
        ("r.example/a", "r.example", False),
    ],
)
def test_only_the_configured_registry_is_plain_and_gets_its_login(url, host, plain):
    registry = CodeRegistry(url, docker_config(url.split("//")[-1].split("/")[0]))
    own, other = registry.access_to(host), registry.access_to("r.example:5001")
    assert (own.plain_http, bool(own.login)) == (plain, True)
    assert (other.plain_http, other.login) == (False, None)


@pytest.mark.parametrize(
    "url", ["", "ftp://r.example", "https://a:secret@r.example", "r.example/_"]
)
def test_a_bad_registry_url_is_refused(url):
    with pytest.raises(InvalidInput, match="write") as error:
        CodeRegistry(url, None)
    assert "secret" not in str(error.value)


def test_a_docker_config_gives_the_login_of_exactly_one_host():
    entries = {"https://r.example/v1/": {"username": "u", "password": "p"}, "empty.example": {}}
    config = json.dumps({"auths": entries, "credsStore": "desktop"}).encode()
    assert login_for(config, "r.example") == Login(username="u", password="p")
    for host in ("r.example:5000", "a.r.example", "r.example.org", "empty.example"):
        assert login_for(config, host) is None
    for broken in (b"secret", b'{"auths": {"r.example": {"auth": "c2VjcmV0"}}}'):
        with pytest.raises(InvalidInput, match="not a Docker config"):
            login_for(broken, "r.example")
