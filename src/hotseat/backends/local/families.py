"""All processes of one instance, also those that have left its session and lost their parents."""

import contextlib
import hashlib
import os
import resource
import sys
from collections.abc import Container

from hotseat.backends.local.process_table import Identity, ProcessTable
from hotseat.backends.local.processes import Process
from hotseat.wire.control import InstanceFolder

# RLIMIT_LOCKS: every descendant inherits it, and Linux has not enforced it since 2.4.
_BADGE_LIMIT = 10


class Family:
    """Off Linux, a daemon is missed if it has detached since `pids` was last called.

    `sessions` are those of all instances, whose processes need not be read for another's sake.
    """

    def __init__(
        self, folder: InstanceFolder, first: Process | None, sessions: Container[int]
    ) -> None:
        digest = hashlib.sha256(os.fsencode(folder.root)).digest()
        self._badge = 1 << 60 | int.from_bytes(digest[:7])
        self._first = first
        self._sessions = sessions
        self._known: list[Identity] = []

    def found(self) -> None:
        """Before the first process has started another."""
        if sys.platform == "linux" and self._first:
            with contextlib.suppress(OSError, ValueError):
                _, hard = resource.prlimit(self._first.pid, _BADGE_LIMIT)
                resource.prlimit(self._first.pid, _BADGE_LIMIT, (self._badge, hard))

    def pids(self) -> list[int]:
        """Those that live, oldest first. It blocks."""
        table = ProcessTable(self._is_anothers)
        first = self._first.pid if self._first and self._first.alive else None
        sure = [e.identity for pid, e in table.by_pid.items() if pid == first or self._wears(pid)]
        family = table.family(*self._known, *sure)
        self._known = sorted(family, key=lambda identity: (identity.began, identity.pid))
        return [identity.pid for identity in self._known if not family[identity].zombie]

    def _is_anothers(self, pid: int, session: int) -> bool:
        own = self._first and session == self._first.pid
        return session in self._sessions and not own and not self._wears(pid)

    def _wears(self, pid: int) -> bool:
        if sys.platform == "linux":
            try:
                return resource.prlimit(pid, _BADGE_LIMIT)[0] == self._badge
            except OSError:
                pass
        return False
