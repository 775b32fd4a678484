"""The gates of servers that have none: one process each, which ends with its server."""

import json
import signal
from collections.abc import Callable
from pathlib import Path

from hotseat.backends.local import processes
from hotseat.backends.local.launcher import Launcher
from hotseat.backends.local.ports import Ports
from hotseat.backends.local.processes import Process
from hotseat.model.instances import Instance
from hotseat.snapshots.folders import remove_tree
from hotseat.wire.control import GATE_VARIABLE, GateSetup, InstanceFolder, Launch


class Gates:
    """An instance's record has its gate's port, and its folder has a note of the process."""

    def __init__(self, ports: Ports, parent_log: Path) -> None:
        self._ports = ports
        self._parent_log = parent_log
        self._launcher: Launcher | None = None
        self._processes: dict[int, Process] = {}  # by port

    def adopt(self, port: int, folder: InstanceFolder) -> None:
        self._ports.hold(port)
        try:
            pid, mark = _note(folder).read_text().split()
            self._processes[port] = Process(int(pid), mark)
        except (OSError, ValueError):
            pass  # Then it counts as ended.

    async def start(
        self,
        instance: Instance,
        server: Process,
        folder: InstanceFolder,
        log: Path,
        record: Callable[[int], None],
    ) -> None:
        """The gate runs only once `record` has stored its port. Raises StartFailed or OSError."""
        assert instance.claim is not None
        setup = GateSetup(
            secret=instance.claim.secret,
            server_port=instance.port,
            server_pid=server.pid,
            server_mark=server.mark,
        )
        note = _note(folder)
        if note.parent.exists():
            remove_tree(note.parent)
        note.parent.mkdir()
        if self._launcher is None or not self._launcher.alive:
            self._launcher = Launcher("hotseat.cli.gate_parent", self._parent_log)
        launcher, port = self._launcher, self._ports.take()
        try:
            pid, _ = await launcher.launch(
                Launch(
                    folder=str(note.parent),
                    log=str(log),
                    host=instance.host,
                    port=port,
                    env={GATE_VARIABLE: json.dumps(setup)},
                    command=[],
                    cwd="/",
                )
            )
            process = self._processes[port] = Process(pid, processes.started(pid) or "ended")
            note.write_text(f"{process.pid} {process.mark}")
            record(port)
        except BaseException:
            await self.stop(port)
            self._ports.free(port)
            raise
        launcher.recorded(pid)

    async def until_ended(self, port: int) -> None:
        if process := self._processes.get(port):
            await process.wait()

    async def stop(self, port: int) -> None:
        """The port stays held."""
        if process := self._processes.get(port):
            process.signal(signal.SIGKILL)
            await process.wait()
            self._processes.pop(port, None)

    async def close(self) -> None:
        """Let go. The gates keep running."""
        if self._launcher is not None:
            await self._launcher.close()


def _note(folder: InstanceFolder) -> Path:
    return Path(folder.root, "gate", "process")
