"""What all jails of one version of a pool have in common, and whether this machine can build it."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from hotseat.backends.local.criu import find_criu
from hotseat.backends.local.interpreters import Interpreter, interpreter_of
from hotseat.backends.local.jail.limits import limits_of
from hotseat.backends.local.jail.network import RESOLVER
from hotseat.backends.local.jail.plan import PLAN_VARIABLE, Plan
from hotseat.backends.local.jail.view import View, holds_a_home, read_only_view
from hotseat.backends.local.jail.weighing import SCRATCH
from hotseat.backends.local.state_folder import StateFolder
from hotseat.model.errors import StartFailed
from hotseat.model.pools import Network, PoolSpec, Runtime
from hotseat.wire import jail
from hotseat.wire.control import InstanceFolder, Launch

_TRIAL_SECONDS = 30
_TUN = "/dev/net/tun"
_USER = 1000
_OR_DO_WITHOUT = "or set the pool's isolation to none"
_WALLS = (
    *("--unshare-user", "--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-uts"),
    *("--unshare-cgroup-try", "--hostname", "hotseat", "--new-session"),
    *("--as-pid-1", "--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev"),
)
_CRIU_CAPABILITIES = ("CAP_CHECKPOINT_RESTORE", "CAP_SETPCAP", "CAP_SYS_PTRACE")
_WHERE_IT_LIVES = "import json, sys; print(json.dumps([sys.prefix, sys.base_prefix, *sys.path]))"
# Not the whole prefix, which may be a project's folder or ~/.local.
_PARTS_OF_A_PREFIX = ("bin", "lib", "lib64", "include", "pyvenv.cfg")


class Blueprint(NamedTuple):
    spec: PoolSpec
    plan: Plan
    env: dict[str, str]
    view: View

    def build(self, outside: Launch, secrets: Sequence[Path]) -> Launch:
        """Make one jail's files, and give the launch of its warden. Raises OSError."""
        folder, inside = InstanceFolder(outside["folder"]), jail.INSIDE
        options = [*self.plan["options"], *self._own_files(folder)]
        options += [*self._masks(folder, secrets), *self.view.seals]
        options += ["--remount-ro", "/dev", "--remount-ro", "/", "--clearenv"]
        env = {
            **self.env,
            "HOME": "/tmp" if self.spec.runtime.starts_warm else inside.workspace,
            **self.spec.env,
            **jail.ENV,
        }
        for name, value in env.items():
            options += ["--setenv", name, value]
        cwd = {folder.root: inside.root, folder.workspace: inside.workspace}
        options += ["--chdir", cwd.get(outside["cwd"], outside["cwd"])]
        plan = json.dumps({**self.plan, "options": options})
        return {**outside, "env": {PLAN_VARIABLE: plan}, "cwd": "/"}

    def _masks(self, folder: InstanceFolder, secrets: Sequence[Path]) -> list[str]:
        """An empty file over each secret that would show."""
        (empty := Path(folder.jail, "empty")).touch()
        dotenvs = [Path(working, ".env") for working in _working_folder(self.spec)]
        real = {Path(os.path.realpath(path)) for path in (*secrets, *dotenvs)}
        seen = (path for path in real if self.view.shows(path) and os.path.isfile(path))
        return [word for path in seen for word in ("--ro-bind", str(empty), str(path))]

    def _own_files(self, folder: InstanceFolder) -> list[str]:
        """Each is a mount of its own, which the tenant can neither rename nor reach out of."""
        options = ["--bind", folder.code, jail.INSIDE.code]
        options += ["--bind", folder.workspace, jail.INSIDE.workspace]
        os.mkdir(folder.jail)
        for name, text in _settings(0 if self.spec.memory_snapshots else _USER).items():
            (file := Path(folder.jail, name)).write_text(text)
            options += ["--ro-bind", str(file), f"/etc/{name}"]
        if self.spec.memory_snapshots:
            os.mkdir(memory := os.path.join(folder.root, "memory"))
            options += ["--bind", memory, jail.MEMORY]
        if self.spec.runtime is Runtime.FISSION:
            options += ["--bind", folder.code, "/userfunc"]
            for name in ("secrets", "configs"):
                os.mkdir(path := os.path.join(folder.root, name))
                options += ["--ro-bind", path, f"/{name}"]
        return options


