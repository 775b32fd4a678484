"""The processes of a pod's other containers that have its workspace mounted."""

import contextlib
import os
import re
from typing import NamedTuple

from hotseat.model.errors import StartFailed


class _Mount(NamedTuple):
    """No two containers have a mount with the same `number`."""

    number: bytes
    volume: tuple[bytes, bytes]
    place: bytes


class Writers:
    """Every call blocks."""

    def __init__(self, workspace: str) -> None:
        escaped = re.sub(rb"[ \t\n\\]", lambda m: b"\\%03o" % m[0][0], os.fsencode(workspace))
        self._place = escaped
        self._own = next((m for m in _mounts("self") if m.place == escaped), None)

    def pids(self) -> list[int]:
        return sorted(int(n) for n in os.listdir("/proc") if n.isdecimal() and self._writes(n))

    def require_in_reach(self) -> None:
        """Raises StartFailed unless the agent can stop them, and owns what they create."""
        users = {uid for pid in self.pids() if (uid := _user(pid)) is not None}
        if not users:
            raise StartFailed(
                "its pod's agent cannot see the app's processes, so it cannot keep state",
                "remove shareProcessNamespace: false from the pool's podTemplate",
            )
        if others := sorted(users - {os.geteuid()}):
            raise StartFailed(
                "its app runs as another user than its pod's agent, which cannot keep its state",
                f"a process with the workspace mounted has uid {others[0]}, and the agent has "
                f"{os.geteuid()}; give the pool podTemplate: "
                f"{{securityContext: {{runAsUser: {others[0]}}}}}",
            )

    def _writes(self, pid: str) -> bool:
        mounts, own = _mounts(pid), self._own
        if own is None:
            return any(mount.place == self._place for mount in mounts)
        return own not in mounts and any(mount.volume == own.volume for mount in mounts)


def _mounts(pid: str) -> list[_Mount]:
    """Empty for one that has ended. A process lives on without its first thread."""
    with contextlib.suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with (
                contextlib.suppress(OSError),
                open(f"/proc/{pid}/task/{thread}/mountinfo", "rb") as rows,
            ):
                return [_Mount(f[0], (f[2], f[3]), f[4]) for f in (r.split(b" ") for r in rows)]
    return []


def _user(pid: int) -> int | None:
    with contextlib.suppress(OSError), open(f"/proc/{pid}/status", "rb") as file:
        return int(file.read().split(b"\nUid:")[1].split()[1])
    return None
