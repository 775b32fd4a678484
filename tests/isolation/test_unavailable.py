"""Isolation that was asked for is had, or is an error."""

import shutil

import pytest

from harness import until
from harness.jails import inmates, inside, jail_env


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    return tmp_path_factory.mktemp("bin")


@pytest.fixture(scope="module")
def server(module_up, programs):
    return module_up(env={"PATH": str(programs)}, files={"hotseat.yaml": ""})


def failure(server, name):
    """The pool's message, and a caller's."""
    until(lambda: server.ready("pools", name)["reason"] == "StartFailed")
    answer = server.call(tenant="newcomer", function=name)
    assert (answer.status, answer.error) == (502, "start-failed")
    return server.ready("pools", name)["message"], answer.json["detail"]


def install(programs, script=None):
    """As bwrap: nothing, or this."""
    (programs / "bwrap").unlink(missing_ok=True)
    if script:
        (programs / "bwrap").write_text(f"#!/bin/sh\n{script}\n")
        (programs / "bwrap").chmod(0o755)


def test_a_pool_waits_for_bubblewrap_to_be_installed_and_says_so(server, programs):
    install(programs)
    server.apply(*inmates("python", name="missing"), wait=False)
    status, told = failure(server, "missing")
    assert "install the package bubblewrap" in status
    assert "bubblewrap is not installed" in told

    install(programs, f'exec {shutil.which("bwrap", path=jail_env()["PATH"])} "$@"')
    until(lambda: server.ready("functions", "missing")["status"] == "True", 60)
    assert inside(server, "missing", "result = os.getcwd()") == "/hotseat/workspace"


def test_a_bubblewrap_that_may_not_make_namespaces_is_quoted(server, programs):
    install(programs, '[ "$1" = --help ] || { echo "bwrap: No permissions" >&2; exit 1; }')
    server.apply(*inmates("python", name="forbidden"), wait=False)
    status, told = failure(server, "forbidden")
    assert "bwrap: No permissions\nallow this user to make user namespaces" in status
    assert "bubblewrap cannot isolate it" in told
    assert "No permissions" not in told


def test_an_outbound_network_needs_its_program(server, programs):
    install(programs, "exit 0")
    server.apply(*inmates("python", name="outbound", network="outbound"), wait=False)
    status, told = failure(server, "outbound")
    assert "there is no slirp4netns on PATH" in status
    assert "network: outbound is not available" in told


def test_a_pool_that_is_given_isolation_does_not_fall_back_to_none(server, programs):
    install(programs)
    server.apply(*inmates("python", "none", name="tightened"))
    assert inside(server, "tightened", "result = 1") == 1
    server.apply(*inmates("python", name="tightened"), wait=False)
    assert "bubblewrap is not installed" in failure(server, "tightened")[1]
