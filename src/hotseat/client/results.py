"""What the SDK's calls give back."""

import json
from dataclasses import dataclass, field
from email.message import Message
from typing import Any, Literal


@dataclass(frozen=True)
class Chunk:
    """A piece of output. `text` keeps a character whole even where `data` splits it."""

    stream: Literal["stdout", "stderr"]
    data: bytes
    text: str


@dataclass(frozen=True)
class Result:
    """`exit_code` is 128 and the number after a signal, and None while the command runs."""

    exit_code: int | None
    stdout: str
    stderr: str
    truncated: bool
    timed_out: bool


@dataclass(frozen=True)
class PythonError:
    """`type` is `InterpreterLost` if the interpreter ended, and its variables with it."""

    type: str
    message: str
    traceback: str


@dataclass(frozen=True)
class PythonResult:
    """`text` is the `repr` of the last expression, and `value` its JSON form if it has one."""

    value: Any
    text: str | None
    error: PythonError | None
    stdout: str
    stderr: str
    truncated: bool
    timed_out: bool


@dataclass(frozen=True)
class Entry:
    """In a listing, `path` is relative to the listed folder. `modified` is a Unix time."""

    path: str
    kind: Literal["file", "folder", "link", "other"]
    size: int
    mode: int
    modified: float


@dataclass(frozen=True)
class Response:
    """An app's answer, whatever its status."""

    status: int
    headers: Message = field(repr=False)
    body: bytes

    @property
    def text(self) -> str:
        return self.body.decode(self.headers.get_content_charset("utf-8"), "replace")

    def json(self) -> Any:
        return json.loads(self.body)
