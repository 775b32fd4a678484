"""Serving a WSGI application as an ASGI one."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from typing import Any, cast

from a2wsgi import WSGIMiddleware

from hotseat.runtime.asgi import App, Message, Receive, Scope, Send

WsgiApp = Callable[[dict[str, Any], Any], Iterable[bytes]]

_THREADS = 32
_UVICORN_CYCLE = "hotseat.cycle"


def from_wsgi(app: WsgiApp) -> App:
    """a2wsgi, taught that a caller can leave. Without that, an endless response keeps its thread
    for good, and an upload that was cut short reads as a whole one."""

    def respond(environ: dict[str, Any], start_response: Any) -> Iterator[bytes]:
        environ["wsgi.input_terminated"] = "HTTP_TRANSFER_ENCODING" in environ
        chunks = app(environ, start_response)
        try:
            for chunk in chunks:
                if environ["asgi.scope"][_UVICORN_CYCLE].disconnected:
                    break
                yield chunk
        finally:
            if close := getattr(chunks, "close", None):
                close()

    middleware = WSGIMiddleware(cast(Any, respond), workers=_THREADS)
    threaded = cast(App, middleware)

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await receive()
            await send({"type": "lifespan.startup.complete"})
            await receive()
            # A thread that still works for a caller who left can end only while the loop runs.
            await asyncio.to_thread(middleware.executor.shutdown, cancel_futures=True)
            await send({"type": "lifespan.shutdown.complete"})
            return
        if scope["type"] != "http":
            await threaded(scope, receive, send)
            return
        # ASGI tells of a caller's leaving only after the whole body, which an app need not read.
        scope[_UVICORN_CYCLE] = cast(Any, receive).__self__

        async def read_body() -> Message:
            message = await receive()
            if message["type"] == "http.disconnect":
                raise ConnectionResetError("the caller left before its body was complete")
            return message

        await threaded(scope, read_body, send)

    return serve
