"""A connection between a controller and a router: JSON messages, each after its length."""

import asyncio
import contextlib
import hmac
import secrets
from typing import TypeVar

import msgspec

from hotseat.model.values import from_json, to_json
from hotseat.wire.messages import VERSION

T = TypeVar("T")

_MAX_GREETING_BYTES = 1024
_MAX_MESSAGE_BYTES = 256 * 1024 * 1024
_GREETING_SECONDS = 10
# Not a newline: one key may have several lines, such as a PEM block's well-known first.
_OR = b" || "


class LinkError(Exception):
    """The link is closed, or its peer is not to be believed."""


class _Hello(msgspec.Struct):
    version: int
    name: str
    nonce: str


class Link:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    async def greet(self, name: str, key: bytes, *, dialled: bool) -> str:
        """Prove to each other that both hold `key`, without sending it. Returns the peer's name.

        While it is being changed, `key` is `ONE || OTHER`: the first is proved, and any accepted.
        """
        keys = [bare for each in key.split(_OR) if (bare := each.strip(b"\n"))]
        # A key that was read from a file may end in a newline.
        accepted = [key, *keys, *(each + b"\n" for each in keys)]
        key = keys[0] if len(keys) > 1 else key
        mine = _Hello(VERSION, name, secrets.token_hex(16))
        try:
            async with asyncio.timeout(_GREETING_SECONDS):
                self.send(mine)
                theirs = await self.receive(_Hello, _MAX_GREETING_BYTES)
                if theirs.version != VERSION:
                    raise LinkError(f"the peer speaks version {theirs.version}, not {VERSION}")
                self.send(_proof(key, dialled, mine, theirs))
                proof = await self.receive(str, _MAX_GREETING_BYTES)
        except TimeoutError:
            raise LinkError("the peer did not finish its greeting") from None
        expected = (_proof(each, not dialled, theirs, mine) for each in accepted)
        if not any(hmac.compare_digest(proof.encode(), each.encode()) for each in expected):
            raise LinkError("the peer holds another link key")
        return theirs.name

    def send(self, message: object) -> None:
        if not self._writer.is_closing():
            data = to_json(message)
            self._writer.write(len(data).to_bytes(4) + data)

    async def receive(self, kind: type[T], limit: int = _MAX_MESSAGE_BYTES) -> T:
        try:
            length = int.from_bytes(await self._reader.readexactly(4))
            if length > limit:
                raise LinkError(f"a message of {length} bytes is past the limit of {limit}")
            return from_json(await self._reader.readexactly(length), kind)
        except (OSError, asyncio.IncompleteReadError):
            raise LinkError("the peer closed the link") from None
        except msgspec.DecodeError as error:
            raise LinkError(f"a message cannot be read: {error}") from None

    async def drain(self) -> None:
        """Wait while the peer is behind in reading. It is `receive` that reports a closed link."""
        with contextlib.suppress(OSError):
            await self._writer.drain()

    def close(self) -> None:
        self._writer.transport.abort()


def _proof(key: bytes, dialled: bool, sender: _Hello, receiver: _Hello) -> str:
    # The direction is signed too, so that a proof cannot be reflected back at its maker.
    return hmac.new(key, to_json((dialled, sender, receiver)), "sha256").hexdigest()
