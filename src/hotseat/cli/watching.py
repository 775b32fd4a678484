"""Keeps the server in step with the files that `hotseat up` was given."""

import contextlib
import logging
import os
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from hotseat.cli.machine import output_files
from hotseat.client.admin import Admin
from hotseat.client.applying import Applier, LocalCode, Target, local_code, with_source
from hotseat.model.errors import HotseatError, InvalidInput, NotFound
from hotseat.model.keys import Key
from hotseat.model.manifest import Declared, manifest_files, read_paths
from hotseat.model.reports import Outcome
from hotseat.model.resources import KINDS, SOURCE_FILE

_DEFAULT_MANIFESTS = ("hotseat.yaml", "hotseat.yml")
_POLL_SECONDS = 0.1
# Looking may take at most a twentieth of the time.
_POLL_RATIO = 20
# A file that is being saved may be empty or missing for a moment.
_BEFORE_DELETING_SECONDS = 1.0
# `generate > hotseat.yaml` leaves it empty for as long as that command takes.
_BEFORE_DELETING_EMPTIED_SECONDS = 10.0
_RETRY_SECONDS = 5.0

log = logging.getLogger(__name__)


def default_manifest() -> list[Path]:
    """The first of the usual names that exists here, if any."""
    return [path for path in map(Path, _DEFAULT_MANIFESTS) if path.exists()][:1]


class Project:
    """Polls, since that also works on network and container mounts and through swapped links."""

    def __init__(self, paths: Sequence[Path], state_folder: Path) -> None:
        self.declared: list[Declared] = []
        self._paths = paths
        self._roots = {os.path.abspath(path) for path in paths}
        # As part of the code, its own log would make each rollout the cause of the next.
        self._applier = Applier([state_folder, *output_files()])
        self._seen: tuple[object, object] = (None, None)
        self._codes: set[LocalCode] = set()

    def read(self) -> None:
        """Raises InvalidInput. What it saw is noted first, so that no edit meanwhile is missed."""
        manifests = self._look_at_manifests()
        try:
            declared = read_paths(self._paths)
            self._codes = {code for item in declared if (code := local_code(item.resource))}
        finally:
            self._seen = manifests, self._look_at_code()
        self._applier.check(declared)
        self.declared = [_with_source(item) for item in declared]

    def apply(self, admin: Target) -> None:
        for applied in self._applier.apply(admin, self.declared):
            if applied.outcome is not Outcome.UNCHANGED:
                log.info("%s", applied)

    def delete_the_removed(self, admin: Admin) -> None:
        declared = {(type(item.resource), item.resource.key) for item in self.declared}
        for kind in reversed(KINDS):
            for item in admin.items(kind.plural):
                metadata = item["metadata"]
                key = Key(metadata["namespace"], metadata["name"])
                source = metadata["annotations"].get(SOURCE_FILE, "")
                if metadata["deletionTimestamp"]:
                    continue
                if (kind, key) not in declared and self._roots & {source, os.path.dirname(source)}:
                    with contextlib.suppress(NotFound):
                        admin.delete(kind, key)
                        log.info("%s/%s deleted", kind.__name__.lower(), key)

    def watch(self, admin: Admin, stop: threading.Event) -> None:
        """Apply each edit once the files have stopped changing. Blocks until `stop` is set."""
        previous, pause = self._seen, _POLL_SECONDS
        delete_at = retry_at = float("inf")
        while not stop.wait(pause):
            began = time.monotonic()
            seen = self._look_at_manifests(), self._look_at_code()
            settled, previous = seen == previous, seen
            pause = (time.monotonic() - began) * _POLL_RATIO if settled else 0
            pause = max(pause, _POLL_SECONDS)
            try:
                if settled and (seen != self._seen or began > retry_at):
                    delete_at = retry_at = float("inf")
                    self.read()
                    self.apply(admin)
                    delete_at = time.monotonic() + self._seconds_before_deleting()
                elif settled and began > delete_at:
                    delete_at = float("inf")
                    self.delete_the_removed(admin)
            except InvalidInput as error:
                log.error("nothing was applied; the last good version keeps serving\n%s", error)
            except (HotseatError, OSError) as error:
                if not stop.is_set():
                    log.error("applying failed, and will be tried again: %s", error)
                retry_at = time.monotonic() + _RETRY_SECONDS

    def _seconds_before_deleting(self) -> float:
        with contextlib.suppress(OSError):
            if any(not path.stat().st_size for path in manifest_files(self._paths)):
                return _BEFORE_DELETING_EMPTIED_SECONDS
        return _BEFORE_DELETING_SECONDS

    def _look_at_manifests(self) -> object:
        return [(path, _stamp(path)) for path in manifest_files(self._paths)]

    def _look_at_code(self) -> object:
        found: dict[LocalCode, object] = {}
        for code in self._codes:
            try:
                found[code] = self._applier.list_code(code)
            except InvalidInput as error:
                found[code] = str(error)
        return found


def _stamp(path: Path) -> object:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _with_source(item: Declared) -> Declared:
    return with_source(item, os.path.abspath(item.source))
