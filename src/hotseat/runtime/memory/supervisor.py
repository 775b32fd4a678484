"""The first process of an instance whose memory can be saved. `wire/memory.py` has its side of the
agent, and `door.py` of the runtime.

It is not saved itself, and alone may use CRIU. Under it is one tree, with the runtime in it.
"""

import contextlib
import os
import select
import shutil
import signal
import socket
import sys
from typing import Any, NoReturn

from hotseat.runtime import resuming
from hotseat.runtime.memory import criu, door, facts, probe, semaphores, temporary, tree
from hotseat.runtime.memory.holder import Holder
from hotseat.wire import control, memory
from hotseat.wire.memory import Order, Outcome, Reassignment, Record

# A restore needs every saved pid free. Linux never wraps round to below the second of these, so a
# holder's pid is in the images only if one of them was the root.
_FIRST_HOLDER_PID = 280
_FIRST_PID = 300
# A pod's agent shares the pids, and starts threads while it unpacks. They get those up to here.
_FIRST_SERVING_PID = 400
_PAUSE_SECONDS = 12
_DUMP_SECONDS = 600
_RESUME_SECONDS = 20
_MAX_ASSIGNMENT_BYTES = 16 * 1024 * 1024


def supervise(
    control_socket: socket.socket,
    listener: socket.socket,
    folder: str,
    program: str,
    *,
    shares_pids: bool = False,
) -> socket.socket:
    """Returns only in the runtime's process, with the control socket that it is to use."""
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    os.environ.setdefault("UV_USE_IO_URING", "0")  # For Node: CRIU cannot save one.
    tree.adopt_orphans()
    try:
        probe.round_trip(program, os.path.join(folder, "probe"))
    except (criu.Failed, OSError) as error:
        print(
            f"memorySnapshots: a trial process cannot be saved and restored here: {error}\n"
            "Install CRIU 4.2 or later, and see docs/memory.md; or use state: workspace.",
            file=sys.stderr,
            flush=True,
        )
        os._exit(1)
    try:
        _Supervisor(listener, folder, program, shares_pids).run(control_socket)
    except _InRuntime as forked:
        return forked.door


class _InRuntime(BaseException):
    """Takes a fork out of the supervisor's code."""

    def __init__(self, door: socket.socket) -> None:
        self.door = door


