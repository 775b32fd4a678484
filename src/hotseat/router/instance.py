"""An instance as a router sees it."""

import asyncio
import contextlib

from hotseat.model.instances import Start
from hotseat.proxy.upstream import Upstream
from hotseat.wire.control import CLAIM_HEADER, REFUSED_HEADER
from hotseat.wire.messages import Endpoint
from hotseat.wire.pods import CLAIM_PATH

# Hotseat's own runtime keeps a connection for longer than this. Other servers may close one
# after as little as 2 s, as gunicorn does.
_GATED_KEEP_ALIVE_SECONDS = 60
_FOREIGN_KEEP_ALIVE_SECONDS = 1.5
_CONNECT_SECONDS = 4
_PROOF_SECONDS = 5
_MAX_PROOF_BYTES = 4096
_PROOF_REQUEST = f"GET {CLAIM_PATH} HTTP/1.1\r\nHost: agent\r\nConnection: close\r\n\r\n".encode()


class Instance(Upstream):
    def __init__(self, endpoint: Endpoint, tenant: str) -> None:
        headers = b"X-Hotseat-Tenant: %b\r\n" % tenant.encode()
        if endpoint.secret:
            headers += b"%b: %b\r\n" % (CLAIM_HEADER, endpoint.secret.encode())
        super().__init__(
            endpoint.host,
            endpoint.port,
            keep_alive=(
                _GATED_KEEP_ALIVE_SECONDS if endpoint.secret else _FOREIGN_KEEP_ALIVE_SECONDS
            ),
            # On this machine a dead server refuses at once, so silence only means a full backlog.
            connect_timeout=None if endpoint.host == "127.0.0.1" else _CONNECT_SECONDS,
            request_headers=headers,
            refusal_header=REFUSED_HEADER if endpoint.secret else None,
        )
        self.name = endpoint.name
        self.ticket = endpoint.ticket
        self.resting = False
        self.reused = self.response_headers(Start.REUSED)
        self._proof = endpoint.proof

    def response_headers(self, start: Start) -> bytes:
        return f"X-Hotseat-Instance: {self.name}\r\nX-Hotseat-Start: {start}\r\n".encode()

    async def vouch(self) -> bool:
        """Asked after connecting: if this pod's agent is still at the address, so was the pod."""
        if self._proof is None:
            return True
        port, expected = self._proof
        answer = b""
        with contextlib.suppress(TimeoutError, ConnectionError):
            async with asyncio.timeout(_PROOF_SECONDS):
                reader, writer = await asyncio.open_connection(self.host, port)
                with contextlib.closing(writer):
                    writer.write(_PROOF_REQUEST)
                    while len(answer) < _MAX_PROOF_BYTES and (more := await reader.read(1024)):
                        answer += more
        return answer[9:12] == b"200" and answer.endswith(b"\r\n\r\n" + expected.encode())
