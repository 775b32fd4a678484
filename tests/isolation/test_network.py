"""`network`, for a Hotseat without root, in namespaces that the test makes."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import harness
import hotseat
from harness.island import NOBODY
from harness.jails import jail_env

IS_ROOT = os.getuid() == 0


@pytest.fixture(scope="module")
def seen():
    sources = [str(Path(package.__file__).parents[1]) for package in (harness, hotseat)]
    env = os.environ | jail_env() | {"PYTHONPATH": os.pathsep.join(sources)}
    env["PATH"] += ":/usr/sbin:/sbin"
    unshare = ["unshare", "--net", "--mount", *([] if IS_ROOT else ["--map-root-user"])]
    with tempfile.TemporaryDirectory(prefix="hotseat-") as folder:
        island = [sys.executable, "-m", "harness.island", folder, *["--as-nobody"] * IS_ROOT]
        done = subprocess.run([*unshare, *island], env=env, cwd="/", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_plain_process_reaches_everything(seen):
    assert set(seen["plain"].values()) == {"connected", "private", True}


def test_without_a_network_nothing_is_reached(seen):
    assert seen["closed"]["remote"] == seen["closed"]["own address"] == "ENETUNREACH"
    assert "name resolution" in seen["closed"]["remote by name"]
    assert seen["closed"]["loopback"] == seen["closed"]["admin API"] == "ECONNREFUSED"


@pytest.mark.parametrize("pool", ["outbound", "outbound-http"])
def test_outbound_reaches_another_machine_by_name_and_nothing_on_this_one(seen, pool):
    assert seen[pool]["remote"] == seen[pool]["remote by name"] == "connected"
    assert seen[pool]["loopback"] == seen[pool]["admin API"] == "ECONNREFUSED"
    assert seen[pool]["own address"] == "EACCES"


def test_the_way_out_does_not_lead_to_the_loopback(seen):
    assert "connected" not in seen["loopback by way of slirp"]


def test_files_are_out_of_reach_without_root_too(seen):
    assert seen["user"] == (NOBODY if IS_ROOT else 0)
    for pool in ("closed", "outbound", "outbound-http"):
        assert seen[pool]["home"] == seen[pool]["state"] == "ENOENT"
