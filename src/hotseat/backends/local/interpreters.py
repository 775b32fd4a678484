"""The interpreter that a pool's instances start from, and what Hotseat lends it."""

import importlib.util
import json
import os
import shutil
import sys
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import NamedTuple

import hotseat
from hotseat.model.errors import StartFailed
from hotseat.model.pools import PoolSpec
from hotseat.wire.control import Setup

_BOOT = Path(hotseat.__file__).with_name("runtime") / "boot.py"
# Not all of LC_*: people carry other things through ssh under that prefix.
_LOCALE = (
    *("LANG", "LANGUAGE", "LC_ALL", "LC_ADDRESS", "LC_COLLATE", "LC_CTYPE", "LC_IDENTIFICATION"),
    *("LC_MEASUREMENT", "LC_MESSAGES", "LC_MONETARY", "LC_NAME", "LC_NUMERIC", "LC_PAPER"),
    *("LC_TELEPHONE", "LC_TIME"),
)


class Interpreter(NamedTuple):
    path: str
    env: dict[str, str]
    setup: Setup

    @property
    def lent(self) -> list[str]:
        """The packages' own folders."""
        folders = self.setup["imposed"] | self.setup["offered"] | self.setup["offered_compiled"]
        return [os.path.join(folder, name) for name, folder in folders.items()]

    def command(self, channel: str) -> list[str]:
        return [self.path, str(_BOOT), channel, json.dumps(self.setup)]


def interpreter_of(spec: PoolSpec) -> Interpreter:
    """Raises StartFailed."""
    hosts_python = spec.runtime.hosted
    env = {k: v for k, v in os.environ.items() if k in _LOCALE}
    env["PATH"] = os.environ.get("PATH", os.defpath)
    python = sys.executable
    if spec.python:
        python = _find_interpreter(spec.python)
        env["PATH"] = os.pathsep.join((os.path.dirname(python), env["PATH"]))
    if sys.platform == "darwin":
        env["OBJC_DISABLE_INITIALIZE_FORK_SAFETY"] = "YES"
    if hosts_python:
        env |= spec.env  # Imports read it. Other runtimes get it only after the fork.
    setup = Setup(
        hosts_python=hosts_python,
        preload=spec.preloaded,
        imposed=_folders_of("hotseat", "uvicorn", "a2wsgi", "wsproto"),
        offered=_folders_of("click", "h11"),
        offered_compiled=_folders_of("httptools", "uvloop"),
        extension_suffix=EXTENSION_SUFFIXES[0],
    )
    return Interpreter(python, env, setup)


def _find_interpreter(python: str) -> str:
    found = shutil.which(os.path.join(python, "bin", "python") if os.path.isdir(python) else python)
    if found is None:
        raise StartFailed(
            "its interpreter does not exist",
            f"{python} is no Python interpreter or virtual environment; create it, or correct "
            "the pool's spec.python",
        )
    return found


def _folders_of(*packages: str) -> dict[str, str]:
    specs = {name: importlib.util.find_spec(name) for name in packages}
    return {
        name: str(Path(spec.origin).parents[1])
        for name, spec in specs.items()
        if spec and spec.origin
    }
