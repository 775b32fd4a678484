"""What a controller asks a gate."""

import asyncio
import contextlib
from typing import NamedTuple

import msgspec

from hotseat.wire.control import REFUSED_HEADER
from hotseat.wire.gate import STATE, state_call

_ANSWER_SECONDS = 2
_MAX_ANSWER_BYTES = 4096
_MARK = b"\r\n%b: %b\r\n" % (REFUSED_HEADER, STATE)


class GateState(NamedTuple):
    """`running` counts the requests whose caller is still there. `idle_seconds` is 0 while there
    are any, else the time since the last ended or lost its caller, or since the gate opened."""

    running: int
    idle_seconds: float


class _Answer(msgspec.Struct):
    running: int
    idle_seconds: float


async def ask_gate(host: str, port: int, secret: str) -> GateState | None:
    """None if no gate of this claim answers in time. The call does not count as use.

    An agent's gate knows only what passes through it, and without a limit nothing does.
    """
    answer = b""
    try:
        async with asyncio.timeout(_ANSWER_SECONDS):
            reader, writer = await asyncio.open_connection(host, port)
            with contextlib.closing(writer):
                writer.write(state_call(secret))
                while len(answer) < _MAX_ANSWER_BYTES and (more := await reader.read(1024)):
                    answer += more
        head, _, body = answer.partition(b"\r\n\r\n")
        if _MARK not in head.lower() + b"\r\n":
            return None
        state = msgspec.json.decode(body, type=_Answer)
    except (OSError, msgspec.DecodeError):
        return None
    return GateState(state.running, state.idle_seconds)
