"""A Python app with `state: memory`, under `hotseat up`."""

import io
import json
import tarfile

import pytest

from harness import pool, until
from harness.memory import evaluating, mindful, value_of
from harness.registry import Registry
from harness.registry_relay import Reply, relay
from harness.sleepers import Faults, Seat

POOL = pool(isolation="bubblewrap", memorySnapshots=True)
FILL = "x = 42; open('file', 'w').write('kept')"
STATE = "globals().get('x'), open('file').read()"
SYSTEM_V = "import ctypes; c = ctypes.CDLL(None); c.shmat(c.shmget(0, 4096, 0o600), None, 0)"
REFUSED = Reply(507, {"Retry-After": "0"})


class Mind(Seat):
    def do(self, first):
        value_of(self.call(evaluating("None", first)))

    def ask(self, code=STATE):
        answer = self.call(evaluating(code))
        return value_of(answer), answer.headers["X-Hotseat-Memory"]

    def snapshots(self):
        return self.command("GET", "snapshots").json["items"]

    def why(self, reason):
        return until(lambda: self.messages(reason))[-1]


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    faults = Faults()
    with Registry(tmp_path_factory.mktemp("registry")) as real, relay(real.port, faults) as relayed:
        relayed.handle_error = lambda *_: None
        real.faults, real.relayed = faults, relayed
        yield real


@pytest.fixture(scope="module")
def server(module_up, registry, criu_env):
    functions = [mindful(), mindful("changing"), mindful("small", snapshots={"maxSize": "1Mi"})]
    return module_up(
        POOL,
        *functions,
        mindful("plain", state="workspace"),
        arguments=["--registry", f"http://{registry.relayed.host}/hotseat"],
        env=criu_env | {"DOCKER_CONFIG": str(registry.folder)},
    )


@pytest.fixture
def filled(server, registry, request):
    def fill(function="app", more=""):
        seat = Mind(server, request.node.name, function)
        seat.do(f"{FILL}\n{more}")
        return seat

    yield fill
    registry.faults.clear()


def manifest_of(seat, registry):
    puts = [c for c in registry.relayed.calls if c.method == "PUT" and seat.digest in c.target]
    return json.loads([call for call in puts if "/manifests/" in call.target][-1].body)


def test_one_artifact_holds_files_memory_and_what_that_was_saved_on(filled, registry):
    seat = filled()
    assert seat.ask() == ((42, "kept"), None)

    seat.hibernate()

    manifest = manifest_of(seat, registry)
    assert {layer["mediaType"].split(".")[2] for layer in manifest["layers"]} == {
        "workspace",
        "memory",
    }
    notes = {name.rpartition("note.memory.")[2] for name in manifest["annotations"]}
    assert {"cpu", "kernel", "interpreter", "image", "code"} <= notes
    assert len(seat.snapshots()) == 1
    assert seat.ask() == ((42, "kept"), "restored")
    assert seat.ask("os.path.exists('shut-down')") == (False, None)
    status = seat.ask("open('/proc/self/status').read()")[0]
    assert f"CapPrm:\t{0:016}" in status
    assert not seat.messages("MemoryLost")
    seat.do("print('heard', x)")
    until(lambda: "heard 42" in seat.server.cli("logs", "app", "--tenant", seat.tenant).stdout)


def test_an_older_snapshot_brings_back_its_memory_and_an_export_only_files(filled):
    seat = filled()
    seat.hibernate()
    older = seat.snapshots()[0]["tag"]
    seat.do("x = 43")

    assert seat.command("POST", "snapshots/restore", tag=older).status == 200

    assert seat.ask() == ((42, "kept"), "restored")
    exported = seat.command("GET", "snapshots/export").body
    with tarfile.open(fileobj=io.BytesIO(exported)) as archive:
        assert archive.getnames() == ["file"]
    copy = Mind(seat.server, "imported")
    copy.server.write("export.tar", "").write_bytes(exported)
    copy.server.cli("snapshot", "import", "app", "export.tar", "--tenant", copy.tenant)
    assert copy.ask() == ((None, "kept"), "lost")
    assert "only files" in copy.why("MemoryLost")


