"""`hotseat.local`"""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

from hotseat.backends.local.state_folder import StateFolder
from hotseat.client.connections import Connections
from hotseat.client.errors import Unreachable
from hotseat.client.sdk import Client, Manifest
from hotseat.model.declared import API_VERSION
from hotseat.model.errors import HotseatError

_START_SECONDS = 120
_STOP_SECONDS = 600
_POLL_SECONDS = 0.01
_TAIL_BYTES = 4000
_OF_THE_MACHINE = ("HOTSEAT_CGROUP", "HOTSEAT_CRIU")
# `hotseat up`, which also stops once its input closes: when the script is killed.
_UP = """\
import os, signal, threading
from hotseat.cli.main import main
line = os.dup(0)
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
def watch():
    os.read(line, 1)
    os.kill(os.getpid(), signal.SIGTERM)
threading.Thread(target=watch, daemon=True).start()
main()
"""


@contextlib.contextmanager
def local(
    *manifests: Manifest,
    state_dir: str | os.PathLike[str] = ".hotseat",
    sandbox: bool = True,
    pool: Mapping[str, Any] | None = None,
    function: Mapping[str, Any] | None = None,
    port: int = 0,
) -> Iterator[Client]:
    """Run `hotseat up` on loopback for the length of the block, with these manifests applied.

    Unless `sandbox` is false it has a pool and a function named `sandbox`, to whose specs `pool`
    and `function` are added. Leaving hibernates every stateful seat into the state folder.
    """
    folder = StateFolder(Path(state_dir).absolute())
    provided = [
        _resource("Pool", {"runtime": "sandbox", **(pool or {})}),
        _resource("Function", {"pool": "sandbox", **(function or {})}),
    ]
    with _running(folder, port):
        client = Client(token=folder.token(), state_dir=folder.root, namespace="default")
        with client:
            if wanted := [*(provided if sandbox else ()), *manifests]:
                client.apply(*wanted)
            yield client


def _resource(kind: str, spec: dict[str, Any]) -> dict[str, Any]:
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": "sandbox"}, "spec": spec}


@contextlib.contextmanager
def _running(folder: StateFolder, port: int) -> Iterator[None]:
    command = [sys.executable, "-P", "-c", _UP, "up", "--state-dir", str(folder.root)]
    command += ["--port", str(port), "--api-port", "0", "--shutdown-timeout", "5s"]
    # Those variables are options of `up`, and in an empty folder it finds no manifest.
    own = ("HOTSEAT_", "NOTIFY_SOCKET")
    env = {k: v for k, v in os.environ.items() if not k.startswith(own) or k in _OF_THE_MACHINE}
    with tempfile.TemporaryDirectory() as empty, tempfile.TemporaryFile("a+b") as log:
        process = subprocess.Popen(
            command,
            cwd=empty,
            env=env,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            _await_ready(process, folder, log)
            yield
        finally:
            process.terminate()
            try:
                process.wait(_STOP_SECONDS)
            finally:
                process.kill()
                process.communicate()
        if process.returncode:
            raise HotseatError(f"Hotseat did not stop cleanly:\n{_tail(log)}")


def _await_ready(process: "subprocess.Popen[bytes]", folder: StateFolder, log: IO[bytes]) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        if (announced := folder.running()) and announced.pid == process.pid:
            asking = Connections(announced.api).request("GET", "/readyz", {}, None, _START_SECONDS)
            with contextlib.suppress(Unreachable), asking as response:
                if response.status == 200:
                    return
        time.sleep(_POLL_SECONDS)
    raise HotseatError(f"Hotseat did not start:\n{_tail(log)}")


def _tail(log: IO[bytes]) -> str:
    log.seek(max(0, log.seek(0, os.SEEK_END) - _TAIL_BYTES))
    return log.read().decode(errors="replace").strip()
