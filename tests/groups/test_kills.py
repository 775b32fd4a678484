"""A group in each phase, one kill of the controller, and each must reach its end."""

import contextlib
import json
import signal

import pytest

from harness import group, pool, until
from harness.fleet import Fleet
from harness.groups import Stall, Team, member_function
from harness.registry import Registry
from harness.registry_relay import relay
from harness.server import send
from harness.snapshot_stores import RegistryPlace
from harness.stand_in_agents import Agents


@pytest.fixture
def registry(tmp_path):
    stall = Stall()
    with Registry(tmp_path) as real, relay(real.port, stall) as relayed:
        relayed.handle_error = lambda *_: None
        real.stall, real.place = stall, RegistryPlace(real)
        real.arguments = ["--registry", f"http://{relayed.host}/{real.place.prefix}"]
        yield real
        stall.release()


class OneMachine:
    namespace = "default"

    def __init__(self, up, registry, control):
        self._arguments, self._control = registry.arguments, control
        self._server = up(
            pool(warm={"min": 4}),
            member_function(env={"CONTROL": str(control)}),
            arguments=registry.arguments,
            env={"DOCKER_CONFIG": str(registry.folder)},
        )
        self.api = self._server.api

    def spoil(self, tenant):
        (self._control / f"{tenant.replace('/', '.')}.fail").touch()

    def mend(self):
        for path in self._control.glob("*.fail"):
            path.unlink()

    def kill(self):
        self._server.stop(signal.SIGKILL)

    def start(self):
        self._server.start(*self._arguments)

    def history(self, team, member):
        return self._server.call("/", f"{team.name}/{member}").json["notes"]


class Cluster:
    """The real API server, with stand-in pods whose state is the list of a seat's pods."""

    def __init__(self, fleet, registry):
        self._fleet, self._arguments, self.namespace = fleet, registry.arguments, fleet.namespace
        self._agents = fleet.pods.keeping = Agents(registry.place)
        fleet.declare(warm=6, state="workspace")
        self.start()

    def api(self, method, path, body=None):
        port = self._fleet.controllers["only"].api_port
        return send(port, method, path, {"Authorization": "Bearer admin"}, body)

    def spoil(self, tenant):
        self._fleet.pods.failing.add(tenant)

    def mend(self):
        self._fleet.pods.failing.clear()

    def kill(self):
        self._fleet.controllers["only"].stop(signal.SIGKILL)
        print(self._fleet.controllers["only"].output)

    def start(self):
        self._fleet.start_controllers("only", more=self._arguments)

    def history(self, team, member):
        return self._agents.states[team.members[member]["instance"]][:-1]


def test_on_one_machine(up, registry, tmp_path):
    every_phase_outlives_a_kill(OneMachine(up, registry, tmp_path), registry.stall)


def test_on_kubernetes(api_lab, registry, tmp_path):
    with contextlib.closing(Fleet(api_lab, tmp_path)) as fleet:
        try:
            every_phase_outlives_a_kill(Cluster(fleet, registry), registry.stall)
        finally:
            fleet.pods.run(registry.place.close())


def every_phase_outlives_a_kill(place, stall):
    def declare(name, **spec):
        declared = group(name, place.namespace, **{"replicas": 1, **spec})
        assert place.api("POST", "/api/v1/apply", json.dumps(declared)).status == 200
        return Team(place.api, name, place.namespace)

    def hang(name, member):
        stall.seats.add(Team(place.api, name, place.namespace).seat(member))

    names = "running", "suspending", "suspended", "waking", "original"
    running, suspending, suspended, waking, original = map(declare, names)
    deleting = declare("deleting", snapshotPolicy="main-only")
    for team in (running, suspending, suspended, waking, original, deleting):
        team.await_phase("Running")
    for team in (suspended, waking):
        team.change(suspend=True)
        team.await_phase("Suspended")
    steady = running.members, suspended.members

    for name in ("scaling", "suspending", "waking", "deleting"):
        hang(name, "agent-1")
    hang("pending", "main")
    pending, scaling = declare("pending"), declare("scaling")
    suspending.change(suspend=True)
    waking.change(suspend=False)
    deleting.delete()
    until(lambda: stall.reached == stall.seats, 60)

    # More groups hang than there are workers, and yet another gets on.
    place.spoil("failed/main")
    failed, bystander = declare("failed"), declare("bystander")
    bystander.await_phase("Running")
    bystander.change(suspend=True)
    bystander.await_phase("Suspended")
    for team in (pending, scaling, suspending, waking, deleting, failed):
        team.await_phase(team.name.capitalize())
    # Last, as a copy is given up once a call has timed out.
    hang("original", "agent-1")
    copy = declare("copy", forkOf="original")
    until(lambda: stall.reached == stall.seats and original.ready.get("reason") == "Forking")
    failures = failed.members["main"]["failures"]

    place.kill()
    stall.release()
    place.mend()
    place.start()

    for team in (pending, scaling, waking, failed, original, copy):
        team.await_phase("Running", 120)
        until(lambda team=team: len(team.instances) == 2, 60)
        assert place.history(team, "agent-1"), f"{team.name} has no state of its main agent"
    suspending.await_phase("Suspended", 120)
    until(lambda: not deleting.exists, 120)
    assert suspending.members["agent-1"]["snapshot"] in suspending.snapshots("agent-1")
    assert suspending.instances == deleting.instances == suspended.instances == []
    assert deleting.snapshots("main")
    assert not deleting.snapshots("agent-1")
    assert failed.members["main"]["failures"] >= failures > 0
    assert (running.members, suspended.members) == steady
