"""Things to find in a test's registry."""

import asyncio
import contextlib
import hashlib
import io
import tarfile

from hotseat.snapshots.code_artifact import LAYER_TYPE, CodeRegistry
from hotseat.snapshots.docker_config import login_for
from hotseat.snapshots.oci import Descriptor, digest_of
from hotseat.snapshots.registry import Registry
from hotseat.wire.agent_calls import RegistryAccess

APP = """
def app(environ, start_response):
    start_response("200 OK", [])
    return [open("data/text", "rb").read()]
"""


@contextlib.asynccontextmanager
async def closing(thing):
    try:
        yield thing
    finally:
        await thing.close()


def archive(path, files):
    """Write a tar, and give its sha256."""
    with tarfile.open(path, "w") as tar:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text.encode())
            tar.addfile(member, io.BytesIO(text.encode()))
    return hashlib.sha256(path.read_bytes()).hexdigest()


def client(registry, **changes):
    access = {
        "host": registry.host,
        "plain_http": registry.ca is None,
        "login": login_for(registry.docker_config, registry.host),
        "ca": registry.ca and registry.ca.decode(),
    }
    return Registry(RegistryAccess(**access | changes))


def push_code(registry, files):
    """Gives the `code.oci`."""

    async def push():
        path = registry.folder / "code.tar"
        code = CodeRegistry(registry.url, registry.docker_config, registry.ca)
        async with closing(code):
            return await code.push(archive(path, files), path)

    return asyncio.run(push())


def push_snapshot(registry, kind="application/vnd.hotseat.snapshot.v1", layers=(LAYER_TYPE,)):
    """An artifact whose layers would run as code. Gives its reference and their digest."""

    async def push():
        path = registry.folder / "snapshot.tar"
        archive(path, {"main.py": APP, "data/text": "a tenant's own"})
        data = path.read_bytes()
        blobs = tuple(Descriptor(layer, digest_of(data), len(data)) for layer in layers)
        async with client(registry) as pusher:
            for blob in blobs:
                await pusher.put_blob("hotseat/seat", blob, data)
            digest = await pusher.put_artifact("hotseat/seat", "1-1", kind, blobs)
        return f"{registry.host}/hotseat/seat@{digest}", digest_of(data)

    return asyncio.run(push())
