import http.server
import inspect
import os
import subprocess
import sys
import threading
import zipfile
from pathlib import Path

import pytest

import hotseat
from harness.jails import jail_env
from harness.waiting import alive, until
from hotseat.backends.local.state_folder import StateFolder
from hotseat.client import errors
from hotseat.model.problems import ErrorCode

ROOT = Path(__file__).parents[2]
UNISOLATED = {"isolation": "none", "network": "outbound", "warm": {"min": 1}}
WHEEL = {
    "greeter.py": "def main():\n    print('hello')\n",
    "greeter-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: greeter\nVersion: 1\n",
    "greeter-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "greeter-1.dist-info/entry_points.txt": "[console_scripts]\ngreet = greeter:main\n",
    "greeter-1.dist-info/RECORD": "",
}


@pytest.mark.parametrize("pool", [{}, UNISOLATED], ids=["bubblewrap", "none"])
def test_what_pip_installs_stays_with_one_tenant_and_outlives_the_server(
    pool, tmp_path, monkeypatch
):
    monkeypatch.setenv("PATH", jail_env()["PATH"])
    wheel = tmp_path / "greeter-1-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, text in WHEEL.items():
            archive.writestr(name, text)
    pool = pool | {"preload": ["numpy.random"]}

    with hotseat.local(state_dir=tmp_path / "state", pool=pool) as client:
        box, other = client.sandbox("a"), client.sandbox("b")
        assert box.python("import sys; 'numpy.random' in sys.modules").value
        box.files.upload(wheel, wheel.name)
        installed = box.run(f"pip install --no-index --disable-pip-version-check {wheel.name}")
        assert installed.exit_code == 0, installed
        assert box.python("import greeter; greeter.main()").stdout == "hello\n"
        assert other.python("import greeter").error.type == "ModuleNotFoundError"
        draw = "import numpy; numpy.random.random()"
        assert box.python(draw).value != other.python(draw).value
    with hotseat.local(state_dir=tmp_path / "state", pool=pool) as client:
        box = client.sandbox("a")
        assert box.run("greet && python -c 'import greeter, click'").stdout == "hello\n"
        assert box.last_start == "woken"


def test_without_isolation_a_url_still_reaches_no_server_but_the_tenants(tmp_path):
    with (
        http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as stranger,
        hotseat.local(state_dir=tmp_path, pool=UNISOLATED) as client,
    ):
        threading.Thread(target=stranger.serve_forever, daemon=True).start()
        answer = client.call("sandbox", f"/ports/{stranger.server_port}/", tenant="a")
        stranger.shutdown()

        assert (answer.status, answer.json()["code"]) == (502, "port-closed")
        with pytest.raises(hotseat.HotseatError, match="another Hotseat is using"):
            hotseat.local(state_dir=tmp_path).__enter__()
    with pytest.raises(hotseat.HotseatError, match="no Hotseat is running"):
        client.list("pools")


def test_the_server_stops_when_its_script_is_killed(tmp_path):
    script = "import hotseat\nwith hotseat.local(sandbox=False):\n print(flush=True)\n input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, **pipes) as process:
        process.stdout.readline()
        server = StateFolder(tmp_path / ".hotseat").running().pid
        process.kill()

    until(lambda: not alive(server))


def test_the_sandboxs_server_refuses_a_request_that_no_router_has_granted():
    script = """
import asyncio
from hotseat.runtime.sandbox.app import app
async def send(message): print(message.get("status", ""), end="")
scope = {"type": "http", "method": "GET", "path": "/processes", "raw_path": b"/processes"}
for headers in ([], [(b"x-hotseat-grant", b"seat")]):
    asyncio.run(app(scope | {"headers": headers}, None, send))
"""
    assert subprocess.check_output([sys.executable, "-c", script]) == b"401200"


def test_importing_hotseat_loads_nothing_else():
    script = "import sys; a = {*sys.modules}; import hotseat; print({*sys.modules} - a)"

    assert subprocess.check_output([sys.executable, "-c", script]) == b"{'hotseat'}\n"


@pytest.mark.parametrize("name", ["Client", "Sandbox", "Files", "Process"])
def test_the_async_client_has_every_call_with_the_same_parameters(name):
    def calls(kind):
        members = inspect.getmembers(kind, inspect.isfunction)
        return {n: list(inspect.signature(f).parameters) for n, f in members if n[0] != "_"}

    assert calls(getattr(hotseat, f"Async{name}")) == calls(getattr(hotseat, name))


def test_every_code_has_an_error_of_its_own():
    for code in set(ErrorCode) - {ErrorCode.INTERNAL}:
        kind = type(errors.ApiError.of(code, ""))
        assert getattr(hotseat, code.title().replace("-", "")) is kind


def test_the_example_agent_mends_its_bug(tmp_path):
    command = [sys.executable, ROOT / "examples/agent/agent.py"]

    output = subprocess.check_output(command, cwd=tmp_path, env=os.environ | jail_env(), text=True)

    assert "AssertionError: 1" in output
    assert output.endswith("\n6.25\n")


def test_the_first_script_in_the_sdks_page_works(tmp_path):
    script = (ROOT / "docs/sdk.md").read_text().split("```")[1].removeprefix("python")

    output = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, env=os.environ | jail_env()
    )

    assert output == b"42\n\n2\nprint(6 * 7)\n"
