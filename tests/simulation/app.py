"""A tenant's server. `POST /N` works for as long as request N says, and adds N to its workspace."""

import asyncio
import signal

_DRAIN_SECONDS = 10


class App:
    """`running` has the requests that it works on, each with its connection."""

    def __init__(self, pod):
        self.pod = pod
        self.running = {}
        self.requests = 0
        self.stopping = asyncio.Event()
        self._idle = asyncio.Event()

    async def serve(self, port):
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGTERM, self.stopping.set)
        server = await loop.create_server(lambda: _Connection(self), port=port)
        await self.stopping.wait()
        server.close()
        if self.running:
            self._idle.clear()
            loop.call_later(_DRAIN_SECONDS, self._idle.set)
            await self._idle.wait()
        await asyncio.sleep(0.001)  # For a gate to pass on the last answer.

    def begin(self, transport, head):
        pod = self.pod
        if not head.startswith(b"POST /"):
            pod.world.fail(1, f"a call for another's gate reached {pod.name}")
            return
        request = pod.world.requests[int(head.split(b" ")[1][1:])]
        self.requests += 1
        self.running[request] = transport
        pod.world.promises.request_began(pod, request)
        pod.world.loop.call_later(request.seconds, self._end, request)

    def _end(self, request):
        self.pod.workspace += (request.number,)
        self.running.pop(request).write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
        if not self.running:
            self._idle.set()


class _Connection(asyncio.Protocol):
    def __init__(self, app):
        self._app = app

    def connection_made(self, transport):
        self._transport = transport

    def data_received(self, data):
        if self._app.stopping.is_set():
            self._transport.close()
        else:
            self._app.begin(self._transport, data)
