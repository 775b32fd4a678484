"""An instance as a router sees it."""

import asyncio
import contextlib
import random
from time import monotonic

from hotseat.model.instances import Start
from hotseat.proxy.terms import Failure
from hotseat.proxy.upstream import FOREIGN_KEEP_ALIVE_SECONDS, Upstream
from hotseat.router.turns import Turns
from hotseat.wire import gate
from hotseat.wire.control import REFUSED_HEADER
from hotseat.wire.gate import Terms
from hotseat.wire.messages import Endpoint
from hotseat.wire.pods import CLAIM_PATH

# A gate keeps a connection for longer than this.
_GATED_KEEP_ALIVE_SECONDS = 60
_CONNECT_SECONDS = 4
_PROOF_SECONDS = 5
_MAX_PROOF_BYTES = 4096
_PROOF_REQUEST = f"GET {CLAIM_PATH} HTTP/1.1\r\nHost: agent\r\nConnection: close\r\n\r\n".encode()
_VERDICTS = {
    gate.FULL: Failure.FULL,
    gate.CLOSED: Failure.CLOSED,
    gate.MALFORMED: Failure.MALFORMED,
}


class Instance(Upstream):
    """One endpoint. An instance whose limit or address changes becomes another of these.

    Requests whose place in the queue is before `first_place` were waiting when it came.
    """

    def __init__(self, endpoint: Endpoint, tenant: str, first_place: int) -> None:
        headers = b"X-Hotseat-Tenant: %b\r\n" % tenant.encode()
        if endpoint.secret and not endpoint.limit:
            headers += Terms().header(endpoint.secret)
        super().__init__(
            endpoint.host,
            endpoint.port,
            keep_alive=(
                _GATED_KEEP_ALIVE_SECONDS if endpoint.secret else FOREIGN_KEEP_ALIVE_SECONDS
            ),
            # On this machine a dead server refuses at once, so silence only means a full backlog.
            connect_timeout=None if endpoint.host == "127.0.0.1" else _CONNECT_SECONDS,
            request_headers=headers,
            refusal_header=REFUSED_HEADER if endpoint.secret else None,
            verdicts=_VERDICTS,
        )
        self.endpoint = endpoint
        self.name = endpoint.name
        self.ticket = endpoint.ticket
        self.limit = endpoint.limit
        self.first_place = first_place
        self.came_at = monotonic()
        self.resting = False
        self.reused = self.response_headers(Start.REUSED)
        # Each router ranks the instances in its own way, so that they seldom want the same slot.
        self.rank = random.random()
        self.contended = False  # its gate has refused, and has not had a slot to spare since
        self.turns: Turns | None = None
        self.bypassed: list[Instance] = []  # the same server, with requests its gate never saw

    @property
    def load(self) -> int:
        return len(self.holders) + sum(len(earlier.holders) for earlier in self.bypassed)

    @property
    def seems_free(self) -> bool:
        """Whether a request is likely to be admitted without a turn."""
        return self.load < self.limit and not self.contended and not self.turns

    @property
    def most_turns(self) -> int:
        if any(earlier.holders for earlier in self.bypassed):
            return max(self.limit - self.load, 0)
        return self.limit

    def claim_header(self, turn: bytes, *, confirm: bool) -> bytes:
        """Under a limit, for one request."""
        return Terms(self.limit, turn, confirm).header(self.endpoint.secret or "")

    def response_headers(self, start: Start) -> bytes:
        return f"X-Hotseat-Instance: {self.name}\r\nX-Hotseat-Start: {start}\r\n".encode()

    def hang_up(self) -> None:
        if self.turns is not None:
            self.turns.close()
            self.turns = None

    def retire(self) -> None:
        self.hang_up()
        super().retire()

    async def vouch(self) -> bool:
        """Asked after connecting: if this pod's agent is still at the address, so was the pod."""
        if self.endpoint.proof is None:
            return True
        port, expected = self.endpoint.proof
        answer = b""
        with contextlib.suppress(TimeoutError, ConnectionError):
            async with asyncio.timeout(_PROOF_SECONDS):
                reader, writer = await asyncio.open_connection(self.host, port)
                with contextlib.closing(writer):
                    writer.write(_PROOF_REQUEST)
                    while len(answer) < _MAX_PROOF_BYTES and (more := await reader.read(1024)):
                        answer += more
        return answer[9:12] == b"200" and answer.endswith(b"\r\n\r\n" + expected.encode())
