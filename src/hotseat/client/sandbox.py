"""One tenant's sandbox."""

import base64
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self
from urllib.parse import quote

from hotseat.client import sleeping
from hotseat.client.door import Door
from hotseat.client.files import Files
from hotseat.client.processes import MAX_OUTPUT_BYTES, Process, Stream, gather
from hotseat.client.results import Chunk, PythonError, PythonResult, Result
from hotseat.client.seats import Seat
from hotseat.client.site import Site
from hotseat.model.errors import InvalidInput
from hotseat.model.keys import SeatKey

# After a command's timeout, for the sandbox to say so.
GRACE_SECONDS = 30

_DEFAULT_SECONDS = 600

Command = str | Sequence[str]


class Sandbox:
    """Its first call claims or wakes an instance. Leaving its `with` block ends nothing."""

    def __init__(self, site: Site, seat: SeatKey, token: str | None = None) -> None:
        self._site, self._key, self._door = site, seat, Door(site, seat, token)
        self.tenant = seat.tenant
        self.files = Files(self._door)

    def __repr__(self) -> str:
        return f"<Sandbox {self.tenant!r} of {self._key.function}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        """Its connections are the client's, and keep no seat awake."""

    @property
    def last_start(self) -> str | None:
        """`X-Hotseat-Start` of the latest answer."""
        return self._door.start

    @property
    def memory(self) -> str | None:
        """`restored` or `lost`, if this object's call woke a seat with `state: memory`."""
        return self._door.memory

    def run(
        self,
        command: Command,
        *,
        input: str | bytes = b"",
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float | None = _DEFAULT_SECONDS,
        max_output: int = MAX_OUTPUT_BYTES,
        on_output: Callable[[Chunk], object] | None = None,
    ) -> Result:
        """A string is a line for `sh`. A failure or a timeout is a result, not an error."""
        request = _request(command, cwd, env, timeout, None)
        request["input"] = base64.b64encode(
            input.encode() if isinstance(input, str) else input
        ).decode()
        request["maxOutput"] = None if on_output else max_output
        events = self._door.events("POST", "/run", request, timeout and timeout + GRACE_SECONDS)
        return gather(Stream(events), max_output, on_output)[0]

    def stream(
        self,
        command: Command,
        *,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
        terminal: tuple[int, int] | None = None,
        open_input: bool = False,
    ) -> Stream:
        """All its output, as it comes. Closing the stream early ends the command."""
        request = _request(command, cwd, env, timeout, terminal)
        request["openInput"] = open_input or terminal is not None
        events = self._door.events("POST", "/run", request, timeout and timeout + GRACE_SECONDS)
        return Stream(events, Process(self._door, next(events)))

    def start(
        self,
        command: Command,
        *,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
        terminal: tuple[int, int] | None = None,
    ) -> Process:
        """In the background, with its input open. `terminal` is rows and columns."""
        request = _request(command, cwd, env, timeout, terminal)
        return Process(self._door, self._door.ask("POST", "/processes", request))

    def processes(self) -> list[Process]:
        return [Process(self._door, each) for each in self._door.ask("GET", "/processes")["items"]]

    def process(self, id: str) -> Process:
        return Process(self._door, self._door.ask("GET", f"/processes/{quote(id, safe='')}"))

    def python(
        self,
        code: str,
        *,
        timeout: float | None = _DEFAULT_SECONDS,
        max_output: int = MAX_OUTPUT_BYTES,
        on_output: Callable[[Chunk], object] | None = None,
    ) -> PythonResult:
        """Run a cell in the persistent interpreter. An exception is a result, not an error."""
        request = {"code": code, "timeout": timeout, "maxOutput": None if on_output else max_output}
        # A cell may first wait for others.
        within = timeout and timeout + self._site.timeout
        stream = Stream(self._door.events("POST", "/python", request, within))
        printed, end = gather(stream, max_output, on_output)
        return PythonResult(
            value=end["value"],
            text=end["text"],
            error=PythonError(**end["error"]) if end["error"] else None,
            stdout=printed.stdout,
            stderr=printed.stderr,
            truncated=printed.truncated,
            timed_out=printed.timed_out,
        )

    def reset_python(self) -> None:
        """End the interpreter. The next cell gets a new one."""
        self._door.ask("DELETE", "/python")

    def url(self, port: int, *, ttl: float = 600) -> str:
        """Whoever has it reaches that port, and nothing else, for `ttl` seconds."""
        if not 0 < port < 65536:
            raise InvalidInput(f"{port} is not a port; give one from 1 to 65535")
        return f"{self._site.router.url}{self._site.admin.token(self._key, ttl, port).path}"

    def token(self, *, ttl: float = 3600) -> str:
        """For `Client.sandbox(token=...)` in a program that has no admin token."""
        return self._site.admin.token(self._key, ttl).token

    def hibernate(self, *, hold: bool = False) -> None:
        sleeping.hibernate(self._seat(), hold)

    def wake(self) -> None:
        """Also lifts a hold."""
        sleeping.wake(self._seat(), 0)

    def keep_awake(self, duration: float | str = "30m") -> None:
        """Only open calls count as use, so work in the background needs this."""
        sleeping.keep_awake(self._seat(), duration)

    def fork(self, tenant: str) -> "Sandbox":
        self._seat().fork(tenant)
        return Sandbox(self._site, self._key._replace(tenant=tenant))

    def delete(self) -> None:
        """End its processes, and remove its files and snapshots."""
        self._seat().delete()

    def _seat(self) -> Seat:
        return sleeping.seat_at(self._site, self._key)


def _request(
    command: Command,
    cwd: str | None,
    env: Mapping[str, str] | None,
    timeout: float | None,
    terminal: tuple[int, int] | None,
) -> dict[str, Any]:
    return {
        "command": command if isinstance(command, str) else list(command),
        "cwd": cwd,
        "env": dict(env or {}),
        "timeout": timeout,
        "terminal": terminal and {"rows": terminal[0], "columns": terminal[1]},
    }
