"""The folder that holds all state on one machine."""

import contextlib
import fcntl
import os
import secrets
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from hotseat.backends.local import processes
from hotseat.model.errors import HotseatError
from hotseat.wire.keyring import Keyring

if TYPE_CHECKING:
    from hotseat.wire.tokens import Signer


class InUse(HotseatError):
    """Another process has the state folder."""


class Announcement(msgspec.Struct, frozen=True):
    """How clients find the `up` that has this folder."""

    api: str
    router: str
    pid: int
    started: str
    certificate: str | None = None  # its file, if both ports speak TLS


class StateFolder:
    def __init__(self, root: Path, secrets_elsewhere: Sequence[Path] = ()) -> None:
        """`secrets_elsewhere` are files that a jail must see no more than this folder."""
        self.secrets_elsewhere = [Path(os.path.abspath(path)) for path in secrets_elsewhere]
        self.root = Path(os.path.abspath(root))
        self.database = self.root / "hotseat.db"
        self.instances = self.root / "instances"
        self.logs = self.root / "logs"
        self.code = self.root / "code"
        # These three are made when a stateful seat first needs them.
        self.snapshots = self.root / "snapshots"
        self.workspaces = self.root / "workspaces"
        self.set_aside = self.root / "set-aside"
        self.skipper_public_key = self.root / "skipper-public-key.pem"
        self.signing_keys = self.root / "signing-key.pem"
        self.skipper_key = self.root / "skipper-key.pem"  # written when keys first rotate
        self._server = self.root / "server.json"
        self._token = self.root / "token"

    @contextlib.contextmanager
    def hold(self) -> Iterator[None]:
        """Create the folder if need be, and keep other processes out. Raises InUse."""
        try:
            self._prepare()
            lock = (self.root / "lock").open("a")
        except OSError as error:
            raise HotseatError(
                f"cannot use {self.root} as the state folder: {error.strerror}; "
                "choose another with --state-dir"
            ) from None
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InUse(
                    f'another Hotseat is using {self.root}; stop it with "hotseat down", '
                    "or choose another --state-dir"
                ) from None
            self._server.unlink(missing_ok=True)
            try:
                yield
            finally:
                self._server.unlink(missing_ok=True)

    def _prepare(self) -> None:
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self.database.exists() or not self.database.stat().st_size:
            # Recovery deletes what it does not recognise in these.
            for folder in (self.instances, self.logs, self.code):
                if folder.exists() and any(folder.iterdir()):
                    raise HotseatError(
                        f"{folder} has files, but {self.database.name} is missing or empty; "
                        "restore it, or give --state-dir a folder of its own"
                    )
            if not any(self.root.iterdir()):
                (self.root / ".gitignore").write_text("*\n")
            self.database.touch(mode=0o600)
        for folder in (self.instances, self.logs, self.code):
            folder.mkdir(mode=0o700, exist_ok=True)

    def token(self) -> str | None:
        return _token_in(self._token)

    def ensure_token(self, *, read_only: bool = False) -> str:
        path = self.root / "read-only-token" if read_only else self._token
        token = _token_in(path)
        if token is None:
            token = secrets.token_urlsafe(32)
            write_private(path, token.encode() + b"\n")
        return token

    def ensure_signing_key(self) -> None:
        """The first one is made at first use."""
        from hotseat.wire.tokens import new_private_pem

        if not self.signing_keys.exists() or not self.signing_keys.stat().st_size:
            write_private(self.signing_keys, new_private_pem())

    def keyring(self) -> Keyring:
        return Keyring(self.signing_keys, self.ensure_signing_key)

    def signer(self) -> "Signer":
        return self.keyring().current

    def announce(self, *, api: str, router: str, certificate: Path | None = None) -> None:
        pid = os.getpid()
        chain = str(certificate) if certificate else None
        announcement = Announcement(api, router, pid, processes.started(pid) or "", chain)
        write_private(self._server, msgspec.json.encode(announcement))

    def announced_at(self) -> int | None:
        """Differs after each start of `up`."""
        try:
            return self._server.stat().st_mtime_ns
        except OSError:
            return None

    def is_one(self) -> bool:
        """Whether this folder is, or was, some installation's."""
        return self.database.exists() and self.instances.is_dir()

    def running(self) -> Announcement | None:
        """What `up` announced, if it still runs: another program may have its ports by now."""
        try:
            announced = msgspec.json.decode(self._server.read_bytes(), type=Announcement)
        except (FileNotFoundError, NotADirectoryError, msgspec.DecodeError):
            return None
        return announced if processes.started(announced.pid) == announced.started else None


def _token_in(path: Path) -> str | None:
    try:
        return path.read_text().strip() or None
    except FileNotFoundError:
        return None


def write_private(path: Path, data: bytes, *, durably: bool = False) -> None:
    draft = path.with_suffix(".draft")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(data)
        if durably:
            file.flush()
            os.fsync(file.fileno())
    draft.replace(path)
