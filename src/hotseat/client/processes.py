"""Commands in a sandbox, and their output as it comes."""

import base64
import codecs
import contextlib
import signal
from collections.abc import Callable, Generator
from typing import Any, Literal, Self

from hotseat.client.door import NOT_A_SANDBOX, Door, flag
from hotseat.client.errors import Unreachable
from hotseat.client.results import Chunk, Result

MAX_OUTPUT_BYTES = 1024 * 1024

_STREAMS: tuple[Literal["stdout", "stderr"], ...] = ("stdout", "stderr")
_INPUT_PIECE_BYTES = 1024 * 1024

Events = Generator[dict[str, Any], None, None]


class Stream:
    """Iterate over it for output. After that, `exit_code` and `timed_out` say how it ended."""

    def __init__(self, events: Events, process: "Process | None" = None) -> None:
        self._events, self._process = events, process
        self._decoders = {s: codecs.getincrementaldecoder("utf-8")("replace") for s in _STREAMS}
        self._end: dict[str, Any] = {}

    @property
    def process(self) -> "Process":
        """For input, signals and the terminal's size."""
        assert self._process is not None
        return self._process

    @property
    def exit_code(self) -> int | None:
        return self._end.get("exitCode")

    @property
    def timed_out(self) -> bool:
        return bool(self._end.get("timedOut"))

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Chunk:
        for event in self._events:
            for stream in _STREAMS:
                if stream in event:
                    data = _decoded(event[stream])
                    return Chunk(stream, data, self._decoders[stream].decode(data))
            if "truncated" in event:
                self._end = event
        if not self._end:
            raise Unreachable("the output stopped before the command's end")
        raise StopIteration

    def close(self) -> None:
        self._events.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def _decoded(text: Any) -> bytes:
    try:
        return base64.b64decode(text)
    except (TypeError, ValueError):
        raise Unreachable(NOT_A_SANDBOX) from None


def gather(
    stream: Stream, limit: int, on_output: Callable[[Chunk], object] | None = None
) -> tuple[Result, dict[str, Any]]:
    """Also gives the last event. The limit is kept here too: a tenant can subvert its server."""
    kept = {name: bytearray() for name in _STREAMS}
    truncated = False
    with contextlib.closing(stream):
        for chunk in stream:
            room = limit - len(kept[chunk.stream])
            truncated = truncated or len(chunk.data) > room
            kept[chunk.stream] += chunk.data[:room]
            if on_output:
                on_output(chunk)
    stdout, stderr = (kept[name].decode(errors="replace") for name in _STREAMS)
    truncated = truncated or stream._end["truncated"]
    return Result(stream.exit_code, stdout, stderr, truncated, stream.timed_out), stream._end


class Process:
    """A command that runs, or ran. `pid` is as the sandbox sees it."""

    def __init__(self, door: Door, described: dict[str, Any]) -> None:
        self.id: str = described["id"]
        self.pid: int = described["pid"]
        self.command: str | list[str] = described["command"]
        self._door, self._path = door, f"/processes/{self.id}"

    def __repr__(self) -> str:
        return f"<Process {self.id} {self.command!r}>"

    def poll(self) -> int | None:
        """Its exit code, or None while it runs."""
        code: int | None = self._door.ask("GET", self._path)["exitCode"]
        return code

    def output(self) -> Result:
        """The latest of what it has printed so far."""
        events = self._door.events("GET", f"{self._path}/output")
        return gather(Stream(events), MAX_OUTPUT_BYTES)[0]

    def stream(self) -> Stream:
        """That, and then all that it prints until it ends. Closing this leaves it running."""
        return Stream(self._door.events("GET", f"{self._path}/output", follow="true"), self)

    def wait(self, *, max_output: int = MAX_OUTPUT_BYTES) -> Result:
        return gather(self.stream(), max_output)[0]

    def write(self, data: str | bytes = b"", *, close: bool = False) -> bool:
        """Give it input, and with `close` the end of it. False if it takes no more."""
        data = data.encode() if isinstance(data, str) else data
        for at in range(0, len(data) or 1, _INPUT_PIECE_BYTES):
            piece = data[at : at + _INPUT_PIECE_BYTES]
            last = flag(close and at + len(piece) == len(data))
            answer = self._door.ask("POST", f"{self._path}/input", piece, patient=True, close=last)
            if not answer["taken"]:
                return False
        return True

    def resize(self, rows: int, columns: int) -> None:
        self._door.ask("PUT", f"{self._path}/size", {"rows": rows, "columns": columns})

    def signal(self, number: int = signal.SIGTERM) -> None:
        """To its process group."""
        self._door.ask("POST", f"{self._path}/signal", {"signal": signal.Signals(number).name})

    def kill(self) -> None:
        """End it and all that it has started."""
        self._door.ask("DELETE", self._path)
