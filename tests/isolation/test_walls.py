"""What a tenant cannot reach. Each probe also runs without isolation, where it succeeds."""

import os
import socket
import subprocess
import sys
import uuid

import pytest

from harness.jails import (
    SERVER,
    connecting,
    inmates,
    inside,
    instance_of,
    jail_env,
    reading,
    writing,
)
from harness.skipper import SERVER as SKIPPER_SERVER, key_pair

RUNTIMES = ("python", "exec", "http")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    (home / "secret").write_text("private")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home / "venv"], check=True)
    [packages] = (home / "venv").glob("lib/*/site-packages")
    (packages / "installed.py").write_text("WHERE = 'in the venv'")
    return home


@pytest.fixture(scope="module")
def server(module_up, home):
    pairs = [inmates(r, isolation) for r in RUNTIMES for isolation in ("none", "bubblewrap")]
    pairs += [inmates("python", name="venv", python=str(home / "venv"))]
    pairs += [inmates("http", name="at-home", workingDir=str(home))]
    env = jail_env() | {"HOME": str(home), "UNRELATED": "of up"}
    return module_up(*(each for pair in pairs for each in pair), env=env, files=SERVER)


@pytest.fixture(params=RUNTIMES)
def runtime(request):
    return request.param


@pytest.fixture
def both(server, runtime):
    """What a probe gives in a plain process, and in a jail."""
    return lambda probe: tuple(
        inside(server, f"{runtime}-{isolation}", probe) for isolation in ("none", "bubblewrap")
    )


@pytest.fixture(scope="module")
def neighbour(server):
    assert inside(server, "python-bubblewrap", writing("own"), "globex") == 1
    return instance_of(server, "python-bubblewrap", "globex")


def test_a_tenant_has_its_workspace_and_code_at_fixed_paths(server, runtime):
    probe = """
os.chdir(os.environ["HOTSEAT_WORKSPACE"])
open("note", "w").write("mine")
names = "HOTSEAT_WORKSPACE", "HOTSEAT_CODE", "PORT", "UNRELATED", "HOTSEAT_JAIL"
result = [*map(os.environ.get, names), sorted(os.listdir("/hotseat")), os.path.isfile("main.py")]
"""
    name = f"{runtime}-bubblewrap"
    paths = ["/hotseat/workspace", "/hotseat/code"]
    assert inside(server, name, probe) == [*paths, "28080", None, None, ["code", "workspace"], True]
    folder = server.state / "instances" / f"{instance_of(server, name)['name']}.default"
    assert (folder / "workspace/note").read_text() == "mine"


def test_the_home_folder_is_out_of_reach(both, home):
    assert both(reading(home / "secret")) == ("private", "ENOENT")


def test_the_state_folder_is_out_of_reach_even_inside_the_working_folder(both, server):
    assert both(reading(server.state / "token")) == (server.token + "\n", "ENOENT")


def test_an_http_pools_working_folder_can_be_read_and_not_written(server):
    assert inside(server, "http-bubblewrap", reading(server.folder / "hotseat.yaml")) != "ENOENT"
    assert inside(server, "http-none", writing(server.folder / "new")) == 1
    assert inside(server, "http-bubblewrap", writing(server.folder / "new")) == "EROFS"


def test_the_system_is_read_only(both):
    plain, jailed = both("result = [os.statvfs(p).f_flag & os.ST_RDONLY for p in ('/', '/usr')]")
    assert (plain, jailed) == ([0, 0], [1, 1])


def test_another_tenants_files_are_out_of_reach(both, server, neighbour):
    file = server.state / "instances" / f"{neighbour['name']}.default/workspace/own"
    assert both(reading(file)) == ("x", "ENOENT")


