"""Passing a request, or a WebSocket, to a port that the tenant opened."""

import asyncio
import contextlib

import h11
import wsproto
from wsproto import events
from wsproto.connection import ConnectionState
from wsproto.utilities import ProtocolError

from hotseat.runtime.sandbox import listeners
from hotseat.runtime.sandbox.calls import MAX_BODY_BYTES, Call, Refusal, first_of
from hotseat.wire.control import GRANT_HEADER

_PIECE_BYTES = 64 * 1024
_NOT_SENT = (GRANT_HEADER, b"connection", b"upgrade", b"expect")
# Every sandbox's pages have the router's origin, and a service worker must not claim all of it.
_NOT_RETURNED = (b"connection", b"keep-alive", b"transfer-encoding", b"service-worker-allowed")
_ABNORMAL_CLOSURES = (1005, 1006, 1015)

Reader = asyncio.StreamReader
Writer = asyncio.StreamWriter


async def pass_on(call: Call, port: int, path: bytes) -> None:
    query = call.scope["query_string"]
    target = path + b"?" + query if query else path
    headers = [header for header in call.scope["headers"] if header[0] not in _NOT_SENT]
    reader, writer = await listeners.connect(port)
    try:
        passing = _pass_request if call.scope["type"] == "http" else _pass_websocket
        await passing(call, target, headers, reader, writer)
    except (OSError, h11.ProtocolError, ProtocolError):
        raise Refusal("port-closed", f"port {port} gave no whole answer in HTTP") from None
    finally:
        writer.close()


async def _pass_request(
    call: Call, target: bytes, headers: list[tuple[bytes, bytes]], reader: Reader, writer: Writer
) -> None:
    peer = h11.Connection(h11.CLIENT)
    headers.append((b"connection", b"close"))
    sent = dict(call.scope["headers"])
    prefix = sent.get(b"x-forwarded-prefix", b"") if sent[GRANT_HEADER].isdigit() else b""
    writer.write(
        peer.send(h11.Request(method=call.scope["method"], target=target, headers=headers))
    )

    async def upward() -> None:
        # A server may answer, and close, before it has the whole body.
        with contextlib.suppress(OSError):
            while (piece := await call.piece()) and not writer.is_closing():
                writer.write(peer.send(h11.Data(piece)))
                await writer.drain()
            if not writer.is_closing():
                writer.write(peer.send(h11.EndOfMessage()))
        await call.left()

    async def downward() -> None:
        while not isinstance(event := peer.next_event(), h11.EndOfMessage):
            if event is h11.NEED_DATA:
                peer.receive_data(await reader.read(_PIECE_BYTES))
            elif isinstance(event, h11.Response):
                call.begun = True
                kept = [header for header in event.headers if header[0] not in _NOT_RETURNED]
                kept = [(k, _below(prefix, v) if k == b"location" else v) for k, v in kept]
                start = {"type": "http.response.start", "status": event.status_code}
                await call.send({**start, "headers": kept})
            elif isinstance(event, h11.Data):
                await call.write(bytes(event.data))
            elif not isinstance(event, h11.InformationalResponse):
                raise ConnectionError
        await call.write(b"", last=True)

    await first_of(upward(), downward())


def _below(prefix: bytes, location: bytes) -> bytes:
    """A browser that is redirected from a URL that was pasted sends no `Referer`."""
    own = location.startswith(b"/") and not location.startswith((b"//", prefix + b"/"))
    return prefix + location if own else location


async def _pass_websocket(
    call: Call, target: bytes, headers: list[tuple[bytes, bytes]], reader: Reader, writer: Writer
) -> None:
    await call.receive()
    peer = wsproto.WSConnection(wsproto.ConnectionType.CLIENT)
    request = events.Request(
        host=dict(headers).get(b"host", b"localhost").decode(),
        target=target.decode(),
        subprotocols=list(call.scope.get("subprotocols", ())),
        extra_headers=[h for h in headers if not h[0].startswith((b"sec-websocket-", b"host"))],
    )
    writer.write(peer.send(request))

    async def upward() -> None:
        while (message := await call.receive())["type"] == "websocket.receive":
            data = message["bytes"] if message.get("text") is None else message["text"]
            writer.write(peer.send(events.Message(data=data)))
            await writer.drain()
        if peer.state is ConnectionState.OPEN:
            writer.write(peer.send(events.CloseConnection(_sendable(message.get("code", 1000)))))

    await first_of(upward(), _from_websocket(call, peer, reader, writer))


async def _from_websocket(
    call: Call, peer: wsproto.WSConnection, reader: Reader, writer: Writer
) -> None:
    whole = bytearray()
    while data := await reader.read(_PIECE_BYTES):
        peer.receive_data(data)
        for event in peer.events():
            if isinstance(event, events.AcceptConnection):
                call.begun = True
                await call.send({"type": "websocket.accept", "subprotocol": event.subprotocol})
            elif isinstance(event, events.RejectConnection):
                await call.begin(b"text/plain", 0, event.status_code)
                return await call.write(b"", last=True)
            elif isinstance(event, events.Ping):
                writer.write(peer.send(event.response()))
            elif isinstance(event, events.CloseConnection):
                with contextlib.suppress(ProtocolError):
                    writer.write(peer.send(event.response()))
                return await _close(call, event.code, event.reason)
            elif isinstance(event, events.Message):
                text = isinstance(event.data, str)
                whole += event.data.encode() if text else event.data
                if len(whole) > MAX_BODY_BYTES:
                    return await _close(call, 1009, "a message is over 16 MiB")
                if event.message_finished:
                    content = {"text": whole.decode()} if text else {"bytes": bytes(whole)}
                    await call.send({"type": "websocket.send", **content})
                    whole.clear()
    raise ConnectionError


async def _close(call: Call, code: int, reason: str | None) -> None:
    await call.send({"type": "websocket.close", "code": _sendable(code), "reason": reason or ""})


def _sendable(code: int) -> int:
    return 1001 if code in _ABNORMAL_CLOSURES else code
