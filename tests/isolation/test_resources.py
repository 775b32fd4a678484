"""`resources`, with a cgroup that the test delegates and without one."""

import os

import pytest

from harness import until
from harness.jails import delegated_cgroups, inmates, inside, instance_of, jail_env
from hotseat.backends.local.jail.cgroups import Cgroups
from hotseat.wire.control import InstanceFolder

RESOURCES = {"cpu": "500m", "memory": "100Mi"}
HOG = "[sys.executable, '-c', 'kept = b\"x\" * 200_000_000; import time; time.sleep(600)']"


def enforcement(server, name):
    until(lambda: server.ready("pools", name)["status"] == "True")
    conditions = server.api("GET", f"/api/v1/pools/default/{name}").json["status"]["conditions"]
    return next((c for c in conditions if c["type"] == "LimitsEnforced"), None)


@pytest.fixture
def delegated():
    with delegated_cgroups() as folders:
        yield folders


def test_a_delegated_cgroup_holds_a_jail_to_its_resources(delegated, up):
    env = jail_env() | {"HOTSEAT_CGROUP": os.pathsep.join(map(str, delegated.values()))}
    server = up(*inmates("python", name="held", resources=RESOURCES), env=env)
    assert enforcement(server, "held")["status"] == "True"
    assert inside(server, "held", f"result = subprocess.call({HOG})") == -9

    cgroup = delegated["cpu"] / f"hotseat-{instance_of(server, 'held')['name']}.default"
    assert (cgroup / "cpu.cfs_quota_us").read_text() == "50000\n"
    inside(server, "held", "subprocess.Popen([sys.executable, '-c', 'while True: pass'])")
    until(lambda: "nr_throttled 0\n" not in (cgroup / "cpu.stat").read_text())

    assert server.stop() == 0
    assert not [path for folder in delegated.values() for path in folder.glob("hotseat-*")]


def test_without_a_cgroup_memory_is_watched_and_the_status_says_what_is_lacking(up, tmp_path):
    server = up(
        *inmates("python", name="watched", resources=RESOURCES),
        *inmates("python", name="unlimited"),
        *inmates("python", "none", name="plain", resources=RESOURCES),
        env=jail_env() | {"HOTSEAT_CGROUP": str(tmp_path)},
    )
    condition = enforcement(server, "watched")
    assert (condition["status"], condition["reason"]) == ("False", "NoCgroup")
    assert "cpu is not enforced and memory is only checked once a second" in condition["message"]
    assert enforcement(server, "unlimited") is None
    assert enforcement(server, "plain")["reason"] == "NoIsolation"

    inside(server, "watched", f"subprocess.Popen({HOG})")
    until(lambda: "more than resources.memory" in server.cli("logs", "watched").stdout)
    until(lambda: not server.instances("Serving", function="watched"))


def test_a_cgroup_of_version_2_is_given_its_own_kind_of_settings(tmp_path):
    """A folder stands in for it: a controller is in one version at a time."""
    (tmp_path / "cgroup.subtree_control").write_text("cpu memory pids\n")
    (tmp_path / "cgroup.procs").touch()
    os.makedirs((folder := InstanceFolder(tmp_path / "one")).jail)
    limits = {"cpu_cores": 1.5, "memory_bytes": 1 << 30, "cgroups": [str(tmp_path)]}
    Cgroups(limits, folder).confine(123)
    assert {file.name: file.read_text() for file in (tmp_path / "hotseat-one").iterdir()} == {
        "cpu.max": "150000 100000",
        "memory.max": "1073741824",
        "pids.max": "4096",
        "cgroup.procs": "123",
    }
