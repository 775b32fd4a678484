"""`hotseat doctor` with no server, on a machine that really has each trouble."""

import os
import shutil

import pytest

from harness import pool
from harness.jails import delegated_cgroups, jail_env
from harness.memory import BUILD_SECONDS, criu
from harness.registry import PASSWORD, Registry, docker_config

JAILS = ("bubblewrap", "slirp4netns", "criu", "cgroups")
NEEDS_ALL = pool(isolation="bubblewrap", memorySnapshots=True, resources={"cpu": "1"})


@pytest.fixture
def programs(tmp_path):
    """The whole PATH, and at first empty."""
    (tmp_path / "bin").mkdir()
    return tmp_path / "bin"


@pytest.fixture
def bare(up, programs, tmp_path):
    return up(start=False, env={"PATH": str(programs), "HOTSEAT_CGROUP": str(tmp_path / "none")})


def real(name):
    return shutil.which(name, path=jail_env()["PATH"])


def install(programs, name, script):
    (programs / name).write_text(f"#!/bin/sh\n{script}\n")
    (programs / name).chmod(0o755)


def test_what_is_missing_fails_only_once_a_pool_needs_it(doctor, bare):
    report = doctor(bare)
    assert not report.failed
    assert {report.outcomes[name] for name in JAILS} == {"Unused"}
    assert not os.listdir(bare.folder)

    bare.declare(pool("box", runtime="sandbox"), pool("plain", resources={"cpu": "1"}))
    report = doctor(bare)
    assert report.failed == {"bubblewrap"}
    assert "needed by pool box\n" in report.said("bubblewrap")
    assert "install the package bubblewrap" in report.checks["bubblewrap"]["cure"]


@pytest.mark.timeout(BUILD_SECONDS)
def test_a_machine_with_everything_passes_and_is_left_as_it_was(doctor, up, tmp_path):
    with delegated_cgroups() as cgroups:
        env = {"HOTSEAT_CRIU": criu(), "TMPDIR": str(tmp_path)}
        env["HOTSEAT_CGROUP"] = os.pathsep.join(map(str, cgroups.values()))
        report = doctor(project := up(NEEDS_ALL, start=False, env=jail_env() | env))
        assert {report.outcomes[name] for name in JAILS} == {"Passed"}, report.text
        assert not [path for folder in cgroups.values() for path in folder.glob("hotseat-*")]
    assert not os.listdir(tmp_path)
    assert os.listdir(project.folder) == ["hotseat.yaml"]


def test_programs_that_are_there_and_do_not_work_are_quoted(doctor, bare, programs):
    bare.declare(NEEDS_ALL)
    (programs / "bwrap").symlink_to(real("bwrap"))
    install(programs, "slirp4netns", "echo no tun device >&2; exit 1")
    install(programs, "criu", "exit 1")
    report = doctor(bare)
    assert report.failed == {"slirp4netns", "criu", "cgroups"}
    assert "no tun device" in report.said("slirp4netns")
    assert "a trial process cannot be saved and restored" in report.said("criu")
    assert "Delegate=yes" in report.said("cgroups")


def test_a_user_who_may_not_make_namespaces_is_told(doctor, bare, programs):
    bare.declare(pool(runtime="sandbox"))
    (programs / "bwrap").symlink_to(real("bwrap"))
    forbidding = [real("bwrap"), "--dev-bind", "/", "/", "--unshare-user", "--disable-userns"]
    report = doctor(bare, under=forbidding)
    assert report.failed == {"bubblewrap"}
    assert "\nbwrap: " in report.checks["bubblewrap"]["summary"]
    assert "user namespaces" in report.checks["bubblewrap"]["cure"]


def test_a_read_only_folder_on_a_small_disk_fails(doctor, bare):
    bare.state.mkdir()
    mounts = ["--size", 1 << 20, "--perms", "0700", "--tmpfs", bare.state]
    under = [real("bwrap"), "--dev-bind", "/", "/", *mounts, "--remount-ro", bare.state]
    report = doctor(bare, under=under)
    assert report.failed == {"state-folder", "disk-space"}
    assert "Read-only file system" in report.said("state-folder")
    assert "only 1 MiB" in report.said("disk-space")


def test_secrets_that_others_can_read_fail_until_the_cure_is_run(doctor, bare):
    bare.write(".hotseat/token", "do-not-show").chmod(0o644)
    bare.write(".hotseat/signing-key.pem", "do-not-show").chmod(0o640)
    bare.state.chmod(0o755)
    report = doctor(bare)
    assert report.failed == {"file-modes"}
    assert "signing-key.pem (0640), token (0644)" in report.said("file-modes")
    assert "do-not-show" not in report.text

    assert os.system(report.checks["file-modes"]["cure"].splitlines()[0].removeprefix("run:")) == 0
    assert doctor(bare).outcomes["file-modes"] == "Warning"


def test_only_an_open_file_limit_that_cannot_be_raised_fails(doctor, bare):
    def limited(flags):
        return doctor(bare, under=["/bin/sh", "-c", f'ulimit {flags} 512; exec "$@"', "-"])

    assert not limited("-Sn").failed
    assert "the limit is 512" in (report := limited("-n")).said("open-files")
    assert report.failed == {"open-files"}


def test_the_table_has_each_cure_and_an_invalid_manifest_stops_no_other_check(bare):
    bare.declare(pool(warmth=1))
    bare.write("file", "")
    lines = bare.cli("doctor", "--state-dir", "file/state", status=1).stdout.splitlines()
    assert lines[0].split() == ["CHECK", "RESULT", "DETAIL"]
    assert lines[1].split()[:2] == ["manifests", "Failed"]
    assert 'unknown field "warmth"' in lines[1]
    assert lines[3].split()[:2] == ["state-folder", "Failed"]
    assert lines[4].strip() == "cure: choose another --state-dir"
    assert lines[-1] == "Failures: 2. Warnings: 0."


def stored_tags(registry):
    return [path.name for path in registry.folder.glob("data/**/_manifests/tags/*")]


def test_a_registry_is_left_without_a_tag_and_a_wrong_password_is_not_shown(doctor, bare, tmp_path):
    with Registry(tmp_path, auth=True) as registry:
        arguments = "--registry", registry.url, "--registry-config", tmp_path / "config.json"
        (tmp_path / "config.json").write_bytes(registry.docker_config)
        report = doctor(bare, *arguments)
        assert report.outcomes["registry-push"] == report.outcomes["registry-delete"] == "Passed"
        assert not stored_tags(registry)
        assert "/doctor_trial/" in registry.log
        assert "marker" not in registry.log
        assert PASSWORD not in report.text

        (tmp_path / "config.json").write_bytes(docker_config(registry.host, password="mistyped"))
        report = doctor(bare, *arguments)
        assert report.failed == {"registry-push"}
        assert "check its credentials" in report.checks["registry-push"]["cure"]
        assert "mistyped" not in report.text


def test_a_registry_that_deletes_nothing_fails_and_keeps_one_tag_at_most(doctor, bare, tmp_path):
    with Registry(tmp_path, delete=False) as registry:
        for _ in range(2):
            report = doctor(bare, "--registry", registry.url)
            assert report.failed == {"registry-delete"}
        assert "REGISTRY_STORAGE_DELETE_ENABLED" in report.said("registry-delete")
        assert stored_tags(registry) == ["kept"]
