"""The real `PodWorkspace` and `Custody`, over a workspace that is a tuple of request numbers."""

import asyncio
import contextlib
from pathlib import Path
from types import SimpleNamespace

import msgspec

from hotseat.agent import pod_workspace
from hotseat.snapshots import custody, workspace
from hotseat.snapshots.oci import digest_of
from hotseat.snapshots.stores.protocol import Layer
from hotseat.wire.agent_calls import RegistryAccess, StoreAccess
from hotseat.wire.control import InstanceFolder
from simulation.loop import CURRENT
from simulation.registry import HOST, Store

_NOWHERE = "/simulated"
_APP_SECONDS = 15
_ACCESS = StoreAccess(registry=RegistryAccess(host=HOST))


def _pod():
    return CURRENT.get().pod


def contents(blob):
    return tuple(msgspec.json.decode(blob))


class Workspace(pod_workspace.PodWorkspace):
    def __init__(self, pod):
        super().__init__(InstanceFolder(_NOWHERE), Path(_NOWHERE), pod.name, _APP_SECONDS, None)
        self._pod = pod
        if pod.duty:
            self._duty = pod.duty
            self._life = asyncio.create_task(self._live())

    def _record(self, duty):
        self._duty = self._pod.duty = duty

    async def _until_stopping(self):
        await self._pod.stopping.wait()
        return 0

    def _custody(self):
        return _Custody(**vars(super()._custody()))


class _Custody(custody.Custody):
    async def _save(self, *arguments):
        snapshot, saved = await super()._save(*arguments)
        pod = _pod()
        pod.world.states.confirmed(pod, snapshot.tag, saved.contents)
        return snapshot, saved


async def _save(folder, blobs, *, previous, **_):
    held = _pod().workspace
    data = msgspec.json.encode(held)
    layers = (Layer("application/json", digest_of(data), len(data)),)
    if changed := layers != tuple(previous):
        await blobs.push(layers[0], data)
    size = len(data)
    return SimpleNamespace(
        layers=layers, changed=changed, workspace_bytes=size, sent_bytes=size, contents=held
    )


async def _restore(layers, blobs, folder, **_):
    _pod().workspace = contents(b"".join([piece async for piece in blobs.pull(layers[0])]))


async def _end(find, grace_seconds):
    await _pod().app_ended.wait()


def _nothing(*_):
    return None


async def _clear():
    pass


def install():
    pod_workspace.Writers = lambda _: SimpleNamespace(require_in_reach=_nothing, pids=list)
    pod_workspace.require_untouched = _nothing
    pod_workspace.unseal = lambda *_: _ACCESS
    pod_workspace.RegistryStore = lambda *_, **__: Store(_pod().world.registry)
    pod_workspace.stillness = SimpleNamespace(still=contextlib.nullcontext, end=_end)
    custody.workspace = SimpleNamespace(
        save=_save, restore=_restore, WorkspaceError=workspace.WorkspaceError
    )
    custody.MemoryFolder = lambda _: SimpleNamespace(left=_nothing, clear=_clear)
    custody.code_writes = lambda _: ()
    custody.os = SimpleNamespace(open=_nothing, close=_nothing, listdir=lambda _: [])
    custody.empty_folder = lambda _: setattr(_pod(), "workspace", ())
