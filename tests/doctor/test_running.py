"""`hotseat doctor` against a real `hotseat up`."""

import resource

import pytest

from harness import function, pool, until
from harness.registry import PASSWORD, Registry


@pytest.fixture(scope="module")
def no_jails(tmp_path_factory):
    """Without bwrap, only one trial instance is started each time."""
    return {"PATH": str(tmp_path_factory.mktemp("bin"))}


@pytest.fixture(scope="module")
def troubled(module_up, no_jails):
    """Each test brings about its own trouble, with a function of its own."""
    return module_up(
        pool(warm={"min": 1}),
        pool("small", warm={"min": 0}, maxInstances=1),
        function("forgetful", idleTimeout="50ms"),
        function("crashing"),
        function("crowded", pool="small"),
        env=no_jails,
    )


def about(report, code, **subject):
    [finding] = [f for f in report.findings if f["code"] == code and subject.items() <= f.items()]
    assert finding["severity"] == "Problem"
    return finding


def await_finding(server, code, **subject):
    wanted = {"code": code, **subject}.items()
    until(lambda: any(wanted <= finding.items() for finding in server.items("findings")))


def test_a_healthy_server_passes_with_its_own_credentials_and_limits(
    doctor, up, no_jails, tmp_path
):
    with Registry(tmp_path, auth=True) as registry:
        (config := tmp_path / "config.json").write_bytes(registry.docker_config)
        arguments = "--registry", registry.url, "--registry-config", str(config)
        server = up(pool(), function(), arguments=arguments, env=no_jails)
        for tenant in "ab" * 10:
            assert server.call(tenant=tenant).status == 200
        until(lambda: sum(each["recent"]["requests"] for each in server.items("activity")) == 20)
        instances = {each["name"] for each in server.instances("Serving")}

        report = doctor(server, under=["/bin/sh", "-c", 'ulimit -n 512; exec "$@"', "-"])
        assert (report.failed, report.findings) == (set(), [])
        for name in ("server", "open-files", "file-modes", "registry-push", "registry-delete"):
            assert report.outcomes[name] == "Passed"
        assert PASSWORD not in report.text
        assert server.token not in report.text
        assert {each["name"] for each in server.instances("Serving")} == instances

    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (600, 600))
    report = doctor(server)
    assert report.failed == {"open-files", "registry-push"}
    assert "the limit is 600" in report.said("open-files")
    assert "cannot be reached" in report.said("registry-push")


def test_a_function_that_has_stopped_reusing_its_instances_is_named_with_why(doctor, troubled):
    for _ in range(7):
        assert troubled.call(function="forgetful").start != "reused"
        until(lambda: not troubled.items("instances", function="forgetful"))
    await_finding(troubled, "ReuseBroken", function="forgetful")
    finding = about(doctor(troubled), "ReuseBroken", function="forgetful")
    assert "idleTimeout: 50ms" in finding["cause"]
    assert "raise idleTimeout" in finding["cure"]


def test_a_pool_that_is_too_small_is_named(doctor, troubled):
    for number in range(7):
        assert troubled.call(function="crowded", tenant=f"tenant-{number}").status == 200
    await_finding(troubled, "PoolUndersized", pool="small", severity="Problem")
    assert "raise maxInstances" in about(doctor(troubled), "PoolUndersized", pool="small")["cure"]


def test_a_crash_loop_is_in_the_table_with_its_cure(troubled):
    for number in range(3):
        answer = troubled.call("/?exit=1", f"tenant-{number}", function="crashing", method="POST")
        assert answer.status == 502
    await_finding(troubled, "CrashLoop", function="crashing")
    lines = troubled.cli("doctor", status=1).stdout.splitlines()
    [row] = [number for number, line in enumerate(lines) if line.startswith("CrashLoop ")]
    assert 'Problem  function "crashing" keeps crashing' in lines[row]
    assert 'cure: read their last output in "hotseat logs crashing"' in lines[row + 2]


def test_the_read_only_token_gets_the_findings_and_runs_no_check(doctor, troubled):
    token = (troubled.state / "read-only-token").read_text().strip()
    report = doctor(troubled, env={"HOTSEAT_TOKEN": token})
    assert report.outcomes == {"server": "Passed", "checks": "Warning"}
    assert "admin token" in report.said("checks")


def test_a_server_that_refuses_the_token_is_the_one_failure(doctor, troubled):
    report = doctor(troubled, env={"HOTSEAT_TOKEN": "mistyped"})
    assert report.outcomes == {"server": "Failed"}
    assert "token is missing or wrong" in report.said("server")