class _Supervisor:
    _root: int
    _runtime: int

    def __init__(
        self, listener: socket.socket, folder: str, program: str, shares_pids: bool
    ) -> None:
        self._listener = listener
        self._folder = folder
        self._program = program
        self._shares_pids = shares_pids
        self._facts = facts.of_machine()
        tree.skip_pids(_FIRST_HOLDER_PID)
        self._holders = [Holder(program, self._path(memory.ARRIVING)) for _ in range(2)]

    def run(self, control_socket: socket.socket) -> NoReturn:
        tree.skip_pids(_FIRST_PID)
        self._start_runtime()
        assignment, agent = self._await_assignment(control_socket)
        order: Order | None = None
        with contextlib.suppress(FileNotFoundError):
            order = self._read(memory.ORDER)
        answer = self._wake(assignment, order) if order else self._relay(assignment)
        signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGTERM, signal.SIGCHLD))
        with agent, contextlib.suppress(OSError):
            agent.sendall(answer)
        self._listener.close()
        for holder in self._holders:
            holder.dismiss()
        shutil.rmtree(self._path(memory.ARRIVING), ignore_errors=True)

        self._await_sigterm()
        if order and self._leave():
            os._exit(0)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._runtime, signal.SIGTERM)
        if order:
            with contextlib.suppress(OSError):
                door.knock(door.STOP, _PAUSE_SECONDS)
        self._exit_with_root()

    def _start_runtime(self) -> None:
        its_door = door.open_door()
        kept = its_door.fileno(), self._listener.fileno()
        if (pids := tree.fork_under_root(kept)) is None:
            resuming.hold()
            semaphores.keep_named()
            raise _InRuntime(its_door)
        self._root, self._runtime = pids
        its_door.close()

    def _await_assignment(self, listener: socket.socket) -> tuple[Reassignment, socket.socket]:
        root_ended = os.pidfd_open(self._root)
        listener.setblocking(True)
        while True:
            if root_ended in select.select([listener.fileno(), root_ended], [], [])[0]:
                self._exit_with_root()
            agent, _ = listener.accept()
            with contextlib.suppress(OSError), agent.makefile("rb") as lines:
                if (line := lines.readline(_MAX_ASSIGNMENT_BYTES)).endswith(b"\n"):
                    if (assignment := control.decode(line)) is not None:
                        os.close(root_ended)
                        listener.close()
                        return assignment, agent
                    agent.sendall(self._relay(None))
            agent.close()

    def _relay(self, assignment: Reassignment | None) -> bytes:
        try:
            return door.knock(assignment, None)
        except OSError:
            self._exit_with_root()

    def _wake(self, assignment: Reassignment, order: Order) -> bytes:
        self._facts |= order["facts"]
        if self._shares_pids:
            tree.skip_pids(_FIRST_SERVING_PID)
        if not order["woken"]:
            return self._relay(assignment)
        lost = order["lost"] or self._restore({**assignment, "memory": memory.RESTORED})
        with contextlib.suppress(OSError):
            self._write(control.encode(Outcome(lost=lost)), memory.OUTCOME)
        if lost:
            return self._relay({**assignment, "memory": memory.LOST})
        return control.encode(control.Answer(error=None))

    def _restore(self, assignment: Reassignment) -> str | None:
        """Says why it could not, and then leaves a warm runtime."""
        try:
            record: Record = self._read(memory.ARRIVING, memory.RECORD)
            if difference := facts.difference(record["facts"], self._facts):
                return difference
            holder = next(each for each in self._holders if each.pid != record["root"])
        except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
            return "its record cannot be read"
        tree.end_descendants(spare=holder.pid)
        try:
            temporary.unpack(self._path(memory.ARRIVING))
            self._root, self._runtime = holder.pid, record["runtime"]
            holder.restore(record["outputs"], self._runtime)
            _require(door.knock(assignment, _RESUME_SECONDS, self._listener))
        except Exception as error:  # Whatever the images hold, the seat wakes.
            lost = _cause(error, "resume")
        else:
            return None
        tree.end_descendants()
        self._start_runtime()
        return lost

    def _await_sigterm(self) -> None:
        while True:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._root:
                    tree.exit_like(ended[1])
            if signal.sigwait((signal.SIGTERM, signal.SIGCHLD)) == signal.SIGTERM:
                return

    def _leave(self) -> bool:
        """Whether the tree has ended. Nothing of it runs between the dump and that."""
        images, ended = self._path(memory.LEAVING), False
        try:
            shutil.rmtree(images, ignore_errors=True)
            os.mkdir(images)
            _require(door.knock(door.PAUSE, _PAUSE_SECONDS))
            criu.dump(self._program, self._root, images, _DUMP_SECONDS)
            ended = True
            temporary.pack(images)
            record = Record(
                facts=self._facts,
                boot=memory.boot(),
                outputs=criu.outputs(),
                root=self._root,
                runtime=self._runtime,
            )
            self._write(control.encode(record), memory.LEAVING, memory.RECORD)
        except Exception as error:
            shutil.rmtree(images, ignore_errors=True)  # The files may need the room.
            with contextlib.suppress(OSError):
                self._write(_cause(error, "pause").encode(errors="replace"), memory.FAILURE)
        return ended

    def _exit_with_root(self) -> NoReturn:
        tree.exit_like(os.waitpid(self._root, 0)[1])

    def _path(self, *names: str) -> str:
        return os.path.join(self._folder, *names)

    def _read(self, *names: str) -> Any:
        with open(self._path(*names), "rb") as file:
            return control.decode(file.read(_MAX_ASSIGNMENT_BYTES))

    def _write(self, data: bytes, *names: str) -> None:
        with open(self._path(*names), "xb") as file:
            file.write(data)


def _require(answer: bytes) -> None:
    if error := control.decode(answer)["error"] if answer else "its runtime ended":
        raise criu.Failed(error)


def _cause(error: Exception, step: str) -> str:
    if isinstance(error, TimeoutError):
        return f"its runtime did not {step} in time"
    return str(error) or type(error).__name__
