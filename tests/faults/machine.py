"""The stage of one machine: `hotseat up`, in mount, network and PID namespaces of the run's own."""

import contextlib
import fcntl
import itertools
import os
import re
import secrets
import shutil
import signal
import socket
import struct
import subprocess
import sys
from pathlib import Path

from faults import processes
from faults.callers import resources
from faults.disks import Disk
from faults.relay import Relay
from faults.stores import FolderStore, RegistryStore
from faults.tracebacks import tracebacks
from harness import Up, until
from harness.registry import Registry, registry_binary
from harness.server import HOTSEAT, send

INSIDE = "--inside"

_PORT, _API_PORT, _REGISTRY_PORT = 8080, 8081, 5000
_ROUTERS = 2
_LOG = re.compile(r"/\.hotseat/logs/.*[/.]((?:python|exec)-\w{8})\.")
_SET_FLAGS, _IS_UP = 0x8914, 1
# As systemd hands over a socket, which this gets as its input.
_ACTIVATED = ["sh", "-c", 'LISTEN_FDS=1 LISTEN_PID=$$ exec "$@" 3<&0 </dev/null', "sh"]


def enter_namespaces():
    """Start this command again, inside. When it ends, the kernel ends all that it has started."""
    registry_binary()  # There is no network inside.
    user = ["--map-root-user"] if os.getuid() else []
    unshare = ["unshare", *user, "--mount", "--net", "--pid", "--mount-proc", "--kill-child"]
    reaper = ["sh", "-c", '"$@"; exit $?', "sh"]
    os.execvp("unshare", [*unshare, *reaper, *sys.orig_argv, INSIDE])


