import os
import signal
import sys
import venv

import psutil
import pytest

from harness import APPS, alive, function, pool, until

CONSOLE = {"path": str(APPS / "console")}


@pytest.fixture(scope="module")
def server(module_up):
    project = module_up(start=False)
    venv.create(project.folder / "env", symlinks=True)
    packages = f"env/lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages"
    project.write(f"{packages}/only_here.py", "import os\nPID = os.getpid()\n")
    project.write("lib/stamp.py", "import os\nPID = os.getpid()\nSEEN = os.environ['SETTING']\n")
    project.write("lib/faulty.py", "raise ValueError('a faulty module')\n")
    env = {"PYTHONPATH": str(project.folder / "lib"), "SETTING": "pool"}
    project.declare(
        pool(preload=["stamp", "random", "numpy.random"], env=env),
        function(code=CONSOLE),
        pool("own", python="env/bin/python", preload=["only_here"]),
        function("own", pool="own", code=CONSOLE),
        function("own-probe", pool="own"),
        pool("folder", python="./env", warm={"min": 0}),
        function("folder", pool="folder", code=CONSOLE),
        pool("fragile"),
        function("fragile", pool="fragile"),
    )
    return project.start()


def test_preload_is_imported_once_by_the_parent_with_the_pools_env(evaluate):
    facts = "[sys.modules['stamp'].PID, sys.modules['stamp'].SEEN, os.getppid()]"
    first, second = evaluate(facts, "a"), evaluate(facts, "b")
    assert first == second == [first[2], "pool", first[2]]


@pytest.mark.parametrize("module", ["random", "numpy.random"])
def test_forks_draw_different_numbers(evaluate, module):
    drawn = {evaluate(f"sys.modules['{module}'].random()", tenant) for tenant in "abc"}
    assert len(drawn) == 3


@pytest.mark.parametrize("name", ["own", "folder"])
def test_a_virtual_environment_needs_only_the_apps_packages(server, evaluate, name):
    env = server.folder / "env"

    assert evaluate("sys.prefix", function=name) == str(env)
    assert evaluate("load('only_here').__file__", function=name).startswith(str(env))
    assert evaluate("load('shutil').which('python')", function=name) == str(env / "bin/python")


def test_a_virtual_environment_does_not_see_hotseats_other_packages(evaluate):
    names = ["fastapi", "yaml", "msgspec", "aiohttp", "gate", "wsgi"]
    found = f"[n for n in {names} if load('importlib.util').util.find_spec(n)]"
    assert evaluate(found, function="own") == []


def test_an_asgi_app_runs_in_a_virtual_environment_too(server):
    assert server.call(tenant="acme", function="own-probe").json["tenant"] == "acme"


def test_a_pool_that_cannot_start_its_interpreter_says_why(server):
    env = {"PYTHONPATH": str(server.folder / "lib")}
    cases = {
        "nowhere": ({"python": "/no/such/python"}, "correct the pool's spec.python"),
        "absent": ({"preload": ["absent"]}, "No module named 'absent'"),
        "faulty": ({"preload": ["faulty"], "env": env}, "ValueError: a faulty module"),
    }
    pools = [pool(name, warm={"min": 1}, **spec) for name, (spec, _) in cases.items()]
    server.apply(*pools, wait=False)

    for name, (_, cause) in cases.items():
        until(lambda name=name: server.ready("pools", name)["reason"] == "StartFailed")
        assert cause in server.ready("pools", name)["message"]
        assert "hotseat/runtime" not in server.ready("pools", name)["message"]
        server.api("DELETE", f"/api/v1/pools/default/{name}")


def test_instances_outlive_a_killed_fork_parent_and_the_pool_refills(server):
    def call(tenant, path="/"):
        return server.call(path, tenant, function="fragile")

    pid = call("early").json["pid"]
    until(lambda: sum(i["pool"] == "fragile" for i in server.instances("Warm")) == 2)
    parent = psutil.Process(pid).ppid()
    os.kill(parent, signal.SIGKILL)
    until(lambda: not alive(parent))

    assert [call(f"later-{number}").status for number in range(4)] == [200] * 4
    assert call("early").json["pid"] == pid

    assert call("early", "/?exit=1").status == 502
    until(lambda: pid not in [instance["pid"] for instance in server.items("instances")])
    assert call("early").json["pid"] != pid
