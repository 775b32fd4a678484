"""What is no longer used leaves the state folder."""

import asyncio
import hashlib
import os

import pytest

from hotseat.agent.code_store import CodeStore
from hotseat.model.errors import HotseatError
from hotseat.model.functions import Code
from hotseat.snapshots.folders import remove_tree


async def upload(store, text, *, long_ago):
    async def pieces():
        yield text.encode()

    digest = hashlib.sha256(text.encode()).hexdigest()
    await store.archives.receive(digest, pieces())
    code = Code(path="main.py", sha256=digest)
    await store.prepare(code)
    if long_ago:
        os.utime(store.archives.path(digest), (0, 0))
    return code


def test_a_sweep_removes_only_code_that_is_unused_and_not_just_uploaded(tmp_path):
    def texts(folder):
        return sorted(p.read_text() for p in (tmp_path / folder).rglob("*") if p.is_file())

    async def run():
        await upload(CodeStore(tmp_path), "from a killed run", long_ago=True)
        store = CodeStore(tmp_path)
        used = await upload(store, "used", long_ago=True)
        unused = await upload(store, "unused", long_ago=True)
        recent = await upload(store, "recent", long_ago=False)

        await store.sweep([used])

        assert (texts("archives"), texts("unpacked")) == (["recent", "used"], ["used"])
        await store.prepare(recent)
        with pytest.raises(HotseatError, match="hotseat apply"):
            await store.prepare(unused)
        await store.close()
        assert texts("unpacked") == []

    asyncio.run(run())


def test_a_workspace_is_removed_however_deep_and_locked_it_is(tmp_path):
    (root := tmp_path / "instance").mkdir()
    folder = os.open(root, os.O_RDONLY)
    for _ in range(1100):
        os.mkdir("deeper", dir_fd=folder)
        inner = os.open("deeper", os.O_RDONLY, dir_fd=folder)
        os.fchmod(folder, 0)
        os.close(folder)
        folder = inner
    os.close(folder)

    remove_tree(root)

    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("link", ["instance", "instance/link", "instance/inner/link"])
def test_removing_follows_no_link(tmp_path, link):
    (precious := tmp_path / "outside" / "precious").mkdir(parents=True)
    precious.chmod(0o500)
    (tmp_path / link).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / link).symlink_to(precious.parent)

    remove_tree(tmp_path / "instance")

    assert os.listdir(tmp_path) == ["outside"]
    assert precious.stat().st_mode & 0o777 == 0o500
