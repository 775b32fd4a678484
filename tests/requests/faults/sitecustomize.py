"""Spoils one step of a request inside a real router, chosen by the request's query.

`?raise=Exchange._send` raises on entering that method, and `?raise-after=` on leaving it.
`?hang=connect` never finishes connecting.
"""

import asyncio
import functools
import sys


def _target(arguments):
    for argument in arguments:
        exchange = getattr(argument, "exchange", None) or argument
        request = getattr(exchange, "request", exchange)
        if isinstance(getattr(request, "target", None), bytes):
            return request.target.decode() + "&"
    return ""


def _spoil(cls, name):
    method, step = getattr(cls, name), f"{cls.__name__}.{name}"

    @functools.wraps(method)
    def spoiled(*arguments, **keywords):
        target = _target(arguments)
        if f"raise={step}&" in target:
            raise RuntimeError(f"injected before {step}")
        result = method(*arguments, **keywords)
        if f"raise-after={step}&" in target:
            raise RuntimeError(f"injected after {step}")
        return result

    setattr(cls, name, spoiled)


def _install():
    from hotseat.proxy.exchange import Exchange
    from hotseat.proxy.upstream import UpstreamConnection
    from hotseat.router.seat import Seat
    from hotseat.router.usher import Usher

    connect = Exchange._connect

    async def connect_or_hang(exchange, upstream):
        if "hang=connect&" in _target([exchange]):
            await asyncio.Event().wait()
        await connect(exchange, upstream)

    Exchange._connect = connect_or_hang
    for cls, names in {
        Seat: "take _hold failed ended",
        Usher: "_forward",
        Exchange: "_connect _send feed respond switch_protocols finish tick",
        UpstreamConnection: "_read_head _complete",
    }.items():
        for name in names.split():
            _spoil(cls, name)


if "router" in sys.orig_argv:
    _install()
