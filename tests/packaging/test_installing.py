"""Installs from the package index that pip is set up to use."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import psutil
import pytest

from harness import until
from harness.server import send

ROOT = Path(__file__).parents[2]
DASHBOARD = ROOT / "src/hotseat/api/dashboard"
PROJECT = ("src", "examples", "pyproject.toml", "constraints.txt", "README.md", "LICENSE", "run")
NOBODY = 65534
AS_USER = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.getuid() == 0 else {}
UP_OPTIONS = ("--port", "0", "--api-port", "0")
CLEAN_ENV = {
    k: v for k, v in os.environ.items() if not k.startswith(("HOTSEAT_", "GIT_", "PYTHON"))
}

pytestmark = pytest.mark.timeout(400)


def run(*command, env=CLEAN_ENV, **settings):
    done = subprocess.run(command, env=env, capture_output=True, text=True, umask=0o022, **settings)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def offline(tmp_path_factory):
    """An environment in which pip has all it needs at hand. Asking an index is the slow part."""
    wheels = tmp_path_factory.mktemp("wheels")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    needed = [*project["project"]["dependencies"], *project["build-system"]["requires"]]
    download = (sys.executable, "-m", "pip", "download", "-c", ROOT / "constraints.txt")
    run(*download, "--dest", wheels, *needed, "editables", "pip")
    return CLEAN_ENV | {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(wheels)}


@pytest.fixture
def folder():
    """Unlike pytest's own folders, one that another user can enter."""
    with tempfile.TemporaryDirectory(prefix="hotseat-") as name:
        os.chmod(name, 0o755)
        yield Path(name)


@pytest.fixture
def checkout(folder):
    copy = folder / "checkout"
    copy.mkdir()
    for name in PROJECT:
        if (ROOT / name).is_dir():
            ignore = shutil.ignore_patterns("__pycache__", ".venv", ".hotseat")
            shutil.copytree(ROOT / name, copy / name, ignore=ignore)
        else:
            shutil.copy(ROOT / name, copy)
    return copy


def users_python():
    check = "import sys, venv; sys.exit(sys.version_info < (3, 11))"
    for python in (os.path.realpath(sys.executable), "/usr/bin/python3", "/usr/local/bin/python3"):
        try:
            if subprocess.run([python, "-c", check], cwd="/", env={}, **AS_USER).returncode == 0:
                return python
        except OSError:
            continue
    pytest.skip("there is no Python 3.11 that an ordinary user can run")


def wheel(checkout, env):
    run(sys.executable, "-m", "build", checkout, env=env)  # By way of the source archive.
    return next((checkout / "dist").glob("*.whl"))


def git_url(checkout, env):
    git = ("git", "-C", checkout, "-c", "user.name=test", "-c", "user.email=test@example.invalid")
    run(*git, "init")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "--no-verify", "--message", "The working tree")
    return f"git+{checkout.as_uri()}"


def serve_two_tenants(command, project, **settings):
    """The user ids of the two tenants' processes."""
    with subprocess.Popen(command, cwd=project, stdout=subprocess.PIPE, **settings) as up:
        try:
            assert up.stdout.readline().startswith(b"Hotseat serves")
            announced = json.loads((project / ".hotseat/server.json").read_text())
            port = int(announced["router"].rpartition(":")[2])
            answers = [
                send(port, "GET", "/fn/hello/", {"X-Hotseat-Tenant": tenant}).json
                for tenant in ("acme", "globex")
            ]
            users = [psutil.Process(answer["pid"]).uids().real for answer in answers]
            api_port = int(announced["api"].rpartition(":")[2])
            for file in filter(Path.is_file, DASHBOARD.rglob("*")):
                name = file.relative_to(DASHBOARD).as_posix()
                target = "/" if name == "index.html" else f"/dashboard/{name}"
                assert send(api_port, "GET", target, {}).body == file.read_bytes(), name
        finally:
            up.send_signal(signal.SIGINT)
            until(lambda: up.poll() is not None)
    assert up.returncode == 0
    assert [answer["tenant"] for answer in answers] == ["acme", "globex"]
    assert answers[0]["pid"] != answers[1]["pid"]
    return users


@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_ordinary_user_serves_two_tenants_from_a_fresh_install(
    folder, checkout, offline, package
):
    venv, home = folder / "venv", folder / "home"
    run(users_python(), "-m", "venv", "--without-pip", venv)
    pip = (sys.executable, "-m", "pip", "--python", venv / "bin/python")
    run(*pip, "install", "--no-compile", package(checkout, offline), env=offline)
    shutil.rmtree(checkout)
    home.mkdir()
    if AS_USER:
        os.chown(home, NOBODY, NOBODY)
    settings = {"env": {"PATH": f"{venv}/bin:{os.defpath}", "HOME": str(home)}, **AS_USER}

    run("hotseat", "init", cwd=home, **settings)
    users = serve_two_tenants(["hotseat", "up", *UP_OPTIONS], home, **settings)

    assert 0 not in users


def python_without(folder, *modules):
    """An environment whose Python lacks these modules, as Debian's may."""
    lacking = folder / "lacking"
    lacking.mkdir()
    for module in modules:
        (lacking / f"{module}.py").write_text("raise ImportError\n")
    script = lacking / "python3.11"
    script.write_text(f'#!/bin/sh\nPYTHONPATH="{lacking}" exec "{sys.executable}" "$@"\n')
    script.chmod(0o755)
    return {"PYTHON": str(script)}


def test_run_example_sets_everything_up_even_without_ensurepip(folder, checkout, offline):
    env = offline | python_without(folder, "ensurepip")

    serve_two_tenants([checkout / "run", "example", *UP_OPTIONS], checkout, env=env)


def test_run_names_the_cure_where_there_is_no_pip_at_all(folder, checkout):
    env = CLEAN_ENV | python_without(folder, "ensurepip", "pip")

    done = subprocess.run([checkout / "run", "example", *UP_OPTIONS], env=env, capture_output=True)

    assert done.returncode == 1
    assert b"apt-get install python3." in done.stderr