def test_another_tenants_processes_are_out_of_reach(both, server, neighbour):
    mark = uuid.uuid4().hex
    start = f"subprocess.Popen(['sh', '-c', 'sleep 600; true', {mark!r}])"
    inside(server, "python-bubblewrap", start, "globex")
    probe = f"""
result = False
for pid in filter(str.isdecimal, os.listdir("/proc")):
    try:
        result |= {mark!r}.encode() in open(f"/proc/{{pid}}/cmdline", "rb").read()
    except OSError:
        pass
"""
    assert both(probe) == (True, False)


def test_other_ports_and_the_admin_api_are_out_of_reach(both, server, neighbour):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for port in (listener.getsockname()[1], server.api_port, server.port):
            assert both(connecting(port)) == ("connected", "ECONNREFUSED")
    opening = "sys.s = socket.create_server(('127.0.0.1', 0)); result = sys.s.getsockname()[1]"
    for isolation, expected in (("none", "connected"), ("bubblewrap", "ECONNREFUSED")):
        port = inside(server, f"python-{isolation}", opening, "globex")
        assert inside(server, f"python-{isolation}", connecting(port)) == expected


def test_an_abstract_socket_of_the_machine_is_out_of_reach(both):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address := f"\0{uuid.uuid4()}")
        listener.listen()
        probe = f"socket.socket(socket.AF_UNIX).connect({address!r}); result = 'connected'"
        assert both(probe) == ("connected", "ECONNREFUSED")


def test_a_tenant_has_no_capability_and_no_file_of_the_state_folder_open(server, runtime):
    probe = """
status = dict(line.split(":\\t") for line in open("/proc/self/status").read().splitlines())
result = [int(status[name], 16) for name in ("CapEff", "CapBnd", "NoNewPrivs")]
result += [os.readlink(f"/proc/self/fd/{n}")[:4] for n in (1, 2)]
"""
    assert inside(server, f"{runtime}-bubblewrap", probe) == [0, 0, 1, "pipe", "pipe"]


def test_a_tenant_cannot_swap_its_workspace_or_write_beside_it(both):
    beside = "os.environ['HOTSEAT_WORKSPACE'] + '/../marker'"
    assert both(f"result = open({beside}, 'w').write('x')") == (1, "EROFS")
    moving = "w = os.environ['HOTSEAT_WORKSPACE']; os.rename(w, w + '2'); os.rename(w + '2', w)"
    assert both(moving) == (None, "EROFS")


def test_a_virtual_environment_under_the_home_shows_without_the_rest(server, home):
    assert inside(server, "venv", "from installed import WHERE as result") == "in the venv"
    assert inside(server, "venv", f"result = os.listdir({os.fspath(home)!r})") == ["venv"]


def test_a_working_folder_that_is_the_home_is_refused(server):
    answer = server.call(tenant="acme", function="at-home")
    assert (answer.status, answer.error) == (502, "start-failed")
    assert "the whole home folder" in server.ready("pools", "at-home")["message"]


def test_the_secrets_that_up_was_given_read_as_empty_in_a_working_folder(up):
    private, public = key_pair()
    secrets = {"key.pem": private, ".env": "KEY=private", "docker/config.json": "{}"}
    verifying, served = inmates("python", name="verifying")
    verifying["spec"] |= {
        "runtime": "skipper",
        "command": [sys.executable, "skipper.py"],
        "env": {"HOST": "127.0.0.1", "PUBLIC_KEY_FILE": ".hotseat/skipper-public-key.pem"},
    }
    server = up(
        *(*inmates("http", "none"), *inmates("http"), verifying, served),
        arguments=["--skipper-key", "key.pem"],
        env=jail_env() | {"DOCKER_CONFIG": "docker"},
        files=SERVER | secrets | {"skipper.py": SKIPPER_SERVER.read_text()},
    )
    for name, text in secrets.items():
        assert inside(server, "http-none", reading(name)) == text
        assert inside(server, "http-bubblewrap", reading(name)) == ""
    assert (server.state / "skipper-public-key.pem").read_text() == public
    answer = server.call(tenant="acme", function="verifying", method="POST")
    assert answer.json["claims"]["sub"] == "acme"
