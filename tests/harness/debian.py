"""Programs from Debian's packages, unpacked into the user's cache and never installed."""

import fcntl
import functools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest


class Program(NamedTuple):
    """`env` lets it find its libraries."""

    path: Path
    env: dict[str, str]


def cache_folder():
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hotseat"
    cache.mkdir(parents=True, exist_ok=True)
    return cache


@functools.cache
def debian_program(name, libraries=(), package=None):
    """The one on PATH, or else fetched once. Skips the test where that cannot be done.

    `libraries` are the packages that it needs and a machine may lack, by the start of their names.
    """
    if found := shutil.which(name):
        return Program(Path(found), {})
    cache = cache_folder()
    root = cache / f"debian-{name}"
    with open(cache / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not root.exists():
            with tempfile.TemporaryDirectory(dir=cache) as folder:
                _fetch(Path(folder), package or name, libraries).rename(root)
    folders = sorted({str(library.parent) for library in root.rglob("*.so.*")})
    env = {"LD_LIBRARY_PATH": os.pathsep.join(folders)} if folders else {}
    return Program(root / "usr/bin" / name, env)


def _fetch(folder, name, libraries):
    if not (shutil.which("apt-get") and shutil.which("dpkg")):
        pytest.skip(f"{name} is not on PATH, and there is no apt-get to fetch it with")

    def run(*command):
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=100)

    def download(*options):
        # The names of libraries' packages carry a version, which differs between releases.
        needs = run("apt-cache", *options, "depends", "--recurse", "--important", name).stdout
        packages = {line for line in needs.splitlines() if line.startswith(libraries)}
        return run("apt-get", *options, "download", name, *packages)

    if download().returncode:
        # The machine's package lists are missing or old, and are not ours to change.
        (folder / "lists/partial").mkdir(parents=True)
        options = [f"-oDir::State::Lists={folder}/lists", f"-oDir::Cache={folder}"]
        run("apt-get", *options, "update")
        if (done := download(*options)).returncode:
            pytest.skip(f"apt-get cannot download {name}: {done.stderr.strip()[-300:]}")
    for package in folder.glob("*.deb"):
        run("dpkg", "-x", package, "unpacked").check_returncode()
    return folder / "unpacked"
