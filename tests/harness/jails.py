"""What `isolation: bubblewrap` needs, on a machine that may not have it installed."""

import atexit
import contextlib
import functools
import os
import shlex
import shutil
import sys
import tempfile
import uuid
from pathlib import Path

import pytest

from harness.debian import debian_program
from harness.manifests import APPS, function, pool

INMATE = APPS / "inmate"
# For `up(..., files=SERVER)`: what an http pool of `inmates` runs.
SERVER = {"server.py": (INMATE / "main.py").read_text()}


@functools.cache
def jail_env():
    """For `up(..., env=jail_env())`: a PATH with bwrap and slirp4netns on it."""
    programs = [
        debian_program("bwrap", ("libcap2", "libselinux", "libpcre2"), package="bubblewrap"),
        debian_program("slirp4netns", ("libslirp", "libglib", "libseccomp", "libpcre2")),
    ]
    folder = Path(tempfile.mkdtemp(prefix="hotseat-jail-programs-"))
    folder.chmod(0o755)
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    for path, env in programs:
        exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in env.items())
        script = folder / path.name
        script.write_text(f'#!/bin/sh\n{exports}exec {shlex.quote(str(path))} "$@"\n')
        script.chmod(0o755)
    return {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}


@contextlib.contextmanager
def delegated_cgroups():
    """Below the test's own, so that its limits still hold."""
    folders = {}
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, names, path = line.split(":", 2)
        for name in {"cpu", "memory"} & set(names.split(",")):
            folders[name] = Path(f"/sys/fs/cgroup/{name}{path}", f"hotseat-{uuid.uuid4().hex}")
    if len(folders) < 2 or not all(os.access(f.parent, os.W_OK) for f in folders.values()):
        pytest.skip("this needs root and cgroup v1, as the lab does")
    for folder in folders.values():
        folder.mkdir()
    try:
        yield folders
    finally:
        for folder in folders.values():
            folder.rmdir()


def inmates(runtime, isolation="bubblewrap", *, name=None, app=None, **spec):
    """A pool, and a function of the same name that runs what `inside` sends it."""
    name = name or f"{runtime}-{isolation}"
    spec = {"runtime": runtime, "isolation": isolation, "warm": {"min": 0}, **spec}
    spec.setdefault("network", "none" if isolation == "bubblewrap" else "outbound")
    app = {"pool": name, "code": {"path": str(INMATE)}, **(app or {})}
    # Under a shell, which dies of SIGTERM before its server has finished.
    command = ["sh", "-c", '"$0" "$1"; true', sys.executable]
    if runtime == "exec":
        app["command"] = [*command, "main.py"]
    elif runtime == "http":
        spec["command"] = [*command, "server.py"]
    return pool(name, **spec), function(name, **app)


def inside(up, function, source, tenant="acme"):
    """The `result` of that Python in the tenant's instance, or the name of its OSError."""
    answer = up.call(tenant=tenant, function=function, method="POST", body=source)
    assert answer.status == 200, (answer, up.output, up.cli("logs", function).stdout)
    return answer.json.get("error") or answer.json["result"]


def instance_of(up, function, tenant="acme"):
    [instance] = up.instances("Serving", function=function, tenant=tenant)
    return instance


def reading(path):
    return f"result = open({str(path)!r}).read()"


def writing(path):
    return f"result = open({str(path)!r}, 'w').write('x')"


def connecting(port, host="127.0.0.1", seconds=20):
    return f"socket.create_connection({host, port}, {seconds}).close(); result = 'connected'"
