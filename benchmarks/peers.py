"""Installs the programs that Hotseat is compared with, without root and without a service."""

import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.errors import CannotMeasure

_INSTALL_SECONDS = 600


class Peers:
    """Each program is installed into `cache` on first use. `versions` has those that were used.

    `HOTSEAT_BENCH_<NAME>` names a program to use instead.
    """

    def __init__(self, cache: Path) -> None:
        self._cache = cache
        self.versions: dict[str, str] = {}

    def nginx(self) -> list[str]:
        command = _given("nginx") or self._from_debian("nginx", "usr/sbin/nginx")
        return self._checked("nginx", command, "-v", r"nginx/(\S+)")

    def wrk(self) -> list[str]:
        command = _given("wrk") or self._from_debian("wrk", "usr/bin/wrk", "libluajit-5.1-2")
        return self._checked("wrk", command, "-v", r"wrk (\S+) \[")

    def traefik(self) -> list[str]:
        command = _given("traefik") or self.from_conda_forge("traefik", "bin/traefik")
        return self._checked("traefik", command, "version", r"Version:\s+(\S+)")

    def from_conda_forge(self, package: str, program: str) -> list[str]:
        root = self._cache / package
        if not (root / "installed").exists():
            _begin(package, root, "micromamba")
            create = ["micromamba", "create", "--yes", "--quiet", "--prefix", str(root / "env")]
            _install(package, root, [*create, "--override-channels", "-c", "conda-forge", package])
            (root / "installed").touch()
        return [str(root / "env" / program)]

    def _from_debian(self, package: str, program: str, *libraries: str) -> list[str]:
        root = self._cache / package
        if not (root / "installed").exists():
            _begin(package, root, "apt-get", "dpkg")
            # Package lists of its own: the system's may be missing or stale, and need root.
            (root / "lists/partial").mkdir(parents=True)
            apt = ["apt-get", "-qq", f"-oDir::State::Lists={root}/lists", f"-oDir::Cache={root}"]
            # The hooks of an update refresh caches of the whole system.
            (root / "apt.conf").write_text("#clear APT::Update;\n")
            _install(package, root, [*apt, "-c", "apt.conf", "update", "--error-on=any"])
            _install(package, root, [*apt, "download", package, *libraries])
            for archive in root.glob("*.deb"):
                _install(package, root, ["dpkg", "-x", str(archive), "."])
            shutil.rmtree(root / "lists")
            (root / "installed").touch()
        folders = os.pathsep.join(map(str, root.glob(f"usr/lib/{platform.machine()}-*")))
        return [*(["env", f"LD_LIBRARY_PATH={folders}"] if folders else []), str(root / program)]

    def _checked(self, name: str, command: list[str], option: str, pattern: str) -> list[str]:
        try:
            done = subprocess.run([*command, option], capture_output=True, text=True, timeout=60)
            output = done.stdout + done.stderr
        except (OSError, subprocess.TimeoutExpired) as error:
            output = str(error)
        if not (found := re.search(pattern, output)):
            raise CannotMeasure(f"{command[-1]} does not run: {output.strip()}\n{_cure(name)}")
        self.versions[name] = found[1]
        return command


def _given(name: str) -> list[str] | None:
    program = os.environ.get(f"HOTSEAT_BENCH_{name.upper()}")
    return [os.path.abspath(shutil.which(program) or program)] if program else None


def _cure(name: str) -> str:
    return f"To use your own {name}, set HOTSEAT_BENCH_{name.upper()} to its path."


def _begin(package: str, root: Path, *tools: str) -> None:
    for tool in tools:
        if not shutil.which(tool):
            raise CannotMeasure(
                f"installing {package} needs {tool}, which is not on PATH.\n{_cure(package)}"
            )
    print(f"installing {package} into {root}", file=sys.stderr)
    shutil.rmtree(root, ignore_errors=True)
    root.mkdir(parents=True)


def _install(package: str, root: Path, command: Sequence[str]) -> None:
    try:
        subprocess.run(
            command, cwd=root, capture_output=True, text=True, check=True, timeout=_INSTALL_SECONDS
        )
    except subprocess.SubprocessError as error:
        output = getattr(error, "stderr", None) or ""
        raise CannotMeasure(
            f"cannot install {package}: {error}\n{output}{_cure(package)}"
        ) from None