def test_a_changed_function_wakes_with_its_files_and_says_so(filled, server):
    seat = filled("changing")
    seat.hibernate()
    server.write("new.json", json.dumps(mindful("changing", env={"NEW": "yes"})))
    server.cli("apply", "-f", "new.json", "--wait")

    assert seat.ask() == ((None, "kept"), "lost")
    assert "the function's revision was" in seat.why("MemoryLost")


@pytest.mark.parametrize(
    ("function", "more", "cause"),
    [
        ("app", SYSTEM_V, "CRIU failed"),
        ("small", "", "more than snapshots.maxSize"),
    ],
    ids=["dump", "size"],
)
def test_memory_that_cannot_be_saved_costs_no_file(filled, function, more, cause):
    seat = filled(function, more)

    seat.hibernate()

    assert cause in seat.why("MemoryNotSaved")
    assert seat.ask() == ((None, "kept"), "lost")
    assert cause in seat.why("MemoryLost")
    # A runtime that was not dumped stops as any other does.
    assert seat.ask("os.path.exists('shut-down')")[0] == (function == "app")


def test_a_store_without_room_for_the_memory_still_gets_the_files(filled, registry):
    seat = filled()
    registry.faults[seat] = lambda call: REFUSED if len(call.body) > 100_000 else None

    seat.hibernate()

    assert seat.why("MemoryNotSaved")
    assert seat.ask() == ((None, "kept"), "lost")


def test_a_damaged_memory_layer_costs_no_file(filled, registry):
    seat = filled()
    seat.hibernate()
    last = manifest_of(seat, registry)["layers"][-1]
    damaged = Reply(200, body=bytes(last["size"]))
    registry.faults[seat] = lambda call: damaged if last["digest"] in call.target else None

    assert seat.ask() == ((None, "kept"), "lost")
    assert seat.why("MemoryLost")


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ("held = open('../memory/unsaved', 'w')", "CRIU failed"),
        (
            "from hotseat.runtime.resuming import ON_RESUME; ON_RESUME.append(lambda _: 1 / 0)",
            "resuming raised ZeroDivisionError",
        ),
    ],
    ids=["restore", "resume"],
)
def test_after_a_failed_restore_the_same_instance_starts_afresh(filled, more, cause):
    seat = filled(more=more)
    seat.hibernate()

    assert seat.ask() == ((None, "kept"), "lost")

    assert cause in seat.why("MemoryLost")
    seat.do("x = 7")
    seat.hibernate()
    assert seat.ask() == ((7, "kept"), "restored")


def test_memory_that_the_store_has_not_got_passes_straight_to_the_next_instance(filled, registry):
    seat = filled()

    def down_once_stopped(call):
        return REFUSED if seat.messages("Hibernating") else None

    registry.faults[seat] = down_once_stopped
    assert seat.try_to_hibernate().status != 200

    assert seat.ask() == ((42, "kept"), "restored")


def test_a_crash_does_not_bring_back_memory_that_is_older_than_the_files(filled):
    seat = filled()
    seat.hibernate()
    seat.do("open('file', 'w').write('newer')")

    seat.call(evaluating("os._exit(1)"), "POST")
    until(lambda: seat.messages("InstanceLost"))

    assert seat.ask() == ((None, "newer"), "lost")


def test_a_function_that_keeps_only_files_stops_as_on_any_pool(filled):
    seat = filled("plain")

    seat.hibernate()

    assert seat.ask(f"{STATE}, os.path.exists('shut-down')") == ((None, "kept", True), None)


def test_what_memory_needs_and_lacks_is_named(up, criu_env):
    server = up(
        pool("broken", isolation="bubblewrap", memorySnapshots=True),
        pool("open", memorySnapshots=True),
        pool(),
        env=criu_env | {"HOTSEAT_CRIU": "/bin/false"},
    )
    server.apply_now(mindful(code={"inline": "app = None"}))

    def says(plural, name, text):
        until(lambda: text in server.ready(plural, name)["message"])

    says("pools", "broken", "a trial process cannot be saved and restored")
    says("pools", "open", "isolation: bubblewrap")
    says("functions", "app", "needs memorySnapshots: true")
    assert server.call(tenant="acme").error == "start-failed"
