"""TCP between the processes. Each connection keeps its order, and no two keep any."""

import asyncio
import errno
from typing import NamedTuple

from simulation.loop import CURRENT

_EOF, _RESET = "end of stream", "reset"


class Socket(NamedTuple):
    """Stands for a bound socket."""

    port: int

    def setsockopt(self, *_):
        pass

    def getsockname(self):
        return "127.0.0.1", self.port


class Lost(Exception):
    """A call's connection broke, before or after it took effect."""


class Network:
    def __init__(self, loop, dice, count):
        self.loop = loop
        self.services = {}  # host names, each with a function that picks an address or None
        self.spikes = 0.0  # the share of messages that are much delayed
        self.spared = set()  # hosts that have no spikes
        self.losses = {}  # by host: the share of calls to it that are lost
        self.open = {}  # all ends
        self._dice = dice
        self._count = count
        self._listeners = {}
        self._cuts = {}  # until when, by a pair of hosts or by one alone

    def cut(self, seconds, *hosts):
        """What is sent meanwhile arrives afterwards, as TCP sends it again."""
        key = hosts[0] if len(hosts) == 1 else frozenset(hosts)
        self._cuts[key] = max(self._cuts.get(key, 0), self.loop.now + seconds)

    def passable_at(self, here, there):
        cuts = self._cuts
        if not cuts or here == there:
            return self.loop.now
        pair = frozenset((here, there))
        return max(self.loop.now, cuts.get(here, 0), cuts.get(there, 0), cuts.get(pair, 0))

    def arrival(self, here, there):
        if here == there:
            return self.loop.now
        roll = self._dice.random()
        delay = 0.0002 + 0.003 * roll
        if roll < self.spikes and not (here in self.spared or there in self.spared):
            delay = self._dice.uniform(0.02, 0.5)
        return self.passable_at(here, there) + delay

    def exchange(self, host, work):
        """A future for `work()`, done at `host` even if its caller has given up or died."""
        loop, caller, answer = self.loop, CURRENT.get(), self.loop.create_future()
        roll, losses = self._dice.random(), self.losses.get(host, 0)

        def serve():
            try:
                if roll < losses / 2:
                    raise Lost
                outcome = answer.set_result, work()
                if roll < losses:
                    self._count("answers lost")
                    raise Lost
            except Exception as error:
                outcome = answer.set_exception, error
            loop.call_at(self.arrival(host, caller.host), settle, *outcome, context=caller.context)

        def settle(give, outcome):
            if not answer.done():
                give(outcome)

        loop.call_at(self.arrival(caller.host, host), serve, context=loop.outside.context)
        return answer

    def listen(self, factory, port):
        process = CURRENT.get()
        listener = self._listeners[process.host, port] = _Listener(process, factory)
        return listener

    async def connect(self, factory, host, port):
        loop, process = self.loop, CURRENT.get()
        host = self.services[host]() if host in self.services else host
        await asyncio.sleep(self.arrival(process.host, host) - loop.now)
        listener = self._listeners.get((host, port))
        if listener is None or listener.closed or not listener.process.alive:
            raise ConnectionRefusedError(errno.ECONNREFUSED, "Connection refused")
        near, far = _End(self, process), _End(self, listener.process)
        near.peer, far.peer = far, near
        loop.call_soon(far.begin, listener.factory, context=listener.process.context)
        near.begin(factory)
        return near, near.protocol

    def admit(self, process):
        """Its connections end with it. Of a silent end, peers learn only by writing."""

        def ended(silently):
            for end in [end for end in self.open if end.process is process]:
                end.shut(None if silently else _RESET)

        process.on_end.append(ended)
        return process


class _Listener:
    def __init__(self, process, factory):
        self.process, self.factory, self.closed = process, factory, False

    def close(self):
        self.closed = True


class _End(asyncio.Transport):
    """Its buffers never fill, because no message here is long."""

    def __init__(self, network, process):
        super().__init__()
        self.process, self.peer, self.protocol = process, None, None
        self._network, self._loop = network, network.loop
        self._closed = False
        self._due = 0.0
        network.open[self] = None

    def begin(self, factory):
        self.protocol = factory()
        self.protocol.connection_made(self)

    def get_extra_info(self, name, default=None):
        return (self.peer.process.host, 0) if name == "peername" else default

    def get_write_buffer_size(self):
        return 0

    def is_closing(self):
        return self._closed

    def write(self, data):
        if not self._closed:
            self._send(bytes(data))

    def write_eof(self):
        self._send(_EOF)

    def close(self):
        self.shut(_EOF)

    abort = close

    def reset(self):
        """As by a firewall that has forgotten the connection."""
        for end in (self, self.peer):
            self._loop.call_soon(end._receive, _RESET, context=end.process.context)

    def shut(self, last_word, error=None):
        if not self._closed:
            self._closed = True
            del self._network.open[self]
            if last_word:
                self._send(last_word)
            self._loop.call_soon(self._lose, error, context=self.process.context)

    def _lose(self, error):
        self.protocol.connection_lost(error)

    def _send(self, data):
        peer = self.peer
        self._due = max(self._due, self._network.arrival(self.process.host, peer.process.host))
        if not peer._closed:
            self._loop.call_at(self._due, peer._receive, data, context=peer.process.context)
        elif data is not _RESET and not self._closed:
            due = max(self._due, peer._due)
            self._loop.call_at(due, self._receive, _RESET, context=self.process.context)

    def _receive(self, data):
        if self._closed:
            return
        if data is _RESET:
            self.shut(None, ConnectionResetError(errno.ECONNRESET, "Connection reset by peer"))
        elif data is not _EOF:
            self.protocol.data_received(data)
        elif not self.protocol.eof_received():
            self.close()
