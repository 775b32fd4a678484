"""Skipper's assign call, made once whatever agent an instance has is done."""

import asyncio
import contextlib
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING

from hotseat.compat.skipper import header
from hotseat.controller.world import Assigner
from hotseat.model.errors import InstanceGone, StartFailed
from hotseat.model.functions import Code, Program
from hotseat.model.implied import is_implied
from hotseat.model.instances import Instance
from hotseat.model.keys import Key
from hotseat.model.pools import Pool, Runtime

if TYPE_CHECKING:  # `up` starts without it.
    from hotseat.compat.skipper.tokens import SkipperKey

ASSIGN_PATH = "/__skipper/assign"

# The address of a pod that has gone may be silent.
_CONNECT_SECONDS = 4
_ALREADY_ASSIGNED = 409


class SkipperAssigner:
    """The pool's `startTimeout` bounds the call."""

    def __init__(
        self, agent: Assigner, pools: Mapping[Key, Pool], key: Callable[[], "SkipperKey"]
    ) -> None:
        self._agent = agent
        self._pools = pools
        self._key = key

    async def prepare(self, code: Code, namespace: str) -> None:
        await self._agent.prepare(code, namespace)

    async def sweep(self, in_use: Iterable[Code]) -> None:
        await self._agent.sweep(in_use)

    async def assign(self, instance: Instance, program: Program, env: dict[str, str]) -> None:
        pool = self._pools.get(instance.pool)
        if pool is None or not is_implied(pool):
            await self._agent.assign(instance, program, env)
        if instance.runtime is not Runtime.SKIPPER:
            return
        try:
            status = await _status_of(instance, self._request(instance))
        except (OSError, EOFError, ValueError, asyncio.LimitOverrunError) as error:
            cause = type(error).__name__
            raise InstanceGone(f"its server did not answer POST {ASSIGN_PATH} ({cause})") from None
        if status != 200:
            # A server that is stopping, or was assigned before, says nothing of the next one.
            its_own = status >= 500 or status == _ALREADY_ASSIGNED
            failure = InstanceGone if its_own else StartFailed
            raise failure(f"its server answered POST {ASSIGN_PATH} with {status}")

    def _request(self, instance: Instance) -> bytes:
        claim = instance.claim
        assert claim is not None
        function = header.spell(claim.seat, instance.pool, claim.terms, oneshot=bool(claim.ticket))
        host = f"[{instance.host}]" if ":" in instance.host else instance.host
        return (
            f"POST {ASSIGN_PATH} HTTP/1.1\r\n"
            f"Host: {host}:{instance.port}\r\n"
            f"{header.HEADER}: {function}\r\n"
            f"X-Skipper-Token: {self._key().token(claim.seat.tenant)}\r\n"
            "Content-Length: 0\r\nConnection: close\r\n\r\n"
        ).encode()


async def _status_of(instance: Instance, request: bytes) -> int:
    async with asyncio.timeout(_CONNECT_SECONDS):
        reader, writer = await asyncio.open_connection(instance.host, instance.port)
    with contextlib.closing(writer):
        writer.write(request)
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            if not head.startswith(b"HTTP/1."):
                raise ValueError("not HTTP")
            if (status := int(head[9:12])) >= 200:
                return status
