import re
import subprocess
import sys

import pytest

from harness.artifacts import closing
from harness.backends import claim_for
from harness.keeping import Facts
from harness.registry import PASSWORD
from hotseat.backends.kubernetes.client import Unreachable
from hotseat.snapshots import vault as vault_module
from hotseat.snapshots.stores.protocol import BackendAway, SnapshotUnavailable
from hotseat.snapshots.vault import RegistrySite, Vault

pytestmark = pytest.mark.anyio

SEAT = claim_for("team").seat


async def latest(facts, site, **options):
    async with closing(Vault(facts, site, **options)) as vault:
        return await (await vault.history(SEAT)).latest()


async def test_nothing_is_made_or_loaded_before_a_seat_needs_the_store(tmp_path):
    async with closing(Vault(Facts(), tmp_path / "store")) as vault:
        assert not await vault.in_use()
        assert not (tmp_path / "store").exists()
        await vault.store("team")
        assert await vault.in_use()
    code = "import sys, hotseat.cli.up, hotseat.cli.embedded; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"aiohttp", "hotseat.snapshots.workspace"} & set(loaded)


async def test_another_store_is_refused_until_it_is_adopted_and_that_works_once(tmp_path):
    facts = Facts()
    await latest(facts, tmp_path / "a")
    with pytest.raises(SnapshotUnavailable) as refusal:
        await latest(facts, tmp_path / "b")
    marker = re.search(r"--adopt-store (\w+)", str(refusal.value))[1]
    assert await latest(facts, tmp_path / "b", forsaken=marker) is None
    with pytest.raises(SnapshotUnavailable):
        await latest(facts, tmp_path / "c", forsaken=marker)


async def test_without_a_registry_a_cluster_is_told_how_to_set_one():
    with pytest.raises(SnapshotUnavailable, match=r"registry\.url"):
        await latest(Facts(), None)


async def test_a_namespace_uses_its_own_credentials(registry, registry_site):
    async def docker_config_of(namespace):
        return registry.docker_config if namespace == "team" else None

    vault = Vault(Facts(), RegistrySite(registry_site.url), docker_config_of=docker_config_of)
    async with closing(vault):
        assert await (await vault.history(SEAT)).latest() is None
        assert (await vault.access("team")).registry.login.password == PASSWORD
        assert (await vault.access("other")).registry.login is None
        with pytest.raises(SnapshotUnavailable):
            await (await vault.history(claim_for("other").seat)).latest()


async def test_without_the_api_server_known_credentials_serve_and_others_are_awaited(
    registry, registry_site, monkeypatch
):
    monkeypatch.setattr(vault_module, "_LOGIN_SECONDS", 0)
    configs = [registry.docker_config]

    async def docker_config_of(namespace):
        if not configs:
            raise Unreachable("it is down")
        return configs.pop()

    vault = Vault(Facts(), RegistrySite(registry_site.url), docker_config_of=docker_config_of)
    async with closing(vault):
        for _ in range(2):
            assert await (await vault.history(SEAT)).latest() is None
        with pytest.raises(BackendAway):
            await vault.store("other")