class Machine:
    idle_seconds, pace_seconds = 0.5, 0.1
    proc = Path("/proc")

    def __init__(self, folder, *, folder_store):
        assert os.getppid() == 1, "it is not in namespaces of its own"
        assert socket.if_nameindex() == [(1, "lo")], "it is not in a network of its own"
        with socket.socket() as control:
            fcntl.ioctl(control, _SET_FLAGS, struct.pack("16sH22x", b"lo", _IS_UP))
        token = secrets.token_hex(16)
        self.hotseat = Up(folder, {"DOCKER_CONFIG": str(folder), "HOTSEAT_TOKEN": token})
        self.hotseat.token = token
        self.hotseat.env["PATH"] = f"{Path(sys.executable).parent}:{os.defpath}"
        self.hotseat.port, self.hotseat.api_port = _PORT, _API_PORT
        self._listener = socket.create_server(("127.0.0.1", _PORT))
        self._arguments = ["--no-watch", f"--workers={_ROUTERS}"]
        self._versions, self._crashes, self._read_to = itertools.count(), [], 0
        self._was_ready, self._registry = False, None
        state = Disk(_run, self.hotseat.state)
        self.restarts = {
            "up": self._restart_up,
            "routers": self._restart_routers,
            "instances, by a rollout": self._roll_out,
        }
        self.faults = {
            "up killed": self._without_up,
            "up paused": lambda _: processes.paused(self._up()),
            "routers killed": lambda r: processes.kill(processes.some(r, self._routers())),
            "routers paused": lambda r: processes.paused(processes.some(r, self._routers())),
            "instances killed": lambda r: processes.kill(
                processes.some(r, self._helpers_and_instances())
            ),
            "instances paused": lambda r: processes.paused(
                processes.some(r, self._helpers_and_instances())
            ),
            "instances lost with their workspaces": self._without_workspaces,
            "state folder's disk full": state.full,
        }
        if folder_store:
            self.store = FolderStore((disk := Disk(_run, state.path / "snapshots")).path)
        else:
            disk = self._start_registry(folder)
        self.faults["store's disk full"] = disk.full
        self.hotseat.declare(*resources(self.idle_seconds, next(self._versions)))
        self._start_up()
        until(self.is_whole, 120)

    def _start_registry(self, folder):
        self._registry = registry = Registry(folder, port=_REGISTRY_PORT)
        self.store = RegistryStore((disk := Disk(_run, registry.folder / "data")).path)
        relay = Relay(_REGISTRY_PORT)
        self._arguments.append(f"--registry=http://127.0.0.1:{relay.port}/hotseat")
        self.restarts["registry"] = lambda: self._without_registry(None, signal.SIGTERM)
        self.faults |= {
            "registry killed": self._without_registry,
            "registry paused": lambda _: processes.paused(self._with_pid(registry.process.pid)),
            "registry cut off": lambda _: relay.cut(),
        }
        return disk

    # What a run asks.

    def call(self, function, tenant):
        headers = {"X-Hotseat-Function": function, "X-Hotseat-Tenant": tenant}
        return send(_PORT, "POST", "/", headers)

    def is_whole(self):
        if (status := self.hotseat.process.poll()) is not None:
            if self._was_ready:
                self._crashes.append(f"up ended with {status}")
            self._start_up()
        with contextlib.suppress(OSError):
            ready = send(_API_PORT, "GET", "/readyz", {}).status == 200
            self._was_ready |= ready
            return ready and len(self._routers()) == _ROUTERS
        return False

    def instances(self):
        """Each process of an instance prints to a log of that name."""
        names = set()
        for process in processes.table(self.proc):
            with contextlib.suppress(OSError):
                if match := _LOG.search(os.readlink(process.folder / "fd/1")):
                    names.add(match[1])
        return names

    def new_crashes(self):
        output, crashes, self._crashes = self.hotseat.output, self._crashes, []
        unread, self._read_to = output[self._read_to :], len(output)
        return list(dict.fromkeys(crashes + tracebacks(unread)))

    def take_down(self):
        self._stop_up()
        if self._registry:
            self._registry.close()

    def leftovers(self):
        strays = [f"{p.name} ({p.pid})" for p in self._others()]
        return [*self.instances(), *strays, *os.listdir(self.hotseat.state / "instances")]

    def unmount(self):
        for disk in [self.hotseat.state, *self.hotseat.folder.glob("registry-*/data")]:
            _run("umount", "--lazy", disk)

    # Its processes.

    def _with_pid(self, pid):
        return [p for p in processes.table(self.proc) if p.pid == pid]

    def _up(self):
        return self._with_pid(self.hotseat.process.pid)

    def _others(self):
        own = {
            1,
            os.getpid(),
            self.hotseat.process.pid,
            self._registry and self._registry.process.pid,
        }
        return [p for p in processes.table(self.proc) if p.pid not in own]

    def _routers(self):
        return [p for p in self._others() if "router" in p.words("cmdline")]

    def _helpers_and_instances(self):
        """With the fork parents, the gates, and the guardians of saves."""
        return [p for p in self._others() if "router" not in p.words("cmdline")]

    def _start_up(self):
        self._was_ready, up = False, self.hotseat
        with (up.folder / "up.log").open("a") as log:
            up.process = subprocess.Popen(
                [*_ACTIVATED, *HOTSEAT, "up", *self._arguments],
                cwd=up.folder,
                env=up.env,
                stdin=self._listener,
                stdout=log,
                stderr=log,
            )

    def _stop_up(self):
        if status := self.hotseat.stop():
            self._crashes.append(f"up stopped with {status}")

    # Restarts.

    @contextlib.contextmanager
    def _restart_up(self):
        self._stop_up()
        yield
        self._start_up()

    def _restart_routers(self):
        processes.kill(routers := self._routers(), signal.SIGTERM)
        until(lambda: not any(router.alive for router in routers), 90)

    def _roll_out(self):
        self.hotseat.declare(*resources(self.idle_seconds, next(self._versions)))
        self.hotseat.cli("apply", "-f", "hotseat.yaml", "--wait")

    # Faults.

    @contextlib.contextmanager
    def _without_up(self, _):
        self.hotseat.stop(signal.SIGKILL)
        yield
        self._start_up()

    @contextlib.contextmanager
    def _without_registry(self, _, number=signal.SIGKILL):
        self._registry.process.send_signal(number)
        self._registry.process.wait()
        yield
        self._registry.start()

    @contextlib.contextmanager
    def _without_workspaces(self, random):
        """Each goes in one step: half of one would be saved as the seat's state."""
        lost = []
        for witness in processes.some(random, [p for p in self._others() if p.tenant]):
            with contextlib.suppress(OSError):
                workspace = Path(os.readlink(witness.folder / "cwd"))
                if workspace.is_relative_to(self.hotseat.state / "instances"):
                    lost.append(workspace.rename(self.hotseat.state / f"lost-{witness.pid}"))
            witness.send(signal.SIGKILL)
        yield
        for folder in lost:
            shutil.rmtree(folder)


def _run(*command):
    subprocess.run(command, check=True)
