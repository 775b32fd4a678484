"""How an instance is told whom it serves. The runtime imports this, so: standard library only.

On each connection to its control socket a warm instance reads one line of JSON and gives one
`Answer`. The line is `null`, to ask whether it is warm, or its one `Assignment`; an instance that
then becomes another program closes without answering. Only the socket's folder guards it: nothing
on the traffic port can assign. Instances outlive an upgrade, so keys are only ever added.
"""

import contextlib
import json
import os
import tempfile
from collections.abc import Iterator
from typing import Any, NotRequired, TypedDict

CLAIM_HEADER = b"x-hotseat-claim"
REFUSED_HEADER = b"x-hotseat-refused"
GATE_VARIABLE = "HOTSEAT_GATE"
# From a router that has verified a token: `seat`, or a port's number if it is good only for that.
GRANT_HEADER = b"x-hotseat-grant"

_MAX_SOCKET_PATH_BYTES = 100


class Assignment(TypedDict):
    """`env` is added to the instance's own. An instance with a `command` becomes that program."""

    secret: str
    env: dict[str, str]
    handler: str
    python_path: list[str]
    command: list[str]
    stateful: NotRequired[bool]


class Answer(TypedDict):
    """`error` is fit for a caller's eyes; the details go to the instance's log."""

    error: str | None


class Setup(TypedDict):
    """Starts a fork parent. Each mapping gives the folder that holds one of Hotseat's packages."""

    hosts_python: bool
    preload: list[str]
    imposed: dict[str, str]  # used even if the interpreter has its own
    offered: dict[str, str]  # used if it has none
    offered_compiled: dict[str, str]  # the same, if it also has this suffix
    extension_suffix: str


class Launch(TypedDict):
    """Asks a fork parent for an instance. With a `command` it runs that at once."""

    folder: str
    log: str
    host: str
    port: int
    env: dict[str, str]
    command: list[str]
    cwd: str


class GateSetup(TypedDict):
    """In `GATE_VARIABLE` of a `Launch` for an agent's gate: the claim, and its server."""

    secret: str
    server_port: int
    server_pid: int
    server_mark: str | None  # None if the server has ended


class InstanceFolder:
    """The files of one instance."""

    def __init__(self, root: str | os.PathLike[str]) -> None:
        self.root = os.fspath(root)
        self.code = os.path.join(root, "code")
        self.workspace = os.path.join(root, "workspace")
        self.code_placed = os.path.join(root, "code-placed")  # its time counts
        self.jail = os.path.join(root, "jail")

    @property
    def jailed(self) -> bool:
        """Whether its server sees it as `wire/jail.py` says."""
        return os.path.isdir(self.jail)

    @contextlib.contextmanager
    def control_socket(self) -> Iterator[str]:
        """A path to the socket that is short enough to bind or connect to."""
        name = "control.sock"
        if len(os.fsencode(path := os.path.join(self.root, name))) <= _MAX_SOCKET_PATH_BYTES:
            yield path
            return
        with tempfile.TemporaryDirectory(dir="/tmp") as short:
            os.symlink(self.root, os.path.join(short, "i"))
            yield os.path.join(short, "i", name)


def encode(message: object) -> bytes:
    return json.dumps(message).encode() + b"\n"


def decode(line: bytes) -> Any:
    return json.loads(line)
