import contextlib
import socket
import subprocess
import sys

import pytest

from harness import function, pool
from harness.shells import SHELLS, Shell

# Each is the only tenant of its function, and would make the file `ran` if a shell read it as code.
HOSTILE = {
    "plain": "a:b=c $(touch ran) `touch ran`; * {x,y} !! \\ é 'q' \"q\" >ran #",
    "single": "'; touch ran; '",
    "double": '!$(touch ran); touch ran; "',
    "tilde": "~root",
}


@pytest.fixture(scope="module")
def server(module_up):
    functions = map(function, ("greeter", *HOSTILE))
    elsewhere = pool(namespace="team", warm={"min": 0}), function("remote", "team")
    server = module_up(pool(), *functions, *elsewhere)
    seats = [*HOSTILE.items(), ("greeter", "acme"), ("greeter", "a\u202eb")]
    for name, tenant in seats:
        assert server.call(tenant=tenant, function=name).status == 200
    return server


@pytest.fixture(scope="module", params=SHELLS)
def shell(request, server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shell")
    with contextlib.closing(Shell(request.param, server, folder)) as shell:
        shell.name = request.param
        yield shell


def offered(server, *words, seconds="60"):
    return server.cli("__complete", "zsh", seconds, *words).stdout.splitlines()[1:]


def test_tab_completes_commands_kinds_live_names_options_and_files(shell):
    words = shell.enter("descr\tse\tgree\t--tenant=ac\t")
    assert words == ["describe", "seat", "greeter", "--tenant=acme"]
    assert shell.enter("apply --filen\thotseat.y\t") == ["apply", "--filename", "hotseat.yaml"]


def test_a_hostile_tenants_name_stays_text(shell, server):
    cases = [("plain", ""), ("plain", "a:b"), ("single", "'"), ("double", '"')]
    if shell.name == "fish":
        assert shell.enter("logs tilde -t \t") == ["logs", "tilde", "-t"]
    else:
        cases += [("tilde", "")]
    if shell.name == "bash":  # The one in which Hotseat does the quoting.
        cases += [("plain", "'"), ("plain", '"'), ("plain", "a:b=c\\ "), ("double", "")]
    for name, begun in cases:
        assert shell.enter(f"logs {name} -t {begun}\t") == ["logs", name, "-t", HOSTILE[name]]
    assert not (server.folder / "ran").exists()


def test_a_name_that_a_terminal_would_obey_is_not_offered(server):
    assert offered(server, "wake", "greeter", "-t", "") == ["acme"]


def test_names_follow_the_kind_and_the_namespace(server):
    assert offered(server, "get", "pools", "") == ["python", "python.team"]
    assert offered(server, "snapshot", "list", "-nteam", "") == ["remote"]


def test_a_server_that_does_not_answer_is_given_up(server):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        env = {"HOTSEAT_API": f"127.0.0.1:{silent.getsockname()[1]}", "HOTSEAT_TOKEN": "any"}
        done = server.cli("__complete", "zsh", "0.1", "logs", "", env=env)
    assert (done.stdout, done.stderr) == ("words\n", "")


def test_completing_a_commands_name_loads_no_command():
    program = "from hotseat.cli.main import main; import sys; main(); print(*sys.modules)"
    command = [sys.executable, "-c", program, "__complete", "fish", "1", "do"]
    *answer, modules = subprocess.check_output(command, text=True).splitlines()
    assert answer == ["words", "down", "doctor"]
    assert not {"hotseat.model.resources", "asyncio", "yaml"} & set(modules.split())