def draw(spec: PoolSpec, state: StateFolder) -> Blueprint:
    """It blocks, and tries a jail out. Raises StartFailed."""
    bwrap, python = _find_bwrap(), interpreter_of(spec)
    slirp = _find_slirp() if spec.network is Network.OUTBOUND else None
    abilities = _run([bwrap, "--help"], None, "bubblewrap cannot be run", "install it again")
    limits = limits_of(spec)
    options = [*_WALLS, *_identity(spec, abilities)]
    for scratch in SCRATCH:
        if limits["memory_bytes"] and "--size" in abilities:
            options += ["--size", str(limits["memory_bytes"])]
        options += ["--tmpfs", scratch]
    view = read_only_view([*_files_of(python), *_working_folder(spec)], state.root)
    options += view.options
    if spec.runtime is Runtime.SKIPPER:
        public_key = str(state.skipper_public_key.resolve())
        options += ["--ro-bind-try", public_key, public_key]
    if spec.memory_snapshots:
        options += ["--ro-bind", find_criu(), jail.CRIU]
    _run(
        [bwrap, *options, "--clearenv", python.path, "-S", "-c", ""],
        None,
        "bubblewrap cannot isolate it on this machine",
        f"allow this user to make user namespaces (see docs/isolation.md), {_OR_DO_WITHOUT}",
    )
    plan = Plan(
        bwrap=bwrap,
        options=options,
        program=python.command("-"),
        memory_snapshots=spec.memory_snapshots,
        slirp=slirp,
        limits=limits,
    )
    return Blueprint(spec, plan, python.env, view)


def _find_bwrap() -> str:
    if sys.platform != "linux":
        raise StartFailed(
            "isolation: bubblewrap needs Linux", f"run Hotseat on Linux, {_OR_DO_WITHOUT}"
        )
    if found := shutil.which("bwrap"):
        return os.path.abspath(found)
    raise StartFailed(
        "its pool asks for isolation, and bubblewrap is not installed",
        f"there is no bwrap on PATH; install the package bubblewrap, {_OR_DO_WITHOUT}",
    )


def _find_slirp() -> str:
    if (found := shutil.which("slirp4netns")) is None:
        cause = "there is no slirp4netns on PATH; install that package"
    elif not os.access(_TUN, os.R_OK | os.W_OK):
        cause = f"this user cannot open {_TUN}; give it the usual mode 0666"
    else:
        return os.path.abspath(found)
    raise StartFailed(
        "network: outbound is not available under bubblewrap on this machine",
        f"{cause}, or set the pool's network to none",
    )


def _identity(spec: PoolSpec, abilities: str) -> list[str]:
    if spec.memory_snapshots:
        # Forbidding user namespaces takes a further one, in which these would count for nothing.
        added = [word for name in _CRIU_CAPABILITIES for word in ("--cap-add", name)]
        return ["--uid", "0", "--gid", "0", *added]
    forbidding = ["--disable-userns"] if "--disable-userns" in abilities else []
    return ["--uid", str(_USER), "--gid", str(_USER), *forbidding]


def _files_of(python: Interpreter) -> list[str]:
    said = _run(
        [python.path, "-s", "-c", _WHERE_IT_LIVES],
        python.env,
        "its interpreter cannot be run",
        "correct the pool's spec.python or env",
    )
    try:
        prefix, base_prefix, *import_path = json.loads(said.splitlines()[-1])
    except (ValueError, IndexError, TypeError):
        raise StartFailed("its interpreter cannot be run", f"{python.path} is not Python") from None
    files = [python.path, *filter(os.path.isabs, import_path), *python.lent]
    for root in (prefix, base_prefix):
        whole = os.path.isdir(os.path.join(root, "conda-meta"))
        files += [root] if whole else [os.path.join(root, part) for part in _PARTS_OF_A_PREFIX]
    return files


def _working_folder(spec: PoolSpec) -> list[str]:
    if not (spec.runtime.starts_warm and spec.working_dir):
        return []
    if holds_a_home(spec.working_dir):
        raise StartFailed(
            "its working folder would show it the whole home folder",
            f"workingDir is {spec.working_dir}; give the server a folder of its own",
        )
    return [spec.working_dir]


def _settings(user: int) -> dict[str, str]:
    return {
        "passwd": f"tenant:x:{user}:{user}::{jail.INSIDE.workspace}:/bin/sh\n",
        "group": f"tenant:x:{user}:\n",
        "hosts": "127.0.0.1 localhost hotseat\n::1 localhost\n",
        "resolv.conf": f"nameserver {RESOLVER}\n",
        "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
    }


def _run(command: list[str], env: dict[str, str] | None, summary: str, cure: str) -> str:
    try:
        done = subprocess.run(
            command,
            env=env,
            cwd="/",
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_TRIAL_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise StartFailed(summary, f"{command[0]} did not end in {_TRIAL_SECONDS} s") from None
    except (OSError, ValueError) as error:
        raise StartFailed(summary, f"{error}; {cure}") from None
    if done.returncode:
        raise StartFailed(summary, f"{done.stderr[-2000:].strip()}\n{cure}".strip())
    return done.stdout
