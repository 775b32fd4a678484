"""Looking at groups through any admin API, and a controller inside the test's own process."""

import asyncio
import contextlib
import json
import socket
import threading

import yaml

from harness.manifests import APPS, function
from harness.waiting import until
from hotseat.agent.assignment import Agent
from hotseat.agent.code_store import CodeStore
from hotseat.api import changes
from hotseat.backends.local.backend import open_backend
from hotseat.backends.local.keeper import LocalKeeper
from hotseat.backends.local.state_folder import StateFolder
from hotseat.controller.controller import Controller
from hotseat.controller.mesh import Mesh
from hotseat.controller.world import World
from hotseat.model import manifest
from hotseat.model.keys import Key, SeatKey
from hotseat.snapshots.vault import Vault
from hotseat.wire.passes import Issuer

MEMBER = {"path": str(APPS / "member")}


def member_function(name="app", **spec):
    return function(name, **{"code": MEMBER, "state": "workspace", **spec})


class Team:
    """One group. `api(method, path, body)` asks whichever admin API is running by then."""

    def __init__(self, api, name, namespace="default"):
        self._api, self.name, self.namespace = api, name, namespace
        self.path = f"/api/v1/groups/{namespace}/{name}"

    @property
    def exists(self):
        return self._api("GET", self.path).status == 200

    @property
    def status(self):
        """Empty while it is not about the spec as it stands."""
        found = self._api("GET", self.path).json
        status = found.get("status")
        current = (
            isinstance(status, dict)
            and status["observedGeneration"] == found["metadata"]["generation"]
        )
        return status if current else {}

    @property
    def members(self):
        return {member["name"]: member for member in self.status.get("members", ())}

    @property
    def ready(self):
        return next(iter(self.status.get("conditions", ())), {})

    def await_phase(self, phase, seconds=60):
        try:
            until(lambda: self.status.get("phase") == phase, seconds)
        except AssertionError:
            raise AssertionError(f"{self.name} is not {phase}: {self.status}") from None

    def await_member(self, name, phase):
        until(lambda: self.members.get(name, {}).get("phase") == phase, 60)

    def change(self, **spec):
        found = self._api("GET", self.path).json
        head = {"apiVersion": "hotseat.dev/v1", "kind": "Group"}
        metadata = {"name": self.name, "namespace": self.namespace}
        changed = head | {"metadata": metadata, "spec": found["spec"] | spec}
        answer = self._api("POST", "/api/v1/apply", yaml.safe_dump(changed))
        assert answer.status == 200, answer

    def delete(self):
        assert self._api("DELETE", self.path).status == 200

    def _query(self, member, function):
        return f"namespace={self.namespace}&function={function}&tenant={self.name}/{member}"

    def snapshots(self, member, function="app"):
        answer = self._api("GET", f"/api/v1/snapshots?{self._query(member, function)}")
        return [snapshot["tag"] for snapshot in answer.json.get("items", ())]

    @property
    def instances(self):
        found = self._api("GET", "/api/v1/instances").json["items"]
        return [i for i in found if (i["tenant"] or "").startswith(f"{self.name}/")]

    @property
    def reasons(self):
        events = self._api("GET", "/api/v1/events").json["items"]
        return [event["reason"] for event in events if event["group"] == self.name]

    def seat(self, member, function="app"):
        return SeatKey(Key(self.namespace, function), f"{self.name}/{member}")


class Stall:
    """The `fault` of a registry's relay. It holds all calls about `seats`, until `release`."""

    def __init__(self):
        self.seats = set()
        self.reached = set()
        self._released = threading.Event()

    def release(self):
        self.seats = set()
        self._released.set()

    def __call__(self, call):
        for seat in set(self.seats):
            if seat.digest() in call.target:
                self.reached.add(seat)
                self._released.wait(100)


@contextlib.asynccontextmanager
async def controller_in_process(folder, registry=None, workers=4):
    """The production controller on the local backend, with no router and no admin API."""
    state = StateFolder(folder)
    async with contextlib.AsyncExitStack() as stack:
        stack.enter_context(state.hold())
        store, instances = await stack.enter_async_context(open_backend(state))
        code, vault = CodeStore(state.code, None), Vault(store, registry or state.snapshots)
        stack.push_async_callback(code.close)
        stack.push_async_callback(vault.close)
        world = World(
            store,
            instances,
            Agent(code, instances.folder_of),
            keeper=LocalKeeper(instances, vault),
            vault=vault,
            issuer=Issuer(state.signer),
        )
        controller = Controller(world, mesh := Mesh(b"key"), 4, workers)
        controller.start()
        await mesh.listen(socket.create_server(("127.0.0.1", 0)))
        stack.push_async_callback(mesh.close)
        stack.push_async_callback(instances.release_all, asyncio.Event())
        stack.push_async_callback(controller.close)
        yield controller


async def declare(controller, *resources):
    declared = manifest.read(json.dumps(resources).encode(), "test", None)
    await changes.apply(controller.world.store, [each.resource for each in declared])


async def eventually(condition, seconds=60):
    async with asyncio.timeout(seconds):
        while not condition():
            await asyncio.sleep(0.01)
