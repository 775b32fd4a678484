"""For tests that drive a backend directly, from their own event loop."""

import asyncio
import contextlib
import json
import secrets
import time

from hotseat.backends.kubernetes.backend import KubernetesSettings, open_backend
from hotseat.backends.kubernetes.pod_spec import PodSettings
from hotseat.model import manifest
from hotseat.model.instances import Claim, Phase, Start
from hotseat.model.keys import Key, SeatKey
from hotseat.model.pools import Pool, PoolVersion

MERGE = "application/merge-patch+json"


async def eventually(condition, seconds=30):
    """The first true value of `condition()`, which may be a coroutine function."""
    deadline = time.monotonic() + seconds
    while True:
        value = condition()
        if value := await value if asyncio.iscoroutine(value) else value:
            return value
        assert time.monotonic() < deadline, f"still {value!r} after {seconds} s"
        await asyncio.sleep(0.01)


def resource(document):
    """What `harness.pool()` or `harness.function()` declares."""
    return manifest.read(json.dumps(document).encode(), "test.json", None)[0].resource


def claim_for(namespace, tenant="acme"):
    seat = SeatKey(Key(namespace, "app"), tenant)
    return Claim(seat=seat, revision="f1", secret=secrets.token_hex(16), start=Start.CLAIMED)


def changes_of(cache):
    """A list that grows by an (old, new) pair with each change."""
    changes = []
    cache.listen(lambda old, new: changes.append((old, new)))
    return changes


async def create_in(store, instances, pool):
    version = PoolVersion(revision="r1", spec=store.watch(Pool)[pool].spec)
    return await instances.create(pool, version)


async def seen(instances, key, phase=Phase.WARM):
    """The instance, once this backend has it in that phase."""
    await eventually(lambda: (i := instances.watch().get(key)) and i.phase is phase)
    return instances.watch()[key]


def on_kubernetes(kubeconfig, namespace, **settings):
    """A controller's backend, by default for this one namespace."""
    defaults = {
        "kubeconfig": kubeconfig,
        "name": f"controller-{secrets.token_hex(3)}",
        "system_namespace": namespace,
        "namespaces": (namespace,),
        "pods": PodSettings(image="hotseat:test", public_key="unused"),
    }
    return open_backend(KubernetesSettings(**defaults | settings))


@contextlib.contextmanager
def scratch_namespace(lab, labels=None):
    """Emptied afterwards, and not deleted: that costs the lab some hundred requests."""
    name = lab.create_namespace(f"t-{secrets.token_hex(4)}", labels)
    try:
        yield name
    finally:
        lab.api("DELETE", f"/api/v1/namespaces/{name}/pods?gracePeriodSeconds=0")
        for plural in ("groups", "hibernations", "functions", "pools"):
            lab.api("DELETE", f"/apis/hotseat.dev/v1/namespaces/{name}/{plural}")


def write_kubeconfig(path, server, authority, **user):
    cluster = {"server": server, "certificate-authority": str(authority)}
    config = {
        "current-context": "lab",
        "clusters": [{"name": "lab", "cluster": cluster}],
        "users": [{"name": "user", "user": user}],
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "user"}}],
    }
    path.write_text(json.dumps(config))
    return path
